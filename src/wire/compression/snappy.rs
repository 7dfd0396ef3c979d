//! Snappy: one raw block, as librdkafka sends, or the Java client's xerial framing of several.

use std::io;

use super::{Stop, ensure, take};

/// The magic, then the format's version and the oldest version that reads it.
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_MAGIC_LEN: usize = 8;
const XERIAL_BLOCK_BYTES: usize = 32 << 10;
/// The densest element of the format turns 3 bytes into 64.
const MAX_RATIO: usize = 22;

pub fn decompress(mut input: &[u8], output: &mut [u8]) -> Result<usize, Stop> {
    if !input.starts_with(&XERIAL_HEADER[..XERIAL_MAGIC_LEN]) {
        return decompress_block(input, output);
    }
    take::<{ XERIAL_HEADER.len() }>(&mut input)?;
    let mut len = 0;
    while !input.is_empty() {
        let size = u32::from_be_bytes(take(&mut input)?) as usize;
        let block = input.split_off(..size).ok_or(Stop::Corrupt)?;
        len += decompress_block(block, &mut output[len..])?;
    }
    Ok(len)
}

fn decompress_block(block: &[u8], output: &mut [u8]) -> Result<usize, Stop> {
    let claimed = snap::raw::decompress_len(block).map_err(|_| Stop::Corrupt)?;
    ensure(claimed / MAX_RATIO <= block.len())?;
    let output = output.get_mut(..claimed).ok_or(Stop::OutputFull)?;
    snap::raw::Decoder::new().decompress(block, output).map_err(|_| Stop::Corrupt)
}

pub fn compress(plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let mut encoder = snap::raw::Encoder::new();
    let mut block = vec![0; snap::raw::max_compress_len(plain.len().min(XERIAL_BLOCK_BYTES))];
    out.extend_from_slice(XERIAL_HEADER);
    for chunk in plain.chunks(XERIAL_BLOCK_BYTES) {
        let size = encoder.compress(chunk, &mut block)?;
        out.extend_from_slice(&(size as u32).to_be_bytes());
        out.extend_from_slice(&block[..size]);
    }
    Ok(())
}
