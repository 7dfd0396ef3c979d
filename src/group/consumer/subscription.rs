//! Subscriptions by name and by regex. Members that subscribe alike share one, which is resolved once.

use std::rc::Rc;

use crate::coordination::{Map, Name, compile_pattern};
use crate::group::context::Turn;
use crate::group::{Topic, Topics};
use crate::types::TopicId;

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Subscription {
    /// Sorted and distinct.
    pub names: Vec<Name>,
    pub regex: Option<Name>,
}

/// Topics with their partition counts, sorted.
pub type Resolved = Rc<[(TopicId, i32)]>;

impl Subscription {
    pub fn new(mut names: Vec<Name>, regex: Option<Name>) -> Rc<Self> {
        names.sort_unstable();
        names.dedup();
        Rc::new(Self { names, regex: regex.filter(|regex| !regex.is_empty()) })
    }

    pub fn size(&self) -> usize {
        self.names.iter().chain(&self.regex).map(|name| name.len()).sum()
    }

    fn resolve(&self, topics: &dyn Topics) -> Resolved {
        let mut found: Vec<Topic> = self.names.iter().filter_map(|name| topics.by_name(name)).collect();
        if let Some(Ok(regex)) = self.regex.as_deref().map(compile_pattern) {
            found.extend(topics.all().filter(|topic| regex.is_match(topic.name.as_bytes())));
        }
        found.sort_unstable_by_key(|topic| topic.id);
        found.dedup_by_key(|topic| topic.id);
        found.iter().map(|topic| (topic.id, topic.partitions)).collect()
    }
}

#[derive(Default)]
struct Entry {
    members: usize,
    /// With the version of the topics that it was resolved against.
    resolved: Option<(u64, Resolved)>,
}

impl Entry {
    fn resolve(&mut self, subscription: &Subscription, turn: &Turn) -> Resolved {
        self.resolved.take_if(|(version, _)| *version != turn.topics_version);
        self.resolved
            .get_or_insert_with(|| (turn.topics_version, subscription.resolve(turn.topics)))
            .1
            .clone()
    }
}

/// The distinct subscriptions of a group.
#[derive(Default)]
pub struct Subscriptions {
    entries: Map<Rc<Subscription>, Entry>,
    regexes: usize,
}

impl Subscriptions {
    /// Counts a member's subscription, and swaps it for the shared copy.
    pub fn add(&mut self, subscription: &mut Rc<Subscription>) {
        self.regexes = self.regexes_with(subscription);
        let entry = self.entries.entry(subscription.clone());
        *subscription = entry.key().clone();
        entry.or_default().members += 1;
    }

    pub fn remove(&mut self, subscription: &Rc<Subscription>) {
        let Some(entry) = self.entries.get_mut(subscription) else { return };
        entry.members -= 1;
        if entry.members == 0 {
            self.entries.swap_remove(subscription);
            self.regexes -= usize::from(subscription.regex.is_some());
        }
    }

    /// How many subscriptions would have a regex if this one were added.
    pub fn regexes_with(&self, subscription: &Rc<Subscription>) -> usize {
        self.regexes + usize::from(subscription.regex.is_some() && !self.entries.contains_key(subscription))
    }

    pub fn has_regex(&self, regex: &Name) -> bool {
        self.regexes > 0 && self.entries.keys().any(|subscription| subscription.regex.as_ref() == Some(regex))
    }

    pub fn resolve(&mut self, turn: &Turn, subscription: &Rc<Subscription>) -> Resolved {
        self.entries.get_mut(subscription).map(|entry| entry.resolve(subscription, turn)).unwrap_or_default()
    }

    /// Every topic that a subscription takes. Nothing is kept of this, since `turn` may see more than the members may.
    pub fn topics(&self, turn: &Turn) -> Vec<TopicId> {
        let resolved = self.entries.iter().map(|(subscription, entry)| match &entry.resolved {
            Some((version, known)) if *version == turn.topics_version => known.clone(),
            _ => subscription.resolve(turn.topics),
        });
        resolved.flat_map(|topics| Vec::from_iter(topics.iter().map(|&(id, _)| id))).collect()
    }

    /// The topics of each subscription, under the address of its shared copy.
    pub fn resolve_all(&mut self, turn: &Turn) -> Map<*const Subscription, Resolved> {
        self.entries
            .iter_mut()
            .map(|(shared, entry)| (Rc::as_ptr(shared), entry.resolve(shared, turn)))
            .collect()
    }
}
