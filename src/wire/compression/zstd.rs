//! Zstandard frames, with or without a content size.
//!
//! A frame is decoded in one call, with the output as its window, so the window that it asks for allocates nothing.

use std::io::{self, Cursor};

use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;
use zstd::zstd_safe::{self, CCtx, DCtx};

use super::{KEPT_BYTES, Stop, ensure};

const SINGLE_SEGMENT: u8 = 0x20;
/// The descriptor of a 128 MiB window. Consumers decode as a stream, and by default refuse a larger one.
const MAX_WINDOW_DESCRIPTOR: u8 = (27 - 10) << 3;

#[derive(Default)]
pub struct Decoder(Option<DCtx<'static>>);

impl Decoder {
    pub fn decompress(&mut self, mut input: &[u8], output: &mut [u8]) -> Result<usize, Stop> {
        let context = self.0.get_or_insert_with(DCtx::create);
        let mut len = 0;
        while !input.is_empty() {
            let size = zstd_safe::find_frame_compressed_size(input).map_err(|_| Stop::Corrupt)?;
            let frame = input.split_off(..size).ok_or(Stop::Corrupt)?;
            if let [0x28, 0xb5, 0x2f, 0xfd, flags, window, ..] = *frame {
                ensure(flags & SINGLE_SEGMENT != 0 || window <= MAX_WINDOW_DESCRIPTOR)?;
            }
            len += context.decompress(&mut output[len..], frame).map_err(|code| {
                let full = zstd_safe::is_error_kind(code, ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall);
                if full { Stop::OutputFull } else { Stop::Corrupt }
            })?;
        }
        Ok(len)
    }
}

#[derive(Default)]
pub struct Encoder(Option<CCtx<'static>>);

impl Encoder {
    pub fn compress(&mut self, plain: &[u8], level: Option<i32>, out: &mut Vec<u8>) -> io::Result<()> {
        let mut context = self.0.take().unwrap_or_else(CCtx::create);
        out.reserve(zstd_safe::compress_bound(plain.len()));
        let end = out.len() as u64;
        let mut out = Cursor::new(out);
        out.set_position(end);
        context
            .compress(&mut out, plain, level.unwrap_or(zstd::DEFAULT_COMPRESSION_LEVEL))
            .map_err(|code| io::Error::other(zstd_safe::get_error_name(code)))?;
        self.0 = (context.sizeof() <= KEPT_BYTES).then_some(context);
        Ok(())
    }
}
