//! Numbers, sizes and times as people read them.

use std::fmt::Display;
use std::time::Duration;

use bytesize::ByteSize;

use crate::types::Timestamp;

/// "1,234,567".
pub fn count(number: impl Display) -> String {
    let digits = number.to_string();
    let mut text = String::new();
    for (at, digit) in digits.char_indices() {
        if (digits.len() - at).is_multiple_of(3) && text.ends_with(|last: char| last.is_ascii_digit()) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// "1.2M".
pub fn rough(number: f64) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (scale, unit) = units.into_iter().find(|&(scale, _)| number >= scale).unwrap_or((1.0, ""));
    let digits = usize::from(number / scale < 100.0);
    format!("{}{unit}", format!("{:.digits$}", number / scale).trim_end_matches(".0"))
}

pub fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

/// Its two largest units: "3h 20m".
pub fn span(span: Duration) -> String {
    let seconds = span.as_secs();
    let (large, large_unit, small, small_unit) = match seconds {
        0 => return format!("{}ms", span.as_millis()),
        1..60 => (seconds, "s", 0, ""),
        60..3600 => (seconds / 60, "m", seconds % 60, "s"),
        3600..86_400 => (seconds / 3600, "h", seconds / 60 % 60, "m"),
        _ => (seconds / 86_400, "d", seconds / 3600 % 24, "h"),
    };
    let large = format!("{}{large_unit}", count(large));
    if small == 0 { large } else { format!("{large} {small}{small_unit}") }
}

/// In UTC. A record's timestamp may be any number, and one that is no date is shown as it is.
pub fn time(at: Timestamp, format: &str) -> String {
    let date = jiff::Timestamp::from_millisecond(at.0).ok().filter(|_| at.0 >= 0);
    date.map_or_else(|| at.to_string(), |date| date.strftime(format).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_as_people_write_them() {
        assert_eq!([0, 999, 1000, -123_456].map(count), ["0", "999", "1,000", "-123,456"]);
        assert_eq!([0.0, 0.5, 100.0, 1250.1, 2e6].map(rough), ["0", "0.5", "100", "1.3k", "2M"]);
        assert_eq!([0, 59, 3660, 604_800].map(Duration::from_secs).map(span), ["0ms", "59s", "1h 1m", "7d"]);
        assert_eq!(
            [-1, 1500, i64::MAX].map(|at| time(Timestamp(at), "%T%.3f")),
            ["-1", "00:00:01.500", "9223372036854775807"]
        );
    }
}
