//! What one round of small appends costs through a store on a real directory, from the first append to the
//! acknowledgement. Flushes and checkpoints go on meanwhile, as they would on a node. Throughput is in appends.
//!
//! The directory is made below `TMPDIR`, which should be on the disk to be measured.

use std::pin::pin;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use futures_util::future::{Either, select};
use penstock::runtime;
use penstock::storage::{Append, DataDirectory, HostDisk, Limits, Rolling, Store, recover};
use penstock::types::{LeaderEpoch, NodeId, Offset, PartitionId, Timestamp, TopicId};
use penstock::wire::{BatchBuilder, Codec, Scratch, stamp};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use uuid::Uuid;

const ROLLING: Rolling = Rolling { bytes: 1 << 30, age: Duration::MAX };
const TAIL_MEMORY: u64 = 64 << 20;
const DIRTY_BYTES: u64 = 1 << 30;
const OPEN_FILES: u64 = 4096;

#[derive(Clone, Copy)]
struct Round {
    partitions: i32,
    value_len: usize,
    synced: bool,
}

/// Writes as many rounds as it is asked for, time and again, and answers with how long they took.
async fn serve(store: &Store<HostDisk>, round: Round, counts: Receiver<u64>, times: Sender<Duration>) {
    let (now, topic) = (Timestamp::now(), TopicId(Uuid::new_v4()));
    let logs: Vec<_> = (0..round.partitions).map(|index| store.log(PartitionId { topic, index })).collect();
    for log in &logs {
        log.set_ceiling(Offset::MAX);
    }
    let mut builder = BatchBuilder::new();
    builder.push(now, None, Some(&vec![b'x'; round.value_len]), &[]);
    let template = builder.finish(Codec::None, None, &mut Scratch::new()).expect("the batch is small");

    for count in counts {
        let began = Instant::now();
        for _ in 0..count {
            for log in &logs {
                let mut batch = template.clone();
                stamp(&mut batch, log.end(), LeaderEpoch(0));
                store.append(log, Append { batch, rolling: ROLLING, now });
                if round.synced {
                    store.request_sync(log);
                }
            }
            // One round holds them all, so the last stands for the others.
            store.progress().until(|| logs.last().is_none_or(|log| log.watermark() == log.end())).await;
            store.room().await;
        }
        let elapsed = began.elapsed();
        // Or a run would fill the disk. The next checkpoint removes the files.
        for log in &logs {
            store.trim(log, log.end());
        }
        times.send(elapsed).expect("criterion waits for the answer");
    }
}

fn measure(group: &mut BenchmarkGroup<WallTime>, name: String, round: Round) {
    let folder = tempfile::tempdir().expect("TMPDIR is writable");
    let directory = DataDirectory::open(folder.path(), NodeId(1)).expect("the folder is empty");
    let disk = HostDisk::new(&directory.path).expect("the folder exists");
    let limits = Limits::new(
        1,
        TAIL_MEMORY,
        disk.total_bytes().expect("the disk has a size"),
        DIRTY_BYTES,
        OPEN_FILES,
    );
    let ((ask, counts), (times, answers)) = (channel(), channel());
    let shard = runtime::start("journal".into(), None, move || async move {
        let share = recover(&disk, limits, 1, Timestamp::now()).await.expect("the folder is empty").remove(0);
        let store = Store::open(disk, limits, share).await.expect("recovery made the journal");
        if let Either::Right((failure, _)) =
            select(pin!(serve(&store, round, counts, times)), pin!(store.run())).await
        {
            panic!("{failure}");
        }
    });
    group.bench_function(name, move |bencher| {
        bencher.iter_custom(|count| {
            ask.send(count).ok().and_then(|()| answers.recv().ok()).expect("the shard runs")
        });
    });
    let ended = shard.and_then(|shard| shard.join().expect("the shard does not panic"));
    ended.unwrap_or_else(|failure| panic!("{failure}"));
}

fn rounds(criterion: &mut Criterion) {
    // Every segment stays open, which takes more files than the usual soft limit.
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })
        .expect("the soft limit may be raised");
    let mut group = criterion.benchmark_group("journal");
    group.sampling_mode(SamplingMode::Flat).sample_size(10);
    for (partitions, value_len) in [(6, 1000), (100, 500), (1000, 200)] {
        for (name, synced) in [("synced", true), ("unsynced", false)] {
            group.throughput(Throughput::Elements(partitions as u64));
            let name = format!("{name}/{partitions}x{value_len}");
            measure(&mut group, name, Round { partitions, value_len, synced });
        }
    }
    group.finish();
}

criterion_group!(benches, rounds);
criterion_main!(benches);
