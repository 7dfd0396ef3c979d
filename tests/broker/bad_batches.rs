//! A bad batch stores nothing, and spares the other partitions of its request.

use std::io::Read;

use bytes::BytesMut;
use penstock::types::Timestamp;
use penstock::wire::batch::HEADER_LEN;
use penstock::wire::{Codec, checksum};

use crate::harness::requests::{batch, offsets, produce, record};
use crate::harness::{Broker, ErrorCode, MIB};

const MAGIC_AT: usize = 16;
const FLAGS_AT: usize = 22;
const RECORD_COUNT_AT: usize = 57;

/// A batch that is changed, and then given the length and the CRC that fit.
fn resealed(change: impl FnOnce(&mut BytesMut)) -> BytesMut {
    let mut batch = batch("value");
    change(&mut batch);
    let (length, crc) = (batch.len() as u32 - 12, checksum(&batch[21..]));
    batch[8..12].copy_from_slice(&length.to_be_bytes());
    batch[17..21].copy_from_slice(&crc.to_be_bytes());
    batch
}

fn assert_refused(broker: &mut Broker, cases: Vec<(&str, BytesMut)>) {
    let mut connection = broker.connect();
    connection.create_topic("t", 3, &[]);
    let count = cases.len() as i64;
    for (offset, (fault, bad)) in (0..).zip(cases) {
        let request = produce("t", -1, [(0, batch("good")), (1, bad), (2, batch("good"))]);
        let outcomes = offsets(&connection.call(&request));
        assert!(
            outcomes[1].is_err_and(|code| code != ErrorCode::UnknownServerError),
            "{fault}: {outcomes:?}"
        );
        assert_eq!([outcomes[0], outcomes[2]], [Ok(offset); 2], "{fault}");
    }
    broker.assert_peak_memory_below(512 * MIB);
    broker.kill_and_restart();
    assert_eq!([0, 1, 2].map(|index| broker.connect().end("t", index)), [count, 0, count]);
}

#[test]
fn a_bad_batch_costs_only_itself() {
    let mut flipped = batch("value");
    flipped[HEADER_LEN + 8] ^= 1;
    let mut cases = vec![
        ("a flipped bit", flipped),
        ("no bytes", BytesMut::new()),
        ("half a header", batch("value").split_to(30)),
        ("half a record", batch("value").split_to(HEADER_LEN + 3)),
        ("an old format", resealed(|batch| batch[MAGIC_AT] = 1)),
        ("a control batch", resealed(|batch| batch[FLAGS_AT] |= 0x20)),
        ("a huge count", resealed(|batch| batch[RECORD_COUNT_AT] = 0x7f)),
        ("a record longer than the batch", resealed(|batch| batch[HEADER_LEN] = 0x7e)),
        ("bytes after the last record", resealed(|batch| batch.extend_from_slice(b"spare"))),
        ("more than max.message.bytes", batch(vec![0; 2 * MIB])),
        ("a time far ahead", record(Timestamp(i64::MAX), None, None)),
    ];
    cases
        .extend((1..8).map(|codec| ("not what its codec makes", resealed(|batch| batch[FLAGS_AT] |= codec))));
    assert_refused(&mut Broker::new(), cases);
}

#[test]
fn a_decompression_bomb_costs_only_itself() {
    let bomb = |codec: Codec, payload: &[u8]| {
        resealed(|batch| {
            batch[FLAGS_AT] |= codec as u8;
            batch.truncate(HEADER_LEN);
            batch.extend_from_slice(payload);
        })
    };
    let four_gib = zstd::encode_all(std::io::repeat(0).take(4 * MIB as u64), 1).unwrap().repeat(1024);
    assert!(four_gib.len() < MIB, "it must pass max.message.bytes");
    let cases = vec![
        ("zstd that grows to 4 GiB", bomb(Codec::Zstd, &four_gib)),
        ("snappy that claims 4 GiB", bomb(Codec::Snappy, &[0xff, 0xff, 0xff, 0xff, 0x0f, 0, 0])),
    ];
    assert_refused(&mut Broker::new(), cases);
}

#[test]
fn a_producer_without_acks_learns_of_an_error_by_losing_its_connection() {
    let broker = Broker::new();
    let mut connection = broker.connect();
    connection.send(&produce("missing", 0, [(0, batch("x"))])).unwrap();
    assert!(connection.is_closed_unanswered());
}
