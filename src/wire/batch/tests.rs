use bytes::{Bytes, BytesMut};
use fastrand::Rng;
use kafka_protocol::protocol::StrBytes;
use kafka_protocol::records::{
    self as reference, Compression, RecordBatchDecoder, RecordBatchEncoder, RecordEncodeOptions,
};

use super::*;
use crate::types::{LeaderEpoch, Offset, ProducerId, Timestamp};

type Nullable = Option<Vec<u8>>;

/// A record that owns its bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Owned {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Nullable,
    pub value: Nullable,
    pub headers: Vec<(Vec<u8>, Nullable)>,
}

pub fn random_records(rng: &mut Rng) -> Vec<Owned> {
    fn nullable(rng: &mut Rng) -> Nullable {
        let len = [0, 1, 5, 63, 64, 200, 9000][rng.usize(..7)];
        (rng.u8(..4) > 0).then(|| vec![rng.u8(..); len])
    }
    (0..rng.i64(1..12))
        .map(|offset| Owned {
            offset,
            timestamp: 1_000_000 + rng.i64(-100_000..100_000),
            key: nullable(rng),
            value: nullable(rng),
            headers: (0..rng.u8(..3)).map(|index| (vec![b'a' + index], nullable(rng))).collect(),
        })
        .collect()
}

pub fn build(records: &[Owned], codec: Codec) -> BytesMut {
    let mut builder = BatchBuilder::new();
    for record in records {
        let headers = record.headers.iter().map(|(key, value)| (&key[..], value.as_deref()));
        let (key, value) = (record.key.as_deref(), record.value.as_deref());
        builder.push_at(record.offset as i32, Timestamp(record.timestamp), key, value, headers);
    }
    builder.finish(codec, None, &mut Scratch::new()).unwrap()
}

pub fn read(bytes: &[u8]) -> Result<Vec<Owned>, BatchError> {
    let own = |record: Record<'_>| Owned {
        offset: record.offset.0,
        timestamp: record.timestamp.0,
        key: record.key.map(Vec::from),
        value: record.value.map(Vec::from),
        headers: record.headers.map(|(key, value)| (key.to_vec(), value.map(Vec::from))).collect(),
    };
    Batch::parse(bytes).unwrap().records(&mut Scratch::new())?.map(|record| record.map(own)).collect()
}

fn to_reference(record: &Owned) -> reference::Record {
    let header = |(key, value): &(Vec<u8>, Nullable)| {
        (StrBytes::from_utf8(key.clone().into()).unwrap(), value.clone().map(Bytes::from))
    };
    reference::Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: 7,
        producer_id: 42,
        producer_epoch: 3,
        timestamp_type: reference::TimestampType::Creation,
        offset: 500 + record.offset,
        sequence: 90 + record.offset as i32,
        timestamp: record.timestamp,
        key: record.key.clone().map(Bytes::from),
        value: record.value.clone().map(Bytes::from),
        headers: record.headers.iter().map(header).collect(),
    }
}

#[test]
fn another_implementation_reads_what_is_built() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..200 {
        let records = random_records(&mut rng);
        let mut bytes = build(&records, Codec::None);
        set_producer(&mut bytes, ProducerId(42), 3, 90);
        stamp(&mut bytes, Offset(500), LeaderEpoch(7));
        let decoded = RecordBatchDecoder::decode(&mut bytes.freeze()).unwrap().records;
        assert_eq!(decoded, records.iter().map(to_reference).collect::<Vec<_>>());
    }
}

