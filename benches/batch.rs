//! What it costs to check a produced batch. Throughput is in records.

use std::hint::black_box;

use bytes::BytesMut;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use fastrand::Rng;
use penstock::types::Timestamp;
use penstock::wire::{BatchBuilder, Codec, Rules, Scratch, admit, checksum};

const NOW: Timestamp = Timestamp(1_800_000_000_000);

/// JSON log lines with random fields, cut to `len` bytes.
fn log_lines(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut text = String::new();
    while text.len() < len {
        let (user, millis) = (rng.u32(..), rng.u16(..));
        text += &format!(r#"{{"level":"info","path":"/api/orders","user":{user},"millis":{millis}}}"#);
    }
    text.as_bytes()[..len].to_vec()
}

fn batch(codec: Codec, records: u64, value_len: usize) -> BytesMut {
    let mut rng = Rng::with_seed(1);
    let mut builder = BatchBuilder::new();
    for _ in 0..records {
        builder.push(NOW, None, Some(&log_lines(&mut rng, value_len)), &[]);
    }
    builder.finish(codec, None, &mut Scratch::new()).expect("the batch is small")
}

fn admission(criterion: &mut Criterion) {
    let plain = [(1, 200), (75, 100), (250, 1000)].map(|(records, len)| (Codec::None, records, len));
    let mut group = criterion.benchmark_group("admit");
    for (codec, records, value_len) in plain.into_iter().chain(Codec::ALL.map(|codec| (codec, 100, 300))) {
        let mut batch = batch(codec, records, value_len);
        let (rules, mut scratch) = (Rules::permissive(NOW), Scratch::new());
        group.throughput(Throughput::Elements(records));
        group.bench_function(format!("{codec}/{records}x{value_len}"), |bencher| {
            bencher.iter(|| admit(black_box(&mut batch), &rules, &mut scratch).expect("the batch is valid"));
        });
    }
    group.finish();
}

/// The share of `admit/none/75x100` that is not the walk over the records.
fn crc(criterion: &mut Criterion) {
    let batch = batch(Codec::None, 75, 100);
    criterion.bench_function("checksum/75x100", |bencher| bencher.iter(|| checksum(black_box(&batch))));
}

criterion_group!(benches, admission, crc);
criterion_main!(benches);
