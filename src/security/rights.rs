//! What a principal may do, by Kafka's rules: some ACL must allow it, and none may deny it.
//!
//! Each principal's ACLs are indexed by name when it is first seen after a change. A check is then a hash lookup for
//! the name and one for each length of prefix in use, however many ACLs there are.

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::Network;
use crate::config::AclConfig;
use crate::metadata::{Access, Acl, Operation, ResourceType};

/// The one name of the cluster as a resource.
pub const CLUSTER_NAME: &str = "kafka-cluster";
const EVERYONE: &str = "User:*";
const WILDCARD: &str = "*";

/// Operations, as bits by their codes.
#[derive(Clone, Copy, Default)]
struct Verdict {
    allowed: i32,
    denied: i32,
    /// Whether any ACL matches the resource, whatever its host.
    matched: bool,
}

impl Verdict {
    fn of(acl: &Acl) -> Self {
        use Operation::*;
        let implied = match acl.operation {
            All => -1,
            Read | Write | Delete | Alter if acl.allow => bit(Describe),
            AlterConfigs if acl.allow => bit(DescribeConfigs),
            _ => 0,
        };
        let bits = bit(acl.operation) | implied;
        let (allowed, denied) = if acl.allow { (bits, 0) } else { (0, bits) };
        Self { allowed, denied, matched: true }
    }

    fn and(self, other: Self) -> Self {
        let (allowed, denied) = (self.allowed | other.allowed, self.denied | other.denied);
        Self { allowed, denied, matched: self.matched || other.matched }
    }
}

fn bit(operation: Operation) -> i32 {
    1 << operation as i8
}

/// The ACLs of one pattern.
#[derive(Default)]
struct Rules {
    anywhere: Verdict,
    from: Vec<(Network, Verdict)>,
}

impl Rules {
    fn verdict(&self, host: IpAddr) -> Verdict {
        let applying = self.from.iter().filter(|(network, _)| network.contains(host));
        applying.fold(self.anywhere, |sum, &(_, verdict)| sum.and(verdict))
    }
}

/// The ACLs of one type of resource.
#[derive(Default)]
struct Patterns {
    all: Rules,
    names: HashMap<Arc<str>, Rules>,
    prefixes: HashMap<Arc<str>, Rules>,
    /// Ascending.
    prefix_lengths: Vec<usize>,
}

impl Patterns {
    fn add(&mut self, acl: &Acl) {
        let rules = match (acl.prefixed, &*acl.name) {
            (false, WILDCARD) => &mut self.all,
            (false, _) => self.names.entry(acl.name.clone()).or_default(),
            (true, name) => {
                if let Err(place) = self.prefix_lengths.binary_search(&name.len()) {
                    self.prefix_lengths.insert(place, name.len());
                }
                self.prefixes.entry(acl.name.clone()).or_default()
            }
        };
        rules.anywhere.matched = true;
        if &*acl.host == WILDCARD {
            rules.anywhere = rules.anywhere.and(Verdict::of(acl));
        } else {
            // As in Kafka, a host's name matches nobody.
            rules.from.extend(acl.host.parse().map(|network| (network, Verdict::of(acl))));
        }
    }

    /// What holds for every name that begins with `start`.
    fn verdict_from(&self, start: &str, host: IpAddr) -> Verdict {
        let lengths = self.prefix_lengths.iter().take_while(|&&length| length <= start.len());
        let matching = lengths.filter_map(|&length| self.prefixes.get(start.get(..length)?));
        matching.fold(self.all.verdict(host), |sum, rules| sum.and(rules.verdict(host)))
    }

    fn verdict(&self, name: &str, host: IpAddr) -> Verdict {
        let own = self.names.get(name).map(|rules| rules.verdict(host)).unwrap_or_default();
        own.and(self.verdict_from(name, host))
    }
}

#[derive(Default)]
struct Grants([Option<Box<Patterns>>; ResourceType::ALL.len()]);