#[test]
fn what_another_implementation_builds_is_read() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..200 {
        let mut records = random_records(&mut rng);
        let (transactional, control) = (rng.bool(), rng.bool());
        let theirs: Vec<_> = records
            .iter()
            .map(|record| reference::Record { transactional, control, ..to_reference(record) })
            .collect();
        let mut bytes = BytesMut::new();
        let options = RecordEncodeOptions { version: 2, compression: Compression::None };
        RecordBatchEncoder::encode(&mut bytes, &theirs, &options).unwrap();

        let batch = Batch::parse(&bytes).unwrap();
        let header = batch.header();
        assert!(batch.crc_matches());
        assert_eq!((header.size(), header.record_count() as usize), (bytes.len(), records.len()));
        assert_eq!((header.base_offset().0, header.next_offset().0), (500, 500 + records.len() as i64));
        assert_eq!((header.producer_id().0, header.producer_epoch(), header.base_sequence()), (42, 3, 90));
        assert_eq!((header.is_transactional(), header.is_control()), (transactional, control));
        assert_eq!(header.leader_epoch(), LeaderEpoch(7));
        assert_eq!(Some(header.max_timestamp().0), records.iter().map(|record| record.timestamp).max());
        records.iter_mut().for_each(|record| record.offset += 500);
        assert_eq!(read(&bytes).unwrap(), records);
    }
}

#[test]
fn repeated_headers_nulls_and_empties_survive_every_codec() {
    let headers = vec![(b"h".to_vec(), None), (vec![], Some(vec![])), (b"h".to_vec(), Some(vec![1]))];
    let records = [Owned { offset: 0, timestamp: -1, key: Some(vec![]), value: None, headers }];
    for codec in Codec::ALL {
        let bytes = build(&records, codec);
        assert_eq!(Header::parse(&bytes).unwrap().codec(), codec);
        assert_eq!(read(&bytes).unwrap(), records);
    }
}

#[test]
fn a_cut_off_last_batch_is_left_out() {
    let one = build(&random_records(&mut Rng::with_seed(3)), Codec::Zstd);
    let three = one.repeat(3);
    for len in 0..=three.len() {
        assert_eq!(batches(&three[..len]).count(), len / one.len());
    }
}

#[test]
fn a_thinned_batch_keeps_its_header_and_its_offsets() {
    let record = |offset| Owned { offset, timestamp: 10 + offset, key: None, value: None, headers: vec![] };
    for (kept, append_time) in [(&[101, 103][..], false), (&[102], true), (&[], false)] {
        let mut original = build(&(0..5).map(record).collect::<Vec<_>>(), Codec::Lz4);
        set_max_timestamp(&mut original, Timestamp(14), append_time);
        set_producer(&mut original, ProducerId(8), 1, 20);
        stamp(&mut original, Offset(100), LeaderEpoch(4));
        let batch = Batch::parse(&original).unwrap();

        let mut scratch = Scratch::new();
        let mut builder = BatchBuilder::like(batch.header());
        for record in batch.records(&mut scratch).unwrap().map(Result::unwrap) {
            if kept.contains(&record.offset.0) {
                builder.keep(&record);
            }
        }
        let thinned = builder.finish(Codec::Lz4, None, &mut scratch).unwrap();

        let mut expected = read(&original).unwrap();
        expected.retain(|record| kept.contains(&record.offset));
        assert_eq!(read(&thinned).unwrap(), expected);
        let batch = Batch::parse(&thinned).unwrap();
        let header = batch.header();
        assert!(batch.crc_matches());
        assert_eq!((header.base_offset().0, header.next_offset().0, header.leader_epoch().0), (100, 105, 4));
        assert_eq!((header.producer_id().0, header.producer_epoch(), header.base_sequence()), (8, 1, 20));
        assert_eq!(header.is_log_append_time(), append_time);
    }
}

#[test]
fn reading_ends_at_the_first_error() {
    let mut bytes = build(&random_records(&mut Rng::with_seed(4)), Codec::None);
    bytes[HEADER_LEN] = 0;
    let mut scratch = Scratch::new();
    let outcomes = Batch::parse(&bytes).unwrap().records(&mut scratch).unwrap().map(Result::err);
    assert_eq!(outcomes.collect::<Vec<_>>(), [Some(BatchError::MalformedRecord(0))]);
}

#[test]
fn checksums_are_crc_32c_however_the_bytes_are_split() {
    use crate::wire::{checksum, extend_checksum};
    assert_eq!(checksum(b"123456789"), 0xe306_9283);
    let bytes = b"123456789".repeat(100);
    for (first, second) in (0..=bytes.len()).map(|at| bytes.split_at(at)) {
        assert_eq!(extend_checksum(checksum(first), second), checksum(&bytes));
    }
}
