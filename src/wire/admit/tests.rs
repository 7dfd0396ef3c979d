use ErrorCode::{
    CorruptMessage, InvalidRecord, InvalidTimestamp, MessageTooLarge, UnsupportedCompressionType,
};
use fastrand::Rng;

use super::rejection::MAX_RECORD_ERRORS;
use super::*;
use crate::types::ProducerId;
use crate::wire::batch::tests::{Owned, build, random_records, read};
use crate::wire::testing::mutate;

const NOW: i64 = 1_000_000;

fn rules() -> Rules {
    Rules::permissive(Timestamp(NOW))
}

fn records_at(timestamps: &[i64]) -> Vec<Owned> {
    let record = |(offset, &timestamp)| Owned {
        offset,
        timestamp,
        key: None,
        value: Some(vec![7; 20]),
        headers: vec![],
    };
    (0..).zip(timestamps).map(record).collect()
}

fn admitted(mut bytes: BytesMut, rules: &Rules) -> BytesMut {
    admit(&mut bytes, rules, &mut Scratch::new()).unwrap();
    assert!(Batch::parse(&bytes).unwrap().crc_matches());
    bytes
}

fn rejected(bytes: &[u8], rules: &Rules) -> Rejection {
    let mut records = BytesMut::from(bytes);
    let rejection = admit(&mut records, rules, &mut Scratch::new()).unwrap_err();
    assert!(records == bytes);
    rejection
}

fn indexes(rejection: &Rejection) -> Vec<i32> {
    rejection.record_errors.iter().map(|error| error.index).collect()
}

/// A batch with the header of `like`, these records, and a right length and CRC.
fn with_payload(like: &[u8], plain: &[u8], codec: Codec) -> BytesMut {
    let mut bytes =
        Scratch::new().compressor.compress_after(&like[..HEADER_LEN], plain, codec, None).unwrap();
    batch::seal(&mut bytes, codec);
    bytes
}

#[test]
fn a_good_batch_is_stored_as_it_came() {
    let mut rng = Rng::with_seed(1);
    for codec in Codec::ALL.repeat(20) {
        let bytes = build(&random_records(&mut rng), codec);
        let rules =
            Rules { codec: rng.bool().then_some(codec), level: Some(1), max_bytes: bytes.len(), ..rules() };
        assert_eq!(admitted(bytes.clone(), &rules), bytes);
    }
}

#[test]
fn faulty_framing_gets_kafkas_error() {
    let good = build(&records_at(&[NOW; 3]), Codec::None);
    let patched = |at: usize, with: &[u8]| [&good[..at], with, &good[at + with.len()..]].concat();
    for (fault, bytes, code) in [
        ("empty", vec![], InvalidRecord),
        ("cut off", good[..good.len() - 1].to_vec(), InvalidRecord),
        ("two batches", good.repeat(2), InvalidRecord),
        ("a spare byte", [&good[..], &[0]].concat(), InvalidRecord),
        ("base offset", patched(7, &[1]), InvalidRecord),
        ("negative length", patched(8, &[0xff]), CorruptMessage),
        ("length below a header", patched(11, &[48]), CorruptMessage),
        ("old magic", patched(16, &[1]), InvalidRecord),
        ("unknown magic", patched(16, &[3]), CorruptMessage),
        ("unknown codec", patched(22, &[5]), UnsupportedCompressionType),
        ("a flipped bit", patched(75, &[6]), CorruptMessage),
    ] {
        assert_eq!(rejected(&bytes, &rules()).code, code, "{fault}");
    }
}

#[test]
fn a_header_that_misdescribes_the_batch_is_refused() {
    let good = build(&records_at(&[NOW; 3]), Codec::None);
    for (fault, patches) in [
        ("no records", &[(60, 0), (23, 0xff), (24, 0xff), (25, 0xff), (26, 0xff)][..]),
        ("count against last delta", &[(26, 5)]),
        ("more counted than held", &[(60, 4), (26, 3)]),
        ("fewer counted than held", &[(60, 2), (26, 1)]),
        ("control", &[(22, 0x20)]),
        ("transactional with no producer", &[(22, 0x10)]),
        ("producer with no sequence", &[(43, 0)]),
    ] {
        for codec in Codec::ALL {
            let mut header = good.clone();
            patches.iter().for_each(|&(at, byte)| header[at] = byte);
            let bytes = with_payload(&header, &good[HEADER_LEN..], codec);
            assert_eq!(rejected(&bytes, &rules()).code, InvalidRecord, "{fault} in {codec}");
        }
    }
}

