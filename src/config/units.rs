//! Values with units, such as `retention.ms=7d` and `segment.bytes=1GiB`. Brokers store and send plain numbers.

use bytesize::ByteSize;

const TIME_UNITS: &[(&str, i64)] = &[("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1000)];
const SIZE_UNITS: &[(&str, i64)] = &[
    ("TiB", 1 << 40),
    ("TB", 1_000_000_000_000),
    ("GiB", 1 << 30),
    ("GB", 1_000_000_000),
    ("MiB", 1 << 20),
    ("MB", 1_000_000),
    ("KiB", 1 << 10),
    ("kB", 1000),
];

fn is_time(name: &str) -> bool {
    name.ends_with(".ms")
}

fn is_size(name: &str) -> bool {
    name.contains(".bytes") || name.ends_with(".buffer.size")
}

/// The value as a plain number if it has a unit that suits the setting `name`, and otherwise as it is.
pub fn without_unit(name: &str, value: &str) -> String {
    let number = match value.trim() {
        text if !text.ends_with(char::is_alphabetic) => None,
        // Half a millisecond would become 0, which often means "at once".
        text if is_time(name) => {
            let span = crate::types::parse_duration(text);
            span.filter(|span| span.subsec_nanos() % 1_000_000 == 0).map(|span| span.as_millis())
        }
        text if is_size(name) => text.parse::<ByteSize>().ok().map(|size| size.as_u64().into()),
        _ => None,
    };
    number.map_or_else(|| value.to_owned(), |number| number.to_string())
}

/// The value in the largest unit that gives it exactly, if there is one.
pub fn with_unit(name: &str, value: &str) -> Option<String> {
    let units = if is_time(name) { TIME_UNITS } else { is_size(name).then_some(SIZE_UNITS)? };
    let number = value.parse::<i64>().ok().filter(|&number| number > 0)?;
    units.iter().find(|(_, size)| number % size == 0).map(|(unit, size)| format!("{}{unit}", number / size))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_come_off_and_go_back_on() {
        for (name, typed, plain) in [
            ("retention.ms", "7d", "604800000"),
            ("segment.ms", "90min", "5400000"),
            ("segment.bytes", "1GiB", "1073741824"),
            ("retention.bytes", "50MB", "50000000"),
        ] {
            assert_eq!(without_unit(name, typed), plain);
            assert_eq!(with_unit(name, plain).as_deref(), Some(typed));
        }
    }

    #[test]
    fn any_other_value_is_left_for_the_broker_to_judge() {
        for (name, value) in [
            ("retention.ms", "-1"),
            ("retention.ms", "1GiB"),
            ("retention.ms", "500us"),
            ("retention.bytes", "7d"),
            ("retention.bytes", "1.5"),
            ("log.retention.hours", "7d"),
        ] {
            assert_eq!((without_unit(name, value).as_str(), with_unit(name, value)), (value, None));
        }
    }
}
