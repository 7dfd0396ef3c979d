//! Sorts a log's journal entries by the truncations among them, for recovery.

use std::path::Path;

use super::facts::SavedLog;
use super::journal::{Entry, EntryKind};
use super::truncation::Cut;
use crate::types::{Offset, Timestamp};

/// A journal entry, with its file and position if it is known to have been durable.
pub type Replayed<'a> = (Entry<'a>, Option<(&'a Path, usize)>);

pub fn damage_of(entry: &Replayed) -> Option<String> {
    entry.1.map(|(path, position)| format!("{path:?} is damaged at position {position}"))
}

/// The entries of one lineage, and the truncation that ends it.
pub struct Stretch<'e, 'a> {
    pub entries: &'e [Replayed<'a>],
    pub cut: Option<Cut>,
}

impl Stretch<'_, '_> {
    /// The offset at which the next lineage takes over.
    pub fn limit(&self) -> Offset {
        self.cut.as_ref().map_or(Offset::MAX, |cut| cut.facts.end)
    }
}

pub struct History<'e, 'a> {
    /// Their limits rise, and the last has none.
    pub stretches: Vec<Stretch<'e, 'a>>,
    /// How much of what is left of the log the checkpoint vouches for.
    pub checkpointed: Offset,
    /// The offset up to which the log is known to have been durable, beyond what the journal's own rounds show.
    pub needed: Offset,
    pub damage: Option<String>,
}

/// Leaves out what the checkpoint already holds and what later truncations took back, from the entries and from `log`.
pub fn history<'e, 'a>(log: &mut SavedLog, entries: &'e [Replayed<'a>]) -> History<'e, 'a> {
    let saved_lineage = log.active().name.revision;
    let saved_needed =
        log.facts.damage.as_ref().map_or(log.facts.end, |damage| damage.needed.max(log.facts.end));
    let mut history =
        History { stretches: Vec::new(), checkpointed: log.facts.end, needed: saved_needed, damage: None };
    let (mut from, mut to) = (0, entries.len());
    for (index, replayed @ (entry, _)) in entries.iter().enumerate() {
        if entry.kind == EntryKind::Synced {
            history.needed = history.needed.max(entry.end);
        }
        if entry.kind != EntryKind::Truncated {
            continue;
        }
        let Some(cut) = entry.batches.and_then(|bytes| postcard::from_bytes::<Cut>(bytes).ok()) else {
            (to, history.damage) = (index, damage_of(replayed));
            break;
        };
        let mut entries = &entries[std::mem::replace(&mut from, index + 1)..index];
        if cut.lineage <= saved_lineage {
            history.needed = saved_needed;
        } else if cut.keeps_nothing() {
            history.stretches.clear();
            (history.checkpointed, history.needed) = (cut.facts.end, cut.facts.end);
            (log.segments, log.facts) = (vec![cut.first_segment()], cut.facts);
        } else {
            while let Some(longer) = history.stretches.pop_if(|earlier| earlier.limit() >= cut.facts.end) {
                entries = longer.entries;
            }
            history.checkpointed = history.checkpointed.min(cut.facts.end);
            history.needed = history.needed.min(cut.facts.end);
            history.stretches.push(Stretch { entries, cut: Some(cut) });
        }
    }
    history.stretches.push(Stretch { entries: &entries[from..to], cut: None });
    rewind(log, history.stretches[0].limit());
    history
}

/// Forgets the end of a log from some batch below `limit` on. Reading its file again then finds the exact place.
fn rewind(log: &mut SavedLog, limit: Offset) {
    if limit > log.facts.end {
        return;
    }
    log.segments.truncate(log.segments.partition_point(|segment| segment.name.base < limit).max(1));
    let last = log.active();
    let page = last.index.rewind(limit);
    last.size = page.map_or(0, |first| first.position);
    last.end = page.map_or(last.name.base, |first| first.offset);
    last.latest = page.map_or(Timestamp::NONE, |first| first.latest_before);
    log.facts.end = last.end;
}