#[test]
fn malformed_records_are_found_inside_every_codec() {
    let header = build(&records_at(&[NOW]), Codec::None);
    for codec in Codec::ALL {
        admitted(with_payload(&header, &[16, 0, 0, 0, 1, 1, 2, 0, 1], codec), &rules());
        for (fault, record) in [
            ("null record", &[1][..]),
            ("length too long", &[14, 0, 0, 0, 1, 1, 0]),
            ("length too short", &[10, 0, 0, 0, 1, 1, 0]),
            ("spare byte inside", &[14, 0, 0, 0, 1, 1, 0, 0]),
            ("offset delta", &[12, 0, 0, 2, 1, 1, 0]),
            ("key length of -2", &[12, 0, 0, 0, 3, 1, 0]),
            ("value past the end", &[12, 0, 0, 0, 1, 4, 0]),
            ("negative header count", &[12, 0, 0, 0, 1, 1, 1]),
            ("missing header", &[12, 0, 0, 0, 1, 1, 2]),
            ("null header key", &[16, 0, 0, 0, 1, 1, 2, 1, 1]),
        ] {
            let bytes = with_payload(&header, record, codec);
            assert_eq!(rejected(&bytes, &rules()).code, InvalidRecord, "{fault} in {codec}");
        }
    }
}

#[test]
fn zstd_needs_a_recent_request() {
    let bytes = build(&records_at(&[NOW]), Codec::Zstd);
    assert_eq!(rejected(&bytes, &Rules { allow_zstd: false, ..rules() }).code, UnsupportedCompressionType);
}

#[test]
fn the_size_limit_holds_before_and_after_recompression() {
    let bytes = build(&records_at(&[NOW; 100]), Codec::Gzip);
    assert_eq!(rejected(&bytes, &Rules { max_bytes: bytes.len() - 1, ..rules() }).code, MessageTooLarge);
    let expanding = Rules { max_bytes: bytes.len(), codec: Some(Codec::None), ..rules() };
    assert_eq!(rejected(&bytes, &expanding).code, MessageTooLarge);
}

#[test]
fn the_record_size_limit_holds_only_inside_compressed_batches() {
    let limited = |max_record_bytes| Rules { max_record_bytes, ..rules() };
    let records = records_at(&[NOW; 2]);
    admitted(build(&records, Codec::Lz4), &limited(26));
    assert_eq!(rejected(&build(&records, Codec::Lz4), &limited(25)).code, InvalidRecord);
    admitted(build(&records, Codec::None), &limited(25));
}

#[test]
fn a_compacted_topic_names_a_bounded_list_of_keyless_records() {
    let mut records = records_at(&[NOW; 200]);
    records[0].key = Some(vec![]);
    let rejection = rejected(&build(&records, Codec::Lz4), &Rules { require_keys: true, ..rules() });
    assert_eq!(rejection.code, InvalidRecord);
    assert_eq!(indexes(&rejection), (1..=MAX_RECORD_ERRORS as i32).collect::<Vec<_>>());
    assert!(rejection.message.starts_with("199 "));
}

#[test]
fn timestamp_limits_are_inclusive_and_spare_records_with_none() {
    let rules = Rules { timestamp_before_max_ms: 10, timestamp_after_max_ms: 20, ..rules() };
    let bytes = build(&records_at(&[NOW - 10, NOW - 11, -1, NOW + 20, NOW + 21, i64::MIN]), Codec::None);
    let rejection = rejected(&bytes, &rules);
    assert_eq!((rejection.code, indexes(&rejection)), (InvalidTimestamp, vec![1, 4, 5]));
    admitted(bytes, &Rules { log_append_time: true, ..rules });
}

