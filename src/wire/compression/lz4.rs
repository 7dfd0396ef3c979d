//! One LZ4 frame of independent blocks: the Java client reads no other kind.
//!
//! The frame is walked here because the library's reader allocates for each frame and copies each block twice.

use std::io::{self, Write};

use lz4_flex::block::{DecompressError, decompress_into};
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
use twox_hash::XxHash32;

use super::{Stop, ensure, take};

const MAGIC: u32 = 0x184d_2204;
/// Version 1 with independent blocks. Only the three flags below may be set beside these.
const REQUIRED_FLAGS: u8 = 0x60;
const BLOCK_CHECKSUMS: u8 = 0x10;
const CONTENT_SIZE: u8 = 0x08;
const CONTENT_CHECKSUM: u8 = 0x04;
/// Marks, in a block's size, that the block is not compressed.
const STORED: u32 = 1 << 31;

struct Descriptor {
    flags: u8,
    max_block: usize,
    content_size: Option<u64>,
}

pub fn decompress(mut input: &[u8], output: &mut [u8]) -> Result<usize, Stop> {
    let frame = take_descriptor(&mut input)?;
    let mut len = 0;
    loop {
        let size = u32::from_le_bytes(take(&mut input)?);
        if size == 0 {
            break;
        }
        let block = input.split_off(..(size & !STORED) as usize).ok_or(Stop::Corrupt)?;
        ensure((1..=frame.max_block).contains(&block.len()))?;
        if frame.flags & BLOCK_CHECKSUMS != 0 {
            take_checksum(&mut input, block)?;
        }
        let block_len = decompress_block(block, size & STORED != 0, &mut output[len..])?;
        ensure(block_len <= frame.max_block)?;
        len += block_len;
    }
    if frame.flags & CONTENT_CHECKSUM != 0 {
        take_checksum(&mut input, &output[..len])?;
    }
    ensure(input.is_empty() && frame.content_size.is_none_or(|size| size == len as u64))?;
    Ok(len)
}

fn take_descriptor(input: &mut &[u8]) -> Result<Descriptor, Stop> {
    ensure(u32::from_le_bytes(take(input)?) == MAGIC)?;
    let start = *input;
    let [flags, block_code] = take(input)?;
    ensure(flags & !(BLOCK_CHECKSUMS | CONTENT_SIZE | CONTENT_CHECKSUM) == REQUIRED_FLAGS)?;
    ensure(matches!(block_code, 0x40 | 0x50 | 0x60 | 0x70))?;
    let content_size = if flags & CONTENT_SIZE != 0 { Some(u64::from_le_bytes(take(input)?)) } else { None };
    let hash = XxHash32::oneshot(0, &start[..start.len() - input.len()]);
    ensure(take(input)? == [(hash >> 8) as u8])?;
    Ok(Descriptor { flags, max_block: 1 << (8 + 2 * (block_code >> 4)), content_size })
}

fn take_checksum(input: &mut &[u8], covered: &[u8]) -> Result<(), Stop> {
    ensure(u32::from_le_bytes(take(input)?) == XxHash32::oneshot(0, covered))
}

fn decompress_block(block: &[u8], stored: bool, output: &mut [u8]) -> Result<usize, Stop> {
    if stored {
        output.get_mut(..block.len()).ok_or(Stop::OutputFull)?.copy_from_slice(block);
        return Ok(block.len());
    }
    decompress_into(block, output).map_err(|error| match error {
        DecompressError::OutputTooSmall { .. } => Stop::OutputFull,
        _ => Stop::Corrupt,
    })
}

pub fn compress(plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let frame = FrameInfo::new().block_size(BlockSize::Max64KB).block_mode(BlockMode::Independent);
    let mut encoder = FrameEncoder::with_frame_info(frame, out);
    encoder.write_all(plain)?;
    Ok(encoder.try_finish()?)
}
