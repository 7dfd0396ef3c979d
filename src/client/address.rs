//! Where a broker listens.

use std::fmt;
use std::str::FromStr;

const DEFAULT_PORT: u16 = 9092;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl FromStr for Address {
    type Err = String;

    /// Takes `HOST`, `HOST:PORT` or `[IPV6]:PORT`.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let invalid = || format!("{text:?} is not HOST:PORT, such as 127.0.0.1:9092 or [::1]:9092");
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, port.parse().map_err(|_| invalid())?),
            _ => (text, DEFAULT_PORT),
        };
        let host = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(ipv6) => ipv6,
            None if host.is_empty() || host.contains([':', '/']) => return Err(invalid()),
            None => host,
        };
        Ok(Self { host: host.to_owned(), port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (host, port) = (self.host.escape_debug(), self.port);
        if self.host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_people_type_them() {
        let read = |text: &str| text.parse::<Address>().ok().map(|address| address.to_string());
        assert_eq!(read(" kafka-1:19092 ").as_deref(), Some("kafka-1:19092"));
        assert_eq!(read("localhost").as_deref(), Some("localhost:9092"));
        assert_eq!(read("[::1]:1").as_deref(), Some("[::1]:1"));
        assert_eq!(read("[::1]").as_deref(), Some("[::1]:9092"));
        for bad in ["", ":9092", "::1", "host:", "host:70000", "PLAINTEXT://host:9092"] {
            assert_eq!(read(bad), None, "{bad}");
        }
    }
}