#[test]
fn a_wrong_largest_timestamp_or_type_is_put_right() {
    for codec in Codec::ALL {
        let good = build(&records_at(&[5, 9, 7]), codec);
        for (claimed, marked) in [(-1, false), (7, false), (100, false), (9, true)] {
            let mut bytes = good.clone();
            batch::set_max_timestamp(&mut bytes, Timestamp(claimed), marked);
            batch::seal(&mut bytes, codec);
            assert_eq!(admitted(bytes, &rules()), good);
        }
    }
}

#[test]
fn log_append_time_overrides_the_producers_and_is_the_brokers_to_set() {
    let rules = Rules { log_append_time: true, ..rules() };
    let stored = admitted(build(&records_at(&[5, NOW + 9]), Codec::Snappy), &rules);
    assert_eq!(read(&stored).unwrap(), records_at(&[NOW, NOW]));
    assert_eq!(rejected(&stored, &rules).code, InvalidTimestamp);
}

#[test]
fn recompression_keeps_the_records_and_the_producer() {
    let records = random_records(&mut Rng::with_seed(2));
    let sent = |codec| {
        let mut bytes = build(&records, codec);
        batch::set_producer(&mut bytes, ProducerId(3), 2, 1);
        bytes
    };
    for source in Codec::ALL {
        for target in Codec::ALL {
            assert_eq!(admitted(sent(source), &Rules { codec: Some(target), ..rules() }), sent(target));
        }
    }
}

#[test]
fn recompression_uses_the_topics_level() {
    let bytes = build(&records_at(&(0..2000).collect::<Vec<_>>()), Codec::None);
    for (codec, low, high) in [(Codec::Gzip, 1, 9), (Codec::Zstd, -50, 12)] {
        let size = |level| admitted(bytes.clone(), &Rules { codec: Some(codec), level, ..rules() }).len();
        assert!(size(Some(high)) < size(Some(low)), "{codec}");
    }
}

#[test]
fn a_batch_over_the_budget_is_put_off_untouched() {
    let rules = Rules { log_append_time: true, ..rules() };
    for codec in Codec::ALL {
        let sent = build(&records_at(&[NOW; 1000]), codec);
        let mut bytes = sent.clone();
        assert_eq!(try_admit(&mut bytes, &rules, 4000, &mut Scratch::new()), None, "{codec}");
        assert_eq!(bytes, sent);
        assert_eq!(try_admit(&mut bytes, &rules, 200_000, &mut Scratch::new()), Some(Ok(())));
        assert_eq!(bytes, admitted(sent, &rules));
    }
}

#[test]
fn a_decompression_bomb_is_refused() {
    let mut bomb = build(&records_at(&[NOW]), Codec::None);
    bomb.truncate(HEADER_LEN);
    bomb.extend_from_slice(&zstd::bulk::compress(&vec![0; 1 << 20], 1).unwrap().repeat(10_000));
    batch::seal(&mut bomb, Codec::Zstd);
    assert_eq!(try_admit(&mut bomb, &rules(), 1 << 20, &mut Scratch::new()), None);
    assert_eq!(rejected(&bomb, &rules()).code, MessageTooLarge);
}

#[test]
fn whatever_damaged_batch_is_admitted_can_be_read() {
    let mut rng = Rng::with_seed(3);
    let mut scratch = Scratch::new();
    let (mut passed, mut refused) = (0, 0);
    for codec in Codec::ALL.repeat(10) {
        let good = build(&random_records(&mut rng), codec);
        for _ in 0..100 {
            let mut bytes = good.clone();
            mutate(&mut rng, &mut bytes);
            if bytes.len() >= HEADER_LEN && rng.u8(..8) > 0 {
                batch::seal(&mut bytes, codec);
            }
            let readable = Batch::parse(&bytes).is_some() && read(&bytes).is_ok();
            if admit(&mut bytes, &rules(), &mut scratch).is_err() {
                refused += 1;
                continue;
            }
            passed += 1;
            assert!(readable);
            let (header, records) = (Header::parse(&bytes).unwrap(), read(&bytes).unwrap());
            assert!(records.iter().map(|record| record.offset).eq(0..header.next_offset().0));
            assert_eq!(
                records.iter().map(|record| record.timestamp).fold(-1, i64::max),
                header.max_timestamp().0
            );
        }
    }
    assert!(passed > 500 && refused > 500, "{passed} passed, {refused} refused");
}
