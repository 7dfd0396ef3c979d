//! Reads a partition's records back into groups.

use super::coordinator::{Groups, PendingGroups, find_or_add};
use super::records::{Record, decode};
use super::state::Group;
use super::{Context, Coordinator, Settings};
use crate::coordination::{BadRecord, Replay, own};
use crate::types::{ProducerId, Verdict};

#[derive(Default)]
pub struct Loader {
    groups: Groups,
    pending: PendingGroups,
}

impl Replay for Loader {
    fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), BadRecord> {
        if let Some((id, record)) = decode(key, value)? {
            self.change(id, |group| group.apply(record));
        }
        Ok(())
    }

    fn replay_pending(
        &mut self,
        producer: ProducerId,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<(), BadRecord> {
        let Some((id, Record::Offset { topic, partition, committed: Some(value) })) = decode(key, value)?
        else {
            return Err(BadRecord::Malformed);
        };
        self.pending.entry(producer).or_default().insert(own(id));
        self.change(id, |group| group.offsets.apply_pending(producer, &topic, partition, value));
        Ok(())
    }

    fn replay_marker(&mut self, producer: ProducerId, verdict: Verdict) {
        for id in self.pending.swap_remove(&producer).into_iter().flatten() {
            self.change(&id, |group| group.offsets.apply_marker(producer, verdict));
        }
    }
}

impl Loader {
    fn change(&mut self, id: &str, change: impl FnOnce(&mut Group)) {
        let index = find_or_add(&mut self.groups, id);
        change(&mut self.groups[index]);
        if self.groups[index].is_vacant() {
            self.groups.swap_remove_index(index);
        }
    }

    /// Gives every member a whole session to find the new coordinator. Member ids come from `seed`, which must
    /// differ from one load to the next.
    pub fn finish(self, cx: Context, settings: Settings, seed: u64) -> Coordinator {
        Coordinator::resume(self.groups, self.pending, cx, settings, seed)
    }
}
