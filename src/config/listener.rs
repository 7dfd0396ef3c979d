//! Turns `listeners` and the settings around it into the addresses that clients use.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::layers::Layers;
use super::security::{Protocol, protocol};
use super::setting::{Setting, quoted};
use super::table::{ADVERTISED_LISTENERS, CONTROLLER_LISTENERS, LISTENERS};
use crate::types::Failure;

const PLAINTEXT: &str = "PLAINTEXT";

/// A host name or IP address (IPv6 without brackets), and a port.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Whether it stands for every interface.
    pub fn is_wildcard(&self) -> bool {
        self.host.parse::<IpAddr>().is_ok_and(|ip| ip.is_unspecified())
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (host, port) = text.rsplit_once(':')?;
            let host = match host.strip_prefix('[') {
                Some(bracketed) => bracketed.strip_suffix(']').filter(|ip| ip.parse::<Ipv6Addr>().is_ok())?,
                None if host.is_empty() => "0.0.0.0",
                None => Some(host).filter(|host| is_word(host))?,
            };
            Some(Self { host: host.to_owned(), port: port.parse().ok()? })
        };
        parse().ok_or_else(|| format!("{} is not HOST:PORT", quoted(text)))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    pub name: String,
    pub bind: Address,
    /// May hold a wildcard host or port 0, which `advertised_to` fills in.
    pub advertised: Address,
}

impl Listener {
    /// The address to give to a client whose connection arrived at `local`.
    pub fn advertised_to(&self, local: SocketAddr) -> Address {
        let mut address = self.advertised.clone();
        if address.is_wildcard() {
            address.host = local.ip().to_canonical().to_string();
        }
        if address.port == 0 {
            address.port = local.port();
        }
        address
    }
}

/// The listeners for clients.
pub(super) fn resolve(layers: Layers, notes: &mut Vec<String>) -> Result<Vec<Listener>, Failure> {
    let for_peers =
        |name: &str| layers.list(CONTROLLER_LISTENERS).iter().any(|n| n.eq_ignore_ascii_case(name));
    let mut listeners = Vec::new();
    for (name, bind) in named_addresses(layers, LISTENERS)? {
        if for_peers(&name) {
            continue;
        }
        if protocol(layers, &name)? == Protocol::PLAINTEXT && bind.is_wildcard() {
            notes
                .push(format!("the listener {name} is open on every interface, with no login or encryption"));
        }
        listeners.push(Listener { name, advertised: bind.clone(), bind });
    }
    if listeners.is_empty() {
        let cause = "listeners has no listener for clients";
        return Err(Failure::new(cause).help("add one, such as PLAINTEXT://127.0.0.1:9092"));
    }
    for (name, address) in named_addresses(layers, ADVERTISED_LISTENERS)? {
        if for_peers(&name) {
            continue;
        }
        let listener = listeners.iter_mut().find(|listener| listener.name == name).ok_or_else(|| {
            Failure::new(format!("advertised.listeners names {name}, which is not in listeners"))
                .help("use the same names in both")
        })?;
        if address.is_loopback() && listener.bind.is_loopback() && address.port != listener.bind.port {
            notes
                .push(format!("the listener {name} is on {}, but sends clients to {address}", listener.bind));
        }
        listener.advertised = address;
    }
    Ok(listeners)
}

pub(super) fn named_addresses(
    layers: Layers,
    setting: &'static Setting,
) -> Result<Vec<(String, Address)>, Failure> {
    let refuse = |problem: String| {
        Failure::new(format!("{}: {problem}", setting.broker.unwrap_or_default()))
            .help("write each listener once, as NAME://HOST:PORT, such as PLAINTEXT://127.0.0.1:9092")
    };
    let mut addresses: Vec<(String, Address)> = Vec::new();
    for item in layers.list(setting) {
        let (name, address) = item.split_once("://").unwrap_or((PLAINTEXT, &item));
        if !is_word(name) {
            return Err(refuse(format!("{} is not a listener's name", quoted(name))));
        }
        let name = name.to_ascii_uppercase();
        if addresses.iter().any(|(earlier, _)| *earlier == name) {
            return Err(refuse(format!("two listeners are named {name}")));
        }
        addresses.push((name, address.parse().map_err(refuse)?));
    }
    Ok(addresses)
}

fn is_word(text: &str) -> bool {
    (1..=255).contains(&text.len()) && text.bytes().all(|c| c.is_ascii_alphanumeric() || b"._-".contains(&c))
}
