//! Compaction, against a plain list of the records that were appended.

mod power_loss;
mod real_disk;
mod rules;
mod trouble;

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::*;
use crate::storage::layout::{SegmentName, partition_folder};

const HOUR: Duration = Duration::from_secs(3600);
const PLENTY: usize = 1 << 20;

const POLICY: Compaction = Compaction {
    rolling: ROLLING,
    also_deletes: false,
    delete_retention: HOUR,
    min_lag: Duration::ZERO,
    max_lag: None,
    min_dirty_ratio: 0.5,
    keeps_markers: false,
};

#[derive(Clone, Debug, PartialEq)]
struct Stored {
    offset: Offset,
    timestamp: Timestamp,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

/// A record to append: its key, and the size of its value.
type Put = (Option<u32>, Option<usize>);

fn put(key: u32) -> Put {
    (Some(key), Some(SMALL))
}

fn delete(key: u32) -> Put {
    (Some(key), None)
}

/// Each record gets a time, a value and headers that its neighbours do not have.
fn keyed(puts: impl IntoIterator<Item = Put>, codec: Codec) -> BytesMut {
    thread_local!(static COUNT: std::cell::Cell<u8> = const { std::cell::Cell::new(0) });
    let mut builder = BatchBuilder::new();
    for (key, size) in puts {
        let count = COUNT.replace(COUNT.get().wrapping_add(37));
        let (key, value) = (key.map(u32::to_be_bytes), size.map(|size| vec![count; size]));
        let headers = [(&b"h"[..], Some(&[count][..])), (b"h", None)];
        let time = Timestamp(NOW.0 - i64::from(count));
        builder.push(
            time,
            key.as_ref().map(|key| &key[..]),
            value.as_deref(),
            &headers[..count as usize % 3],
        );
    }
    builder.finish(codec, None, &mut Scratch::new()).unwrap()
}

fn records_of(bytes: &[u8]) -> Vec<Stored> {
    let (mut all, mut scratch, owned) = (Vec::new(), Scratch::new(), <[u8]>::to_vec);
    for batch in batches(bytes) {
        assert!(batch.crc_matches());
        all.extend(batch.records(&mut scratch).unwrap().map(Result::unwrap).map(|record| Stored {
            offset: record.offset,
            timestamp: record.timestamp,
            key: record.key.map(owned),
            value: record.value.map(owned),
            headers: record.headers.map(|(key, value)| (owned(key), value.map(owned))).collect(),
        }));
    }
    all
}

/// The last record of every key, in order.
fn last_of_each_key(records: &[Stored]) -> Vec<Stored> {
    let mut seen = BTreeSet::new();
    let is_last = |record: &&Stored| record.key.is_some() && seen.insert(record.key.clone());
    let mut last: Vec<_> = records.iter().rev().filter(is_last).cloned().collect();
    last.reverse();
    last
}

impl Node {
    /// Appends a plain batch to partition 0, and returns it as it is stored.
    async fn write(&self, puts: impl IntoIterator<Item = Put>) -> Vec<u8> {
        self.write_at(keyed(puts, Codec::None), NOW).await
    }

    async fn write_at(&self, batch: BytesMut, now: Timestamp) -> Vec<u8> {
        let stored = self.append(0, batch, now);
        self.acknowledged(0, false).await;
        stored
    }

    /// Writes these keys in batches of five, seals them and returns the whole log.
    async fn fill(&self, keys: impl IntoIterator<Item = u32>) -> Vec<Stored> {
        for keys in Vec::from_iter(keys).chunks(5) {
            self.write(keys.iter().copied().map(put)).await;
        }
        self.seal();
        self.records().await
    }

    fn seal(&self) {
        if self.log(0).state.borrow().active.size() > 0 {
            self.store.roll(&self.log(0));
        }
    }

    async fn compact(&self, now: Timestamp) -> Compacted {
        self.store.compact(&self.log(0), &POLICY, PLENTY, now).await.unwrap()
    }

    fn urgency(&self, policy: &Compaction, now: Timestamp) -> Option<f64> {
        self.store.compaction_urgency(&self.log(0), policy, now)
    }

    async fn records(&self) -> Vec<Stored> {
        let batches = self.consume(0).await;
        let reached = batches.last().map_or(self.log(0).start(), |last| header(last).next_offset());
        assert_eq!(reached, self.log(0).watermark(), "a consumer gets to the log's end");
        records_of(&batches.concat())
    }

    async fn offsets(&self) -> Vec<i64> {
        self.records().await.iter().map(|record| record.offset.0).collect()
    }

    fn sealed(&self) -> Vec<(SegmentName, u32)> {
        self.log(0).state.borrow().sealed.iter().map(|segment| (segment.name, segment.size())).collect()
    }

    /// The files of partition 0 that belong to none of its segments.
    fn strays(&self) -> Vec<PathBuf> {
        let names: Vec<_> = self.log(0).state.borrow().segments().map(|segment| segment.name).collect();
        let mut files = self.disk.files_in(&partition_folder(partition(0)));
        files.retain(|path| !names.contains(&name_of(path)));
        files
    }
}

fn name_of(path: &std::path::Path) -> SegmentName {
    SegmentName::parse(path.file_name().unwrap().to_str().unwrap()).unwrap()
}

/// Runs a story on a new node.
fn story(tell: impl AsyncFnOnce(&Node)) -> Node {
    let node = Node::start(&SimDisk::new(1));
    node.run(tell(&node));
    node
}
