//! Subscriptions by name and by regex. Members that subscribe alike share one, which is resolved once.

use std::rc::Rc;

use regex::bytes::{Regex, RegexBuilder};

use crate::group::context::{Map, Name, Turn};
use crate::group::settings::MAX_COMPILED_REGEX_BYTES;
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
        if let Some(Ok(regex)) = self.regex.as_deref().map(compile) {
            found.extend(topics.all().filter(|topic| regex.is_match(topic.name.as_bytes())));
        }
        found.sort_unstable_by_key(|topic| topic.id);
        found.dedup_by_key(|topic| topic.id);
        found.iter().map(|topic| (topic.id, topic.partitions)).collect()
    }
}

/// Compiles a pattern in RE2's syntax, to match whole names. Those are ASCII, which keeps classes like `\w` small.
pub fn compile(pattern: &str) -> Result<Regex, regex::Error> {
    let build =
        |text: &str| RegexBuilder::new(text).unicode(false).size_limit(MAX_COMPILED_REGEX_BYTES).build();
    let pattern = expand_quotes(pattern);
    // On its own first, or `a)|(b` would pass by closing the brackets around it.
    build(&pattern)?;
    build(&format!(r"\A(?:{pattern})\z"))
}

/// Rewrites `\Q...\E`, which Java's `Pattern.quote` produces and the regex crate lacks.
fn expand_quotes(mut rest: &str) -> String {
    let mut expanded = String::with_capacity(rest.len());
    while let Some((plain, escaped)) = rest.split_once('\\') {
        expanded.push_str(plain);
        if let Some(quoted) = escaped.strip_prefix('Q') {
            let (literal, after) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            expanded.push_str(&regex::escape(literal));
            rest = after;
        } else {
            let mut after = escaped.chars();
            expanded.push('\\');
            expanded.extend(after.next());
            rest = after.as_str();
        }
    }
    expanded + rest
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

    /// The topics of each subscription, under the address of its shared copy.
    pub fn resolve_all(&mut self, turn: &Turn) -> Map<*const Subscription, Resolved> {
        self.entries
            .iter_mut()
            .map(|(shared, entry)| (Rc::as_ptr(shared), entry.resolve(shared, turn)))
            .collect()
    }
}
