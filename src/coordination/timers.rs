//! Named deadlines, in order. Setting, cancelling and taking one each cost a logarithm.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::time::Instant;

use foldhash::HashMap;

pub struct Timers<K> {
    queue: BTreeSet<(Instant, K)>,
    deadlines: HashMap<K, Instant>,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self { queue: BTreeSet::new(), deadlines: HashMap::default() }
    }
}

impl<K: Clone + Ord + Hash> Timers<K> {
    pub fn set(&mut self, key: K, deadline: Instant) {
        let mut entry = (deadline, key);
        if let Some(old) = self.deadlines.insert(entry.1.clone(), deadline) {
            entry.0 = old;
            self.queue.remove(&entry);
        }
        self.queue.insert((deadline, entry.1));
    }

    pub fn set_if_absent(&mut self, key: K, deadline: Instant) {
        if !self.deadlines.contains_key(&key) {
            self.set(key, deadline);
        }
    }

    pub fn set_if_earlier(&mut self, key: &K, deadline: Instant) {
        if self.deadlines.get(key).is_none_or(|booked| deadline < *booked) {
            self.set(key.clone(), deadline);
        }
    }

    pub fn cancel(&mut self, key: K) {
        if let Some(deadline) = self.deadlines.remove(&key) {
            self.queue.remove(&(deadline, key));
        }
    }

    pub fn next(&self) -> Option<Instant> {
        self.queue.first().map(|(deadline, _)| *deadline)
    }

    pub fn pop_due(&mut self, now: Instant) -> Option<K> {
        self.next().filter(|deadline| *deadline <= now)?;
        let (_, key) = self.queue.pop_first()?;
        self.deadlines.remove(&key);
        Some(key)
    }
}