impl Grants {
    fn of<'a>(acls: impl Iterator<Item = &'a Acl>) -> Self {
        let mut grants = Self::default();
        acls.for_each(|acl| grants.0[Self::slot(acl.kind)].get_or_insert_default().add(acl));
        grants
    }

    fn slot(kind: ResourceType) -> usize {
        kind as usize - ResourceType::Topic as usize
    }

    fn on(&self, kind: ResourceType) -> Option<&Patterns> {
        self.0[Self::slot(kind)].as_deref()
    }
}

/// The indexes that one thread has built for one revision.
#[derive(Default)]
pub struct GrantCache {
    revision: u64,
    by_principal: HashMap<Box<str>, Rc<Grants>>,
    whole: Option<Rc<Grants>>,
}

impl GrantCache {
    /// `None` stands for every right.
    pub fn rights(
        &mut self,
        access: &Access,
        config: &AclConfig,
        principal: &str,
        host: IpAddr,
    ) -> Option<Rights> {
        if config.super_users.iter().any(|each| each == principal) {
            return None;
        }
        if self.revision != access.revision {
            *self = Self { revision: access.revision, ..Self::default() };
        }
        let grants = [principal, EVERYONE].into_iter().filter_map(|principal| {
            // Only those with ACLs are kept, which bounds the cache.
            access.acls_of(principal).next()?;
            let index = || Rc::new(Grants::of(access.acls_of(principal)));
            Some(self.by_principal.entry(principal.into()).or_insert_with(index).clone())
        });
        let grants = grants.collect();
        let whole = || self.whole.get_or_insert_with(|| Rc::new(Grants::of(access.acls.iter()))).clone();
        Some(Rights { host, grants, open_unless_in: config.open_without_acl.then(whole), revoked: false })
    }
}

/// Those of one principal at one address.
pub struct Rights {
    host: IpAddr,
    grants: Vec<Rc<Grants>>,
    open_unless_in: Option<Rc<Grants>>,
    revoked: bool,
}

impl Rights {
    /// Those of a user who has been deleted: none.
    pub fn revoked(host: IpAddr) -> Self {
        Self { host, grants: Vec::new(), open_unless_in: None, revoked: true }
    }

    pub fn is_revoked(&self) -> bool {
        self.revoked
    }

    pub fn allow(&self, operation: Operation, kind: ResourceType, name: &str) -> bool {
        self.operations(kind, name) & bit(operation) != 0
    }

    /// All that are allowed, as bits by their codes.
    pub fn operations(&self, kind: ResourceType, name: &str) -> i32 {
        self.decide(kind, |patterns| patterns.verdict(name, self.host))
    }

    /// Whether there could be a resource of this type on which the operation is allowed.
    pub fn allow_on_some(&self, operation: Operation, kind: ResourceType) -> bool {
        let allow_from = |start: &str| {
            self.decide(kind, |patterns| patterns.verdict_from(start, self.host)) & bit(operation) != 0
        };
        allow_from("")
            || self.patterns(kind).any(|patterns| {
                patterns.prefixes.keys().any(|prefix| allow_from(prefix))
                    || patterns.names.keys().any(|name| self.allow(operation, kind, name))
            })
    }

    fn patterns(&self, kind: ResourceType) -> impl Iterator<Item = &Patterns> {
        self.grants.iter().filter_map(move |grants| grants.on(kind))
    }

    fn decide(&self, kind: ResourceType, verdict: impl Fn(&Patterns) -> Verdict) -> i32 {
        let is_open = |whole: &Rc<Grants>| !whole.on(kind).is_some_and(|patterns| verdict(patterns).matched);
        if self.open_unless_in.as_ref().is_some_and(is_open) {
            return -1;
        }
        let sum = self.patterns(kind).map(&verdict).fold(Verdict::default(), Verdict::and);
        sum.allowed & !sum.denied
    }
}
