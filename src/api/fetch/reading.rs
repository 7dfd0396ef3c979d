//! One pass of a fetch over its partitions, on their owners.

use std::rc::Rc;

use crate::api::Call;
use crate::metrics::{self, Volume};
use crate::partition::{Fetched, Wanted};
use crate::runtime::{File, Pace};
use crate::shard::Shard;
use crate::storage::{self, ReadLimits};
use crate::types::{ErrorCode, PartitionId};
use crate::wire::Header;

/// The most that one owner copies into one reply. The rest goes out from the files.
const MAX_COPIED: usize = 4 << 20;

pub type Records = storage::Records<File>;
pub type Target = Result<(PartitionId, Wanted), ErrorCode>;
pub type Outcome = Result<Fetched<File>, ErrorCode>;

pub fn is_news(outcome: &Outcome) -> bool {
    !outcome.as_ref().is_ok_and(|fetched| {
        fetched.records.size() == 0 && fetched.diverging.is_none() && fetched.redirect.is_none()
    })
}

/// The bytes that the partitions have for this fetch, or `None` if one wants it answered now. The connection is
/// signalled when any of them has more.
pub async fn count(call: &Call, targets: Vec<Target>) -> Option<usize> {
    let signal = call.signal.clone();
    let counts = call.shard.on_replicas(targets, async move |_, partition, wanted| {
        partition.log.watch(&signal);
        Ok(partition.available(wanted).await)
    });
    counts.await.into_iter().map(|count| Some(count.ok()?? as usize)).sum()
}

/// Reads up to `max_bytes` in all. With `watch`, the connection is signalled when any partition has more.
pub async fn read(call: &Call, targets: Vec<Target>, max_bytes: usize, watch: bool) -> Vec<Outcome> {
    let signal = watch.then(|| call.signal.clone());
    let memory = (call.shard.budgets.replies.left() / call.shard.shards()).min(MAX_COPIED);
    let on_share = move |owner: Rc<Shard>, share: Vec<(PartitionId, Wanted)>| async move {
        let mut limits = ReadLimits { bytes: max_bytes as u32, at_least_one: true, memory };
        let (mut outcomes, mut pace) = (Vec::with_capacity(share.len()), Pace::default());
        for (id, wanted) in share {
            limits.memory = limits.memory.min(owner.budgets.copies.left());
            let outcome = async {
                let partition = owner.replicas.served(id)?;
                signal.iter().for_each(|signal| partition.log.watch(signal));
                match File::open_count() > owner.commons.max_open_files {
                    false => partition.fetch(wanted, limits).await,
                    true => partition.fetch_copy(wanted, limits).await,
                }
            };
            let mut outcome = outcome.await;
            if let Ok(Fetched { records, .. }) = &mut outcome
                && records.size() > 0
            {
                records.in_memory = owner.budgets.copies.lend(std::mem::take(&mut records.in_memory));
                let bytes = limits.bytes.saturating_sub(records.size() as u32);
                limits = ReadLimits {
                    bytes,
                    at_least_one: false,
                    memory: limits.memory.saturating_sub(records.in_memory.len()),
                };
                pace.step().await;
            }
            outcomes.push(outcome);
        }
        outcomes
    };
    let mut outcomes = call.shard.scatter(targets.clone(), on_share).await.await;

    // Each owner took the limits for its own. Only the reply's very first batch may exceed them.
    let (mut left, mut first) = (max_bytes, true);
    for (outcome, target) in outcomes.iter_mut().zip(targets) {
        let (Ok(Fetched { records, .. }), Ok((id, wanted))) = (outcome, target) else { continue };
        if !first {
            shrink(records, left.min(wanted.max_bytes as usize));
        }
        if records.size() > 0 {
            let volume = Volume { bytes_out: records.size() as u64, ..Volume::default() };
            metrics::count(|counters| counters.transfer(id.topic, volume));
        }
        (left, first) = (left.saturating_sub(records.size()), first && records.size() == 0);
    }
    outcomes
}

/// Keeps the whole batches that fit in `limit`. Where batches end is not known in a file, so a range is all or nothing.
fn shrink(records: &mut Records, limit: usize) {
    if records.size() <= limit {
        return;
    }
    let in_file = records.size() - records.in_memory.len();
    let Some(room) = limit.checked_sub(in_file) else {
        *records = Records::default();
        return;
    };
    let mut kept = 0;
    while let Some(next) = Header::parse(&records.in_memory[kept..]).filter(|next| kept + next.size() <= room)
    {
        kept += next.size();
    }
    records.in_memory.truncate(kept);
}
