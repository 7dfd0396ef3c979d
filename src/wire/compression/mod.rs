//! The codecs of record batches, in the framings that Kafka's clients use.
//!
//! Every decoder writes into a slice that it is given. The slice grows only after real output has filled it, and
//! never past a limit, so a size that the data merely claims allocates nothing.

mod gzip;
mod lz4;
mod snappy;
#[cfg(test)]
mod tests;
mod zstd;

use std::str::FromStr;
use std::{fmt, io};

use bytes::{Bytes, BytesMut};

use super::BatchError;

/// The most that one batch's records may take uncompressed. It exceeds the largest default request, 100 MiB.
pub const MAX_DECOMPRESSED_BYTES: usize = 128 << 20;

const FIRST_BUFFER_BYTES: usize = 64 << 10;
/// A buffer or context that has grown past this is freed after use.
const KEPT_BYTES: usize = 4 << 20;

/// The discriminants are the ids in a batch's attributes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Codec {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Codec {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    #[inline]
    pub fn from_id(id: u8) -> Option<Self> {
        Self::ALL.get(usize::from(id)).copied()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Codec {
    type Err = String;

    /// Producers say `none` where a topic's `compression.type` says `uncompressed`. Both are understood.
    fn from_str(text: &str) -> Result<Self, String> {
        let name = if text == "uncompressed" { "none" } else { text };
        let codec = Self::ALL.into_iter().find(|codec| codec.name() == name);
        codec.ok_or_else(|| format!("{text:?} is not a codec: use none, gzip, snappy, lz4 or zstd"))
    }
}

/// The buffer and codec contexts that one thread reuses from batch to batch. It holds nothing until first used.
#[derive(Default)]
pub struct Scratch {
    pub(super) decompressor: Decompressor,
    pub(super) compressor: Compressor,
}

impl Scratch {
    pub fn new() -> Self {
        Self::default()
    }

    /// Frees the memory that a huge batch took. Admission does so itself, and reading does at the next batch.
    #[inline]
    pub fn trim(&mut self) {
        if self.decompressor.buffer.len() > KEPT_BYTES {
            self.decompressor.buffer = Vec::new();
        }
    }

    pub(super) fn decompress<'a>(
        &'a mut self,
        codec: Codec,
        input: &'a [u8],
        limit: usize,
    ) -> Result<&'a [u8], BatchError> {
        self.trim();
        self.decompressor.decompress(codec, input, limit)
    }
}

impl fmt::Debug for Scratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scratch").field("buffer", &self.decompressor.buffer.len()).finish_non_exhaustive()
    }
}

/// Why a decoder stopped short.
#[derive(Debug)]
enum Stop {
    OutputFull,
    Corrupt,
}

#[derive(Default)]
pub(super) struct Decompressor {
    /// Kept at its full length, so that it is zeroed only once.
    buffer: Vec<u8>,
    zstd: zstd::Decoder,
}

impl Decompressor {
    /// The plain form of `input`, if that takes at most `limit` bytes.
    #[inline]
    pub fn decompress<'a>(
        &'a mut self,
        codec: Codec,
        input: &'a [u8],
        limit: usize,
    ) -> Result<&'a [u8], BatchError> {
        loop {
            let room = self.buffer.len().min(limit);
            let output = &mut self.buffer[..room];
            let outcome = match codec {
                Codec::None if input.len() > limit => return Err(BatchError::TooLarge(limit)),
                Codec::None => return Ok(input),
                Codec::Gzip => gzip::decompress(input, output),
                Codec::Snappy => snappy::decompress(input, output),
                Codec::Lz4 => lz4::decompress(input, output),
                Codec::Zstd => self.zstd.decompress(input, output),
            };
            match outcome {
                Ok(len) => return Ok(&self.buffer[..len]),
                Err(Stop::Corrupt) => return Err(BatchError::Undecodable(codec)),
                Err(Stop::OutputFull) if room == limit => return Err(BatchError::TooLarge(limit)),
                // The decoder starts again. Growing fourfold keeps the wasted work near the final pass's.
                Err(Stop::OutputFull) => self.buffer = vec![0; (room * 4).max(FIRST_BUFFER_BYTES).min(limit)],
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Compressor {
    zstd: zstd::Encoder,
}

impl Compressor {
    /// `prefix`, then `plain` compressed. Only gzip and zstd have levels; one out of range is clamped.
    pub fn compress_after(
        &mut self,
        prefix: &[u8],
        plain: &[u8],
        codec: Codec,
        level: Option<i32>,
    ) -> Result<BytesMut, BatchError> {
        let mut out = prefix.to_vec();
        let written = match codec {
            Codec::None => io::Write::write_all(&mut out, plain),
            Codec::Gzip => gzip::compress(plain, level, &mut out),
            Codec::Snappy => snappy::compress(plain, &mut out),
            Codec::Lz4 => lz4::compress(plain, &mut out),
            Codec::Zstd => self.zstd.compress(plain, level, &mut out),
        };
        written.map_err(|_| BatchError::Unencodable(codec))?;
        // Encoders reserve for the worst case, and the batch may stay in memory for long.
        Ok(Bytes::from(out.into_boxed_slice()).into())
    }
}

/// Takes a fixed-size field off the front of a frame.
fn take<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], Stop> {
    let (field, rest) = input.split_first_chunk().ok_or(Stop::Corrupt)?;
    *input = rest;
    Ok(*field)
}

fn ensure(valid: bool) -> Result<(), Stop> {
    if valid { Ok(()) } else { Err(Stop::Corrupt) }
}
