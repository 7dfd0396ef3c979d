//! Record values that compress as real ones do: JSON log lines with random fields.

use fastrand::Rng;

const LEVELS: [&str; 6] = ["INFO", "INFO", "INFO", "DEBUG", "WARN", "ERROR"];
const WORDS: [&str; 24] = [
    "request",
    "order",
    "payment",
    "user",
    "session",
    "cart",
    "invoice",
    "cache",
    "query",
    "upstream",
    "accepted",
    "completed",
    "failed",
    "retried",
    "expired",
    "created",
    "for",
    "after",
    "from",
    "with",
    "in",
    "slow",
    "token",
    "shipment",
];
const END: &str = "\"}";

/// A line of exactly `size` bytes. Below 80 bytes the fields may not fit, and it is cut off.
pub fn log_line(rng: &mut Rng, size: usize) -> Vec<u8> {
    let mut line = format!(
        r#"{{"ts":{},"level":"{}","user":{},"trace":"{:08x}","msg":""#,
        rng.u64(1_700_000_000_000..1_700_000_100_000),
        LEVELS[rng.usize(..LEVELS.len())],
        rng.u32(..1_000_000),
        rng.u32(..),
    );
    while line.len() < size {
        line += WORDS[rng.usize(..WORDS.len())];
        if rng.u8(..4) == 0 {
            line += &format!("={}", rng.u16(..));
        }
        line.push(' ');
    }
    line.truncate(size.saturating_sub(END.len()));
    line += END;
    line.truncate(size);
    line.into_bytes()
}
