//! Storage on the simulated disk. The limits are tiny, so that a few kilobytes reach every path.

mod bad_files;
#[cfg(test)]
mod compaction;
pub(crate) mod fuzz;
mod power_loss;
mod reading;
mod scenarios;
mod transactions;
mod truncation;

use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::BytesMut;
use futures_util::future::{Either, select};
use uuid::Uuid;

use super::sim_disk::SimDisk;
use super::*;
use crate::types::{LeaderEpoch, Offset, PartitionId, ProducerId, Timestamp, TopicId};
use crate::wire::{BatchBuilder, Codec, Header, Scratch, batches, stamp};

pub(crate) const NOW: Timestamp = Timestamp(1_700_000_000_000);
const SMALL: usize = 100;
const LARGE: usize = 3000;

const LIMITS: Limits = Limits {
    direct_append: 2000,
    padding: 512,
    one_tail: 3000,
    tails: 16 << 10,
    journal_file: 4 << 10,
    journal: 32 << 10,
    unsynced: 64 << 10,
    writeback: 4000,
    open_segments: 4,
    reserve: 1000,
};

const ROLLING: Rolling = Rolling { bytes: 10_000, age: Duration::from_secs(3600) };

/// Polls until `future` ends. Unlike an executor that parks, it turns a lost wake-up into a failure.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Woken(std::sync::atomic::AtomicBool);
    impl std::task::Wake for Woken {
        fn wake(self: std::sync::Arc<Self>) {
            self.0.store(true, std::sync::atomic::Ordering::Relaxed);
        }
    }
    let woken = std::sync::Arc::new(Woken(true.into()));
    let (waker, mut future) = (Waker::from(woken.clone()), pin!(future));
    for _ in 0..10_000_000 {
        assert!(
            woken.0.swap(false, std::sync::atomic::Ordering::Relaxed),
            "every task waits, and nothing wakes one"
        );
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
    }
    panic!("the tasks never finish");
}

/// `PENSTOCK_SEEDS=FROM..TO` runs other seeds than the usual ones.
pub(crate) fn seeds(usual: std::ops::Range<u64>) -> impl Iterator<Item = u64> {
    let asked = std::env::var("PENSTOCK_SEEDS").ok().map(|seeds| {
        let (from, to) = seeds.split_once("..").unwrap();
        from.parse().unwrap()..to.parse().unwrap()
    });
    asked.unwrap_or(usual).inspect(|seed| println!("seed {seed}"))
}

pub(crate) fn partition(index: i32) -> PartitionId {
    PartitionId { topic: TopicId(Uuid::from_u128(7)), index }
}

/// One shard's store, recovered from a disk.
pub(crate) struct Node {
    pub disk: SimDisk,
    pub store: Store<SimDisk>,
    pub rolling: Rolling,
}

impl Node {
    pub fn start(disk: &SimDisk) -> Self {
        Self::try_start(disk, LIMITS).unwrap()
    }

    pub fn try_start(disk: &SimDisk, limits: Limits) -> io::Result<Self> {
        Ok(Self::start_shards(disk, limits, 1)?.remove(0))
    }

    fn start_shards(disk: &SimDisk, limits: Limits, shards: usize) -> io::Result<Vec<Self>> {
        let open = |share| {
            let store = block_on(Store::open(disk.clone(), limits, share))?;
            Ok(Self { disk: disk.clone(), store, rolling: ROLLING })
        };
        block_on(recover(disk, limits, shards, NOW))?.into_iter().map(open).collect()
    }

    /// Runs `work` beside the store's tasks. The node is as good as killed afterwards: no task is resumed.
    pub fn run<T>(&self, work: impl Future<Output = T>) -> T {
        match block_on(select(pin!(work), pin!(self.store.run()))) {
            Either::Left((output, _)) => output,
            Either::Right((failure, _)) => panic!("{failure}"),
        }
    }

    /// A log with no other replicas.
    pub fn log(&self, index: i32) -> Rc<Log<SimDisk>> {
        let log = self.store.log(partition(index));
        log.set_ceiling(Offset::MAX);
        log
    }

    /// Appends a batch at the log's end, and returns it as it is stored.
    pub fn append(&self, index: i32, mut batch: BytesMut, now: Timestamp) -> Vec<u8> {
        let log = self.log(index);
        stamp(&mut batch, log.end(), LeaderEpoch(1));
        let stored = batch.to_vec();
        self.store.append(&log, Append { batch, rolling: self.rolling, now });
        stored
    }

    /// Appends a record of `size` bytes, and waits for the acknowledgement.
    pub async fn produce(&self, index: i32, size: usize, synced: bool) -> Vec<u8> {
        let stored = self.append(index, batch(&[size], NOW, None), NOW);
        self.acknowledged(index, synced).await;
        stored
    }

    pub async fn acknowledged(&self, index: i32, synced: bool) {
        if synced {
            self.store.request_sync(&self.log(index));
        }
        self.reached(&self.log(index), self.log(index).end(), synced).await;
        self.store.room().await;
    }

    /// Waits until the log is written up to `end`, and with `synced` until it is durable that far.
    pub async fn reached(&self, log: &Log<SimDisk>, end: Offset, synced: bool) {
        self.store.progress().until(|| log.written() >= end && (!synced || log.synced() >= end)).await;
    }

    pub async fn read(&self, index: i32, offset: Offset, limits: ReadLimits) -> Vec<u8> {
        let Records { in_file, in_memory, .. } =
            self.store.read(&self.log(index), offset..self.log(index).watermark(), limits).await.unwrap();
        assert!(in_memory.len() <= limits.memory);
        let mut bytes = Vec::new();
        if let Some(FileRange { file, position, len }) = in_file {
            bytes = self.disk.read(&file, position, len as usize).await.unwrap();
        }
        [&bytes[..], &in_memory].concat()
    }

    /// Every batch that a consumer can read.
    pub async fn consume(&self, index: i32) -> Vec<Vec<u8>> {
        let log = self.log(index);
        assert_eq!(log.damage(), None);
        let (mut all, mut offset) = (Vec::new(), log.start());
        loop {
            let bytes =
                self.read(index, offset, ReadLimits { bytes: 7000, at_least_one: true, memory: 7000 }).await;
            let Some(last) = batches(&bytes).last() else { return all };
            offset = last.header().next_offset();
            all.extend(batches(&bytes).map(|batch| batch.bytes().to_vec()));
        }
    }
}

/// A batch of records of these sizes, with bytes that no other batch has.
fn batch(sizes: &[usize], timestamp: Timestamp, producer: Option<(ProducerId, i16, i32)>) -> BytesMut {
    thread_local!(static FILL: std::cell::Cell<u8> = const { std::cell::Cell::new(0) });
    let mut builder = BatchBuilder::new();
    if let Some((id, epoch, sequence)) = producer {
        builder.producer(id, epoch, sequence);
    }
    for &size in sizes {
        let fill = FILL.replace(FILL.get() % 255 + 1);
        builder.push(timestamp, None, Some(&vec![fill; size]), &[]);
    }
    builder.finish(Codec::None, None, &mut Scratch::new()).unwrap()
}

fn header(batch: &[u8]) -> Header<'_> {
    Header::parse(batch).unwrap()
}
