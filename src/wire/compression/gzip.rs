//! gzip: one member, or several in a row.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

use super::Stop;

pub fn decompress(input: &[u8], output: &mut [u8]) -> Result<usize, Stop> {
    let mut decoder = MultiGzDecoder::new(input);
    let mut len = 0;
    // When the output is full, one more byte tells an exact fit from an overflow.
    let mut probe = [0];
    loop {
        let full = len == output.len();
        match decoder.read(if full { &mut probe } else { &mut output[len..] }) {
            Ok(0) => return Ok(len),
            Ok(_) if full => return Err(Stop::OutputFull),
            Ok(read) => len += read,
            Err(_) => return Err(Stop::Corrupt),
        }
    }
}

pub fn compress(plain: &[u8], level: Option<i32>, out: &mut Vec<u8>) -> io::Result<()> {
    // Kafka's setting uses -1 for the default.
    let level = level.and_then(|level| u32::try_from(level).ok());
    let level = level.map_or_else(Compression::default, |level| Compression::new(level.min(9)));
    let mut encoder = GzEncoder::new(out, level);
    encoder.write_all(plain)?;
    encoder.try_finish()
}
