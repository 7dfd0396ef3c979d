//! The console's way into the cluster: one of the node's listeners, as any client would take it.
//!
//! It has no rights of its own. It shows no certificate, and logs in with what its user gave.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use rustls::ClientConfig;

use super::Site;
use super::outcome::{Problem, Result};
use super::reach::Reach;
use crate::client::{self, Address, Client, Detour, Login, Security};
use crate::config::{self, ClientAuth, SaslConfig};
use crate::security::{Renewed, tls};

const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Gate {
    /// With none, the console is open.
    pub sasl: Option<SaslConfig>,
    pub reach: Reach,
    tls: Option<Renewed<ClientConfig>>,
    own: Address,
    detour: Detour,
}

impl Gate {
    /// Takes the first listener with logins or, if there is none, the first. Neither may require a certificate.
    pub fn new(site: &Site) -> Result<Self> {
        let listeners = site.settings.broker().listeners.iter().zip(&site.listeners);
        let all = listeners.map(|(it, &(bound, _))| (it, bound, &site.policy.config.listeners[&it.name]));
        let has_logins = all.clone().any(|(.., security)| security.sasl.is_some());
        let mut usable = all.filter(|(.., security)| {
            security.sasl.is_some() == has_logins
                && security.tls.as_ref().is_none_or(|tls| tls.client_auth != ClientAuth::Required)
        });
        let (listener, mut bound, security) = usable.next().ok_or_else(|| {
            Problem::new(
                StatusCode::FORBIDDEN,
                "this node's logins need a client certificate, which the console cannot show for you",
            )
            .help("add a SASL_SSL listener that requires no certificate, or use the commands with --tls-cert")
        })?;
        match bound.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => bound.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => bound.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        let own = for_client(listener.advertised_to(bound));
        let (me, name, quorum) = (own.clone(), listener.name.clone(), site.commons.quorum.clone());
        // What is advertised may hold only outside a container, as a published port on localhost does.
        let detour = move |address: &Address| {
            if *address == me {
                return Some(Address { host: bound.ip().to_string(), port: bound.port() });
            }
            let image = quorum.image();
            let is_there = |it: config::Address| it.is_loopback() && for_client(it) == *address;
            let node = image.brokers().find(|node| node.address_for(&name).is_some_and(is_there))?;
            let peer = node.peer.as_ref().filter(|peer| !peer.is_loopback())?;
            Some(Address { host: peer.host.clone(), port: address.port })
        };
        let tls = security.tls.clone().map(|config| Renewed::new(config, tls::inside_config, Instant::now()));
        let config = &site.settings.broker().http;
        let reach = Reach {
            admits_strangers: has_logins || config.console_is_open,
            bares_secrets: tls.is_some() && !site.https,
            has_https_proxy: config.console_origins.iter().any(|origin| origin.starts_with("https:")),
        };
        Ok(Self { sasl: security.sasl.clone(), reach, tls: tls.transpose()?, own, detour: Arc::new(detour) })
    }

    pub async fn connect(&self, login: Option<Arc<Login>>) -> client::Result<Client> {
        let security = Security { tls: self.tls.as_ref().map(|tls| tls.current(Instant::now())), login };
        Client::connect_by(self.detour.clone(), std::slice::from_ref(&self.own), TIMEOUT, security).await
    }
}

fn for_client(config::Address { host, port }: config::Address) -> Address {
    Address { host, port }
}
