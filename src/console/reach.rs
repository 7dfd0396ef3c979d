//! How far the console may be served: never more openly than the listener behind it.

use std::net::IpAddr;

use axum::http::{HeaderMap, Request, StatusCode, Version};

use super::guard::{host_of, text};
use super::outcome::{Problem, Result};
use crate::config::AclConfig;
use crate::metadata::{Access, Acl};
use crate::security::{ANONYMOUS, Network, principal_of};

/// A proxy sets one of these for a caller who may be anywhere.
const RELAYED: [&str; 6] =
    ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip"];

/// Where a request comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Whence {
    ThisMachine,
    Address(IpAddr),
    /// Through a proxy, or under a name that others may answer for.
    Anywhere,
}

impl Whence {
    pub fn of<B>(caller: IpAddr, request: &Request<B>) -> Self {
        let header = |name| text(request.headers(), name);
        let origin = header("origin").and_then(|origin| Some(origin.split_once("://")?.1));
        // No browser speaks HTTP/1.0, but nginx does, with none of those headers.
        if request.version() < Version::HTTP_11 || RELAYED.into_iter().any(|name| header(name).is_some()) {
            Self::Anywhere
        } else if !caller.to_canonical().is_loopback() {
            Self::Address(caller)
        } else if header("host").is_some_and(is_local) && origin.is_none_or(is_local) {
            Self::ThisMachine
        } else {
            Self::Anywhere
        }
    }

    /// Brokers see the node's address and not the browser's. That must not give a user more rights.
    pub fn check_acls(self, user: Option<&str>, config: &AclConfig, access: &Access) -> Result<()> {
        let principal = user.map_or(ANONYMOUS.into(), principal_of);
        let mut acls = access.acls_of(&principal).chain(access.acls_of("User:*"));
        if config.super_users.contains(&principal) || !acls.any(|acl| self.might_evade(acl)) {
            return Ok(());
        }
        Err(Problem::new(
            StatusCode::FORBIDDEN,
            "your rights depend on your address, which the console would hide",
        )
        .help("use the commands, or a user whose ACLs name no host"))
    }

    fn might_evade(self, acl: &Acl) -> bool {
        acl.host.parse::<Network>().is_ok_and(|network| match self {
            Self::ThisMachine => false,
            Self::Address(address) => network.contains(address) != acl.allow,
            Self::Anywhere => true,
        })
    }
}

/// Whether nobody else can answer for this `HOST:PORT`.
fn is_local(authority: &str) -> bool {
    host_of(authority).is_some_and(|host| match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(ip) => ip.to_canonical().is_loopback() || ip.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    })
}

pub struct Reach {
    /// Whether it has logins, or the operator has opened it to all.
    pub admits_strangers: bool,
    /// Whether it would send in the clear what its listener encrypts.
    pub bares_secrets: bool,
    /// Whether the operator has named a proxy that encrypts for it.
    pub has_https_proxy: bool,
}

impl Reach {
    pub fn admit(&self, whence: Whence, headers: &HeaderMap) -> Result<()> {
        // Each form has an origin, or the guard has refused it.
        let is_encrypted = self.has_https_proxy
            && whence == Whence::Anywhere
            && text(headers, "origin").is_none_or(|origin| origin.starts_with("https:"));
        let refuse = |cause: &str, cure: &str| Err(Problem::new(StatusCode::FORBIDDEN, cause).help(cure));
        if whence == Whence::ThisMachine {
            Ok(())
        } else if !self.admits_strangers {
            refuse(
                "this node has no logins, so its console is served only to its own machine, as localhost",
                "turn logins on, use an SSH tunnel, or set console.open=true to give full control to all \
                 who reach this port",
            )
        } else if self.bares_secrets && !is_encrypted {
            refuse(
                "this node's listener is encrypted, so its console does not leave the machine in the clear",
                "set http.tls=true, or come through a proxy that sets X-Forwarded-For and whose https \
                 address is in console.origins",
            )
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metadata::{Operation, ResourceType};

    fn from(caller: &str) -> Whence {
        Whence::of(caller.parse().unwrap(), &Request::get("/").header("host", "localhost").body(()).unwrap())
    }

    #[test]
    fn an_acl_for_a_host_is_evaded_from_outside_what_it_allows_and_from_inside_what_it_denies() {
        let evaders = |host: &str, allow| {
            let (principal, name, host) = ("User:al".into(), "t".into(), host.into());
            let (kind, operation) = (ResourceType::Topic, Operation::Read);
            let acl = Acl { principal, kind, prefixed: false, name, host, operation, allow };
            [from("::1"), from("192.0.2.7"), from("198.51.100.7"), Whence::Anywhere]
                .map(|it| it.might_evade(&acl))
        };
        assert_eq!(evaders("*", true), [false; 4]);
        assert_eq!(evaders("192.0.2.0/24", true), [false, false, true, true]);
        assert_eq!(evaders("192.0.2.0/24", false), [false, true, false, true]);
    }

    #[test]
    fn only_a_console_that_is_as_closed_as_its_listener_leaves_the_machine() {
        for (admits_strangers, bares_secrets, leaves) in
            [(false, false, false), (true, true, false), (true, false, true)]
        {
            let reach = Reach { admits_strangers, bares_secrets, has_https_proxy: true };
            let admits = |caller: &str| reach.admit(from(caller), &HeaderMap::new()).is_ok();
            assert_eq!(["127.0.0.1", "::1", "::ffff:127.0.0.1"].map(admits), [true; 3]);
            assert_eq!(["192.0.2.7", "2001:db8::7"].map(admits), [leaves; 2]);
        }
    }
}
