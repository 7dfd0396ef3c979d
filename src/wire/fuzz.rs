//! What all fuzzed parsers share, and the fuzzing of record batches.

use std::cell::RefCell;
use std::io::Read;

use bytes::BytesMut;

use super::batch::{HEADER_LEN, seal};
pub use super::message::fuzz::REQUEST;
use super::*;
use crate::types::{LeaderEpoch, Offset, Producer, ProducerId, Timestamp, Verdict};

pub struct Parser {
    /// Valid inputs.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Says whether the input was accepted, and panics if a promise is broken.
    pub check: fn(&[u8]) -> bool,
}

/// Unlike a length, it stays right when the fuzzer inserts or removes bytes.
const SEPARATOR: &[u8] = b"<|>";

pub fn join(pieces: &[impl AsRef<[u8]>]) -> Vec<u8> {
    Vec::from_iter(pieces.iter().map(AsRef::as_ref)).join(SEPARATOR)
}

pub fn split(input: &[u8]) -> Vec<&[u8]> {
    let ends = memchr::memmem::find_iter(input, SEPARATOR).chain([input.len()]);
    let mut start = 0;
    ends.map(|end| &input[std::mem::replace(&mut start, end + SEPARATOR.len())..end]).collect()
}

/// Renews the CRC of each whole batch at the start of `bytes`.
pub fn reseal(mut bytes: &mut [u8]) {
    while let Some(header) = Batch::parse(bytes).map(Batch::header) {
        let (size, codec) = (header.size(), header.codec());
        seal(bytes.split_off_mut(..size).unwrap(), codec);
    }
}

/// A batch at `offset` with a record of each kind, part of a transaction if it has a producer.
pub fn sample(offset: Offset, codec: Codec, producer: Option<ProducerId>) -> BytesMut {
    let mut builder = BatchBuilder::new();
    producer.inspect(|&id| _ = builder.producer(id, 0, 0).transactional());
    builder.push(NOW, Some(b"k"), Some(b"vvvvvvvvvvvv"), &[(b"h", Some(b"1")), (b"h", None)]);
    builder.push(Timestamp(NOW.0 - 5), Some(&[offset.0 as u8]), None, &[]);
    let mut batch = builder.finish(codec, None, &mut Scratch::new()).unwrap();
    stamp(&mut batch, offset, LeaderEpoch(1));
    batch
}

pub fn marker(offset: Offset, id: ProducerId, verdict: Verdict) -> BytesMut {
    let marker = Marker { producer: Producer { id, epoch: 0 }, verdict, coordinator_epoch: LeaderEpoch(0) };
    let mut batch = marker.batch(NOW);
    stamp(&mut batch, offset, LeaderEpoch(1));
    batch
}

const NOW: Timestamp = Timestamp(1_700_000_000_000);

/// Inflating more only costs time.
const MAX_PLAIN_BYTES: usize = 256 << 10;

/// The input is the options, the batch's codec, the topic's codec, and a batch whose length and CRC are renewed.
pub const BATCH: Parser = Parser { seeds: batch_seeds, check: check_batch };

/// The records are given uncompressed, so that the codec's own checksums do not keep damage from them.
const COMPRESS: u8 = 1;
const LOG_APPEND_TIME: u8 = 2;
const STRICT: u8 = 4;

fn batch_seeds() -> Vec<Vec<u8>> {
    let seeds = |codec: Codec| {
        [
            [&[0, codec as u8, 9][..], &sample(Offset(0), codec, None)].concat(),
            [&[COMPRESS | STRICT, codec as u8, 0][..], &sample(Offset(0), Codec::None, Some(ProducerId(1)))]
                .concat(),
        ]
    };
    Codec::ALL.into_iter().flat_map(seeds).collect()
}

