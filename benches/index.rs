//! What a segment's index costs in memory: noting a batch, and finding one by offset or by time.
//! Neither should grow much with the size of the segment.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use fastrand::Rng;
use penstock::storage::Index;
use penstock::types::{Offset, Timestamp};

const BATCH_BYTES: u32 = 1 << 10;
const BATCH_RECORDS: i64 = 10;

/// The index of a segment with a batch for every millisecond.
fn index_of(batches: u32) -> Index {
    let mut index = Index::default();
    for nth in (0..batches).map(black_box) {
        index.note(Offset(i64::from(nth) * BATCH_RECORDS), nth * BATCH_BYTES, Timestamp(i64::from(nth) - 1));
    }
    index
}

fn index(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("index");
    for mebibytes in [1, 32, 1024] {
        let batches = (mebibytes << 20) / BATCH_BYTES;
        group.throughput(Throughput::Elements(batches.into()));
        group.bench_function(format!("note/{mebibytes}MiB"), |bencher| bencher.iter(|| index_of(batches)));

        let (index, mut rng) = (index_of(batches), Rng::with_seed(1));
        group.throughput(Throughput::Elements(1));
        group.bench_function(format!("by_offset/{mebibytes}MiB"), |bencher| {
            bencher.iter(|| {
                let offset = Offset(rng.i64(0..i64::from(batches) * BATCH_RECORDS));
                index.lead(|entry| entry.offset <= offset)
            });
        });
        group.bench_function(format!("by_time/{mebibytes}MiB"), |bencher| {
            bencher.iter(|| {
                let time = Timestamp(rng.i64(0..batches.into()));
                index.lead(|entry| entry.latest_before < time)
            });
        });
    }
    group.finish();
}

criterion_group!(benches, index);
criterion_main!(benches);
