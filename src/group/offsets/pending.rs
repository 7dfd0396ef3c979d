//! Offsets that were committed in a transaction, and wait for its marker.
//!
//! Of two commits for one partition the one that is later in the log wins, whichever takes effect first, since that
//! is the one that compaction keeps.

use super::{Committed, Offsets, TopicOffsets};
use crate::coordination::own;
use crate::types::{ProducerId, Verdict};

#[derive(Debug, PartialEq, Eq)]
pub struct Pending {
    producer: ProducerId,
    /// `None` once a later commit has taken effect.
    committed: Option<Committed>,
}

impl TopicOffsets {
    pub(super) fn hold(&mut self, count: &mut usize, partition: i32, producer: ProducerId, value: Committed) {
        *count += usize::from(!self.has(partition));
        let line = self.pending.entry(partition).or_default();
        line.retain(|pending| pending.producer != producer);
        line.push(Pending { producer, committed: Some(value) });
    }

    pub(super) fn overtake_pending(&mut self, partition: i32) {
        self.pending.get_mut(&partition).into_iter().flatten().for_each(|pending| pending.committed = None);
    }

    fn settle(&mut self, count: &mut usize, producer: ProducerId, verdict: Verdict) {
        self.pending.retain(|partition, line| {
            let Some(place) = line.iter().position(|pending| pending.producer == producer) else {
                return true;
            };
            if let Some(committed) = line.remove(place).committed.filter(|_| verdict == Verdict::Commit) {
                line[..place].iter_mut().for_each(|earlier| earlier.committed = None);
                self.partitions.insert(*partition, committed);
            }
            *count -= usize::from(line.is_empty() && !self.partitions.contains_key(partition));
            !line.is_empty()
        });
    }
}

impl Offsets {
    pub fn apply_pending(&mut self, producer: ProducerId, topic: &str, partition: i32, value: Committed) {
        self.note_pending(producer, topic);
        self.update(topic, |offsets, count| offsets.hold(count, partition, producer, value));
    }

    pub fn apply_marker(&mut self, producer: ProducerId, verdict: Verdict) {
        for topic in self.pending_topics.swap_remove(&producer).into_iter().flatten() {
            self.update(&topic, |offsets, count| offsets.settle(count, producer, verdict));
        }
    }

    pub(super) fn note_pending(&mut self, producer: ProducerId, topic: &str) {
        let topics = self.pending_topics.entry(producer).or_default();
        if !topics.contains(topic.as_bytes()) {
            topics.insert(own(topic));
        }
    }
}
