//! How far the console may be served: never more openly than the listener behind it.

use std::net::IpAddr;

use axum::http::{HeaderMap, StatusCode};

use super::outcome::{Problem, Result};

/// A proxy on this machine sets one of these for a caller who may be anywhere.
const RELAYED: [&str; 3] = ["forwarded", "x-forwarded-for", "x-real-ip"];

pub struct Reach {
    /// Whether it has logins, or the operator has opened it to all.
    pub admits_strangers: bool,
    /// Whether it would send in the clear what its listener encrypts.
    pub bares_secrets: bool,
}

impl Reach {
    pub fn admit(&self, caller: IpAddr, headers: &HeaderMap) -> Result<()> {
        let refuse = |cause: &str, cure: &str| Err(Problem::new(StatusCode::FORBIDDEN, cause).help(cure));
        if caller.to_canonical().is_loopback() && !RELAYED.iter().any(|&name| headers.contains_key(name)) {
            Ok(())
        } else if !self.admits_strangers {
            refuse(
                "this node has no logins, so its console is served only to its own machine",
                "turn logins on, use an SSH tunnel, or set console.open=true to give full control to all who reach this port",
            )
        } else if self.bares_secrets {
            refuse(
                "this node's listener is encrypted, so its console does not leave the machine in the clear",
                "set http.tls=true, or put the https address of your proxy in console.origins",
            )
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_console_that_is_as_closed_as_its_listener_leaves_the_machine() {
        for (admits_strangers, bares_secrets, leaves) in
            [(false, false, false), (true, true, false), (true, false, true)]
        {
            let reach = Reach { admits_strangers, bares_secrets };
            let admits = |caller: &str| reach.admit(caller.parse().unwrap(), &HeaderMap::new()).is_ok();
            assert_eq!(["127.0.0.1", "::1", "::ffff:127.0.0.1"].map(admits), [true; 3]);
            assert_eq!(["192.0.2.7", "2001:db8::7"].map(admits), [leaves; 2]);
        }
    }
}