fn check_batch(input: &[u8]) -> bool {
    thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());
    let [options, codec, target, batch @ ..] = input else { return false };
    let mut rules = Rules::permissive(NOW);
    (rules.codec, rules.log_append_time) = (Codec::from_id(*target), options & LOG_APPEND_TIME != 0);
    if options & STRICT != 0 {
        (rules.require_keys, rules.timestamp_after_max_ms, rules.max_record_bytes) = (true, 1000, 100);
    }
    SCRATCH.with_borrow_mut(|scratch| {
        let mut bytes = BytesMut::from(batch);
        if let Some((codec, (header, records))) =
            Codec::from_id(*codec).zip(batch.split_at_checked(HEADER_LEN))
        {
            if options & COMPRESS != 0 {
                bytes = scratch.compressor.compress_after(header, records, codec, None).unwrap();
            }
            seal(&mut bytes, codec);
        }
        Batch::parse(&bytes).is_none_or(|batch| read_as_stored(batch, scratch))
            && check_admission(&bytes, &rules, scratch)
    })
}

/// Reads a batch that was never admitted, as a mirror's or a damaged one is. Says whether it is small.
fn read_as_stored(batch: Batch, scratch: &mut Scratch) -> bool {
    let plain = scratch.decompress(batch.header().codec(), batch.payload(), MAX_PLAIN_BYTES);
    if matches!(plain, Err(BatchError::TooLarge(_))) {
        return false;
    }
    Marker::read(batch);
    for record in batch.records(scratch).into_iter().flatten().flatten() {
        assert_eq!(record.headers.len(), record.headers.count());
    }
    true
}

fn check_admission(sent: &BytesMut, rules: &Rules, scratch: &mut Scratch) -> bool {
    let (mut stored, mut hurried) = (sent.clone(), sent.clone());
    let outcome = admit(&mut stored, rules, scratch);
    match try_admit(&mut hurried, rules, 100, scratch) {
        Some(quick) => assert_eq!((quick.is_ok(), &hurried), (outcome.is_ok(), &stored)),
        None => assert_eq!(hurried, sent, "a batch that is put off is untouched"),
    }
    if outcome.is_err() {
        assert_eq!(stored, sent, "a batch that is refused is untouched");
        return false;
    }

    let batch = Batch::parse(&stored).unwrap();
    let header = batch.header();
    assert!(batch.crc_matches() && header.size() == stored.len());
    assert!(rules.codec.is_none_or(|codec| codec == header.codec()));
    let mut plain = |bytes: &[u8]| {
        let batch = Batch::parse(bytes).unwrap();
        scratch.decompress(batch.header().codec(), batch.payload(), MAX_PLAIN_BYTES).unwrap().to_vec()
    };
    let records = plain(&stored);
    assert_eq!(records, plain(sent), "admission changes no record");
    as_a_consumer_inflates(batch).inspect(|theirs| assert_eq!(*theirs, records));

    let mut copy = BatchBuilder::like(header);
    let (mut next, mut latest) = (Offset(0), Timestamp::NONE);
    for record in batch.records(scratch).unwrap().map(Result::unwrap) {
        assert!(record.offset == next && (record.key.is_some() || !rules.require_keys));
        (next, latest) = (next + 1, latest.max(record.timestamp));
        copy.keep(&record);
    }
    assert_eq!((next, latest), (header.next_offset(), header.max_timestamp()));
    assert_eq!(contents(&copy.finish_plain(), scratch), contents(&stored, scratch), "a copy is true");
    true
}

/// By the stream decoder that consumers use, for the codecs whose frames we read in another way.
fn as_a_consumer_inflates(batch: Batch) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    match batch.header().codec() {
        Codec::Lz4 => {
            _ = lz4_flex::frame::FrameDecoder::new(batch.payload()).read_to_end(&mut plain).unwrap()
        }
        Codec::Zstd => plain = zstd::decode_all(batch.payload()).unwrap(),
        _ => return None,
    }
    Some(plain)
}

fn contents(batch: &[u8], scratch: &mut Scratch) -> Vec<impl PartialEq + std::fmt::Debug + use<>> {
    let own = |bytes: Option<&[u8]>| bytes.map(Vec::from);
    let content = |record: Record| {
        let headers = Vec::from_iter(record.headers.map(|(key, value)| (key.to_vec(), own(value))));
        (record.offset, record.timestamp, own(record.key), own(record.value), headers)
    };
    Batch::parse(batch).unwrap().records(scratch).unwrap().map(Result::unwrap).map(content).collect()
}
