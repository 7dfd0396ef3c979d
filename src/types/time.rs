//! Times as people type and read them.

use std::time::Duration;

use jiff::civil::{Date, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "expected a time such as 2026-01-31T09:00:00Z, 2026-01-31 09:00+01:00, 2026-01-31, 09:00 (if past), \
     today, yesterday, now or 15m ago, or @MILLISECONDS since 1970"
)]
pub struct InvalidTime;

/// Milliseconds since 1970, and 0 for any earlier time. A time that names no zone is in that of `now`.
pub fn parse_time(text: &str, now: &ZonedDateTime) -> Result<i64, InvalidTime> {
    let text = text.trim();
    let millis = by_millis(text).or_else(|| age(text, now)).or_else(|| {
        let time = by_day(text, now).or_else(|| by_date(text, now.time_zone()))?;
        Some(time.as_millisecond())
    });
    millis.map(|millis| millis.max(0)).ok_or(InvalidTime)
}

/// A form that [`parse_time`] reads back.
pub fn format_time(milliseconds: i64, zone: &TimeZone) -> String {
    match Timestamp::from_millisecond(milliseconds) {
        Ok(time) => format!("{:.3}", time.display_with_offset(zone.to_offset(time))),
        Err(_) => format!("@{milliseconds}"),
    }
}

/// Such as `30s` or `1h 30m`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    // humantime panics on a sum near 2^64 seconds, which so few digits cannot reach.
    let is_short = text.bytes().filter(u8::is_ascii_digit).count() <= 11;
    is_short.then(|| humantime::parse_duration(text).ok())?
}

fn by_millis(text: &str) -> Option<i64> {
    text.strip_prefix('@')?.parse::<u64>().ok()?.try_into().ok()
}

fn age(text: &str, now: &ZonedDateTime) -> Option<i64> {
    let span = text.strip_suffix("ago").or(text.strip_prefix('-')).unwrap_or(text).trim();
    let span = parse_duration(span).filter(|_| span != "0")?;
    Some((super::Timestamp(now.timestamp().as_millisecond()) - span).0)
}

/// `now`, `today`, `yesterday 09:00`, or just `09:00`. One that is still to come is more likely meant in another zone,
/// and would name the end of every log.
fn by_day(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let (day, clock) = text.split_once(' ').unwrap_or((text, "00:00"));
    let (date, clock): (Date, _) = match day.to_ascii_lowercase().as_str() {
        "now" if day == text => return Some(now.timestamp()),
        "today" => (now.date(), clock),
        "yesterday" => (now.date().yesterday().ok()?, clock),
        _ if (1..=2).contains(&text.find(':')?) => (now.date(), text),
        _ => return None,
    };
    let padding = if clock.find(':') == Some(1) { "0" } else { "" };
    by_date(&format!("{date}T{padding}{clock}"), now.time_zone()).filter(|&time| time <= now.timestamp())
}

/// A local time that a change of the clocks skips or repeats is refused.
fn by_date(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    let text = text.replace(" UTC", "Z").replace(" +", "+").replace(" -", "-");
    let pieces = Pieces::parse(&text).ok()?;
    let time = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
    if let Some(offset) = pieces.to_numeric_offset() {
        return offset.to_timestamp(time).ok();
    }
    let named = pieces.to_time_zone().ok()?;
    named.as_ref().unwrap_or(zone).to_ambiguous_timestamp(time).unambiguous().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn now() -> ZonedDateTime {
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        "2026-01-31T12:00:00Z".parse::<Timestamp>().unwrap().to_zoned_datetime(berlin)
    }

    #[test]
    fn times_are_read_as_people_type_them() {
        let cases: [(&str, &[&str]); 6] = [
            ("2026-01-31T12:00:00Z", &["now", " Now ", "0s", "@1769860800000"]),
            (
                "2026-01-31T10:30:00Z",
                &["90m", "1h 30m ago", "-90min", "90 minutes ago", "11:30", "10:30 UTC"],
            ),
            (
                "2026-01-31T08:00:00Z",
                &[
                    "2026-01-31T08:00:00Z",
                    "2026-01-31 08:00:00 UTC",
                    "2026-01-31T10:00:00+02:00",
                    "2026-01-31 03:00:00 -0500",
                    "2026-01-31 09:00",
                    "2026-01-31T09:00",
                    "9:00",
                    "today 09:00:00",
                ],
            ),
            ("2026-01-30T23:00:00Z", &["2026-01-31", "today"]),
            ("2026-01-29T23:00:00Z", &["yesterday", "Yesterday 0:00"]),
            ("1970-01-01T00:00:00Z", &["1969-07-20", "100000years", "@0"]),
        ];
        for (expected, texts) in cases {
            let expected = expected.parse::<Timestamp>().unwrap().as_millisecond();
            for text in texts {
                assert_eq!(parse_time(text, &now()), Ok(expected), "{text}");
            }
        }
    }

    #[test]
    fn what_could_mean_two_times_or_none_is_refused() {
        let skipped_and_repeated = ["2026-03-29 02:30", "2026-10-25 02:30"];
        let others =
            ["", "0", "2026", "01/02/2026", "2026-02-30", "25:00", "9:00 pm", "now 9:00", "@-1", "é:"];
        let dangerous = ["13:01", "today 23:00", "1769860800", "18446744073709551615s 1000ms"];
        for text in skipped_and_repeated.into_iter().chain(others).chain(dangerous) {
            assert_eq!(parse_time(text, &now()), Err(InvalidTime), "{text}");
        }
    }

    #[test]
    fn a_formatted_time_is_read_back() {
        assert_eq!(format_time(1_769_860_800_120, now().time_zone()), "2026-01-31T13:00:00.120+01:00");
        for millis in [0, 1_769_860_800_120, i64::MAX] {
            assert_eq!(parse_time(&format_time(millis, now().time_zone()), &now()), Ok(millis));
        }
    }
}
