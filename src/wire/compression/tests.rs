use std::io::{Read, Write};

use ::zstd::stream::{Encoder as ZstdEncoder, decode_all};
use fastrand::Rng;
use lz4_flex::frame::{BlockMode, BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

use super::*;

/// Runs of text that compress, between runs of noise that do not.
fn sample(len: usize) -> Vec<u8> {
    let mut rng = Rng::with_seed(len as u64);
    (0..len).map(|at| if at / 70_000 % 2 == 0 { b"penstock"[at % 8] } else { rng.u8(..) }).collect()
}

fn compress(codec: Codec, plain: &[u8]) -> BytesMut {
    Compressor::default().compress_after(&[], plain, codec, None).unwrap()
}

fn decompress(codec: Codec, input: &[u8], limit: usize) -> Result<Vec<u8>, BatchError> {
    Scratch::new().decompress(codec, input, limit).map(Vec::from)
}

fn lz4_frame(frame: FrameInfo, plain: &[u8]) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn zstd_stream(window_log: u32, plain: &[u8]) -> Vec<u8> {
    let mut encoder = ZstdEncoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(window_log).unwrap();
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn the_limit_is_exact_for_every_codec() {
    for codec in Codec::ALL {
        for len in [1, 1000, FIRST_BUFFER_BYTES, 220_000] {
            let plain = sample(len);
            let packed = compress(codec, &plain);
            assert!(decompress(codec, &packed, len).unwrap() == plain, "{codec} {len}");
            assert_eq!(decompress(codec, &packed, len - 1), Err(BatchError::TooLarge(len - 1)), "{codec}");
        }
    }
}

#[test]
fn stream_decoders_read_what_is_written() {
    let plain = sample(150_000);
    let mut unpacked = Vec::new();
    FrameDecoder::new(&compress(Codec::Lz4, &plain)[..]).read_to_end(&mut unpacked).unwrap();
    assert!(unpacked == plain);
    assert!(decode_all(&compress(Codec::Zstd, &plain)[..]).unwrap() == plain);
}

#[test]
fn cut_off_or_padded_data_is_refused() {
    for codec in [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd] {
        let packed = compress(codec, &sample(500));
        for damaged in [&packed[..packed.len() - 1], &[&packed[..], &[0]].concat()] {
            assert_eq!(decompress(codec, damaged, 1000), Err(BatchError::Undecodable(codec)));
        }
    }
}

#[test]
fn raw_snappy_is_read_and_its_claimed_size_is_not_trusted() {
    let plain = vec![0; 300_000];
    let raw = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
    assert!(decompress(Codec::Snappy, &raw, plain.len()).unwrap() == plain);

    let mut scratch = Scratch::new();
    let claims_32_mib = [0x80, 0x80, 0x80, 0x10, 0, 0];
    let outcome = scratch.decompress(Codec::Snappy, &claims_32_mib, MAX_DECOMPRESSED_BYTES);
    assert_eq!(outcome, Err(BatchError::Undecodable(Codec::Snappy)));
    assert!(scratch.decompressor.buffer.is_empty());
}

#[test]
fn every_option_of_an_lz4_frame_is_read_and_its_checksums_are_checked() {
    let plain = sample(150_000);
    for options in 0..16 {
        let frame = FrameInfo::new()
            .block_checksums(options & 1 != 0)
            .content_checksum(options & 2 != 0)
            .content_size((options & 4 != 0).then_some(plain.len() as u64))
            .block_size(if options & 8 != 0 { BlockSize::Max4MB } else { BlockSize::Max64KB });
        let mut packed = lz4_frame(frame, &plain);
        assert!(decompress(Codec::Lz4, &packed, 1 << 20).unwrap() == plain);
        let in_the_noise = packed.len() / 2;
        packed[in_the_noise] ^= 1;
        assert_eq!(decompress(Codec::Lz4, &packed, 1 << 20).is_err(), options & 3 != 0);
    }
}

#[test]
fn frames_that_consumers_cannot_read_are_refused() {
    let plain = sample(1000);
    let linked = lz4_frame(FrameInfo::new().block_mode(BlockMode::Linked), &plain);
    assert_eq!(decompress(Codec::Lz4, &linked, 1000), Err(BatchError::Undecodable(Codec::Lz4)));

    let mut wide = zstd_stream(20, &plain);
    for (window_log, readable) in [(27, true), (28, false)] {
        wide[5] = (window_log - 10) << 3;
        assert_eq!(decode_all(&wide[..]).is_ok(), readable);
        assert_eq!(decompress(Codec::Zstd, &wide, 1000).is_ok(), readable);
    }
}

#[test]
fn zstd_frames_need_no_content_size_and_may_follow_each_other() {
    let plain = sample(100_000);
    let frame = zstd_stream(20, &plain);
    assert!(matches!(::zstd::zstd_safe::get_frame_content_size(&frame), Ok(None)));
    assert!(decompress(Codec::Zstd, &frame.repeat(2), 1 << 20).unwrap() == plain.repeat(2));
}

#[test]
fn the_memory_of_a_huge_batch_is_given_back() {
    let mut scratch = Scratch::new();
    for len in [KEPT_BYTES + 1, 10] {
        let packed = compress(Codec::Zstd, &vec![0; len]);
        assert_eq!(scratch.decompress(Codec::Zstd, &packed, MAX_DECOMPRESSED_BYTES).unwrap().len(), len);
    }
    assert_eq!(scratch.decompressor.buffer.capacity(), FIRST_BUFFER_BYTES);
}

#[test]
fn codecs_go_by_kafkas_names() {
    assert_eq!(
        ["none", "gzip", "snappy", "lz4", "zstd"].map(|name| name.parse::<Codec>().unwrap()),
        Codec::ALL
    );
    assert_eq!("uncompressed".parse(), Ok(Codec::None));
    assert!("brotli".parse::<Codec>().is_err());
}
