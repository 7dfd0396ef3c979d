//! A place in a partition, as people name it.

use std::collections::BTreeMap;
use std::str::FromStr;

use jiff::tz::TimeZone;

use super::{Client, Error, Offsets, Position, Result, Topic};
use crate::types::{Offset, Timestamp, parse_time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    At(Position),
    Offset(Offset),
    /// This many offsets before the end, or the start if that is later.
    Last(i64),
}

impl FromStr for Place {
    type Err = String;

    /// A time that names no zone is in UTC, so that a command means the same on every machine.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        Ok(match (text, text.parse::<i64>()) {
            ("start" | "earliest" | "beginning", _) => Self::At(Position::Start),
            ("end" | "latest", _) => Self::At(Position::End),
            (_, Ok(number)) if text.starts_with('-') => Self::Last(number.saturating_abs()),
            (_, Ok(number)) => Self::Offset(Offset(number)),
            _ => {
                let time = parse_time(text, &jiff::Timestamp::now().to_zoned_datetime(TimeZone::UTC));
                let time =
                    time.map_err(|forms| format!("it is not start, end, an offset or -COUNT; {forms}"))?;
                Self::At(Position::Time(Timestamp(time)))
            }
        })
    }
}

impl Client {
    /// The offset of `place` in each of the partitions `indexes`. One that a partition does not hold is refused.
    pub async fn locate(&self, topic: &Topic, indexes: &[i32], place: Place) -> Result<Offsets> {
        if let Place::At(position) = place {
            return self.offsets(topic, indexes, position).await;
        }
        let offsets =
            self.extents(topic, indexes).await?.into_iter().map(|(index, (start, end))| match place {
                Place::Offset(offset) if (start..=end).contains(&offset) => Ok((index, offset)),
                Place::Last(count) => Ok((index, start.max(end + -count))),
                _ => Err(Error::OutOfRange { subject: topic.subject(index), start, end }),
            });
        offsets.collect()
    }

    /// Each offset, or else the nearest one that its partition holds.
    pub(super) async fn confine(&self, topic: &Topic, mut offsets: Offsets) -> Result<Offsets> {
        let indexes: Vec<i32> = offsets.keys().copied().collect();
        for (index, (start, end)) in self.extents(topic, &indexes).await? {
            offsets.entry(index).and_modify(|offset| *offset = start.max(end.min(*offset)));
        }
        Ok(offsets)
    }

    /// Each partition's start and end.
    pub async fn extents(&self, topic: &Topic, indexes: &[i32]) -> Result<BTreeMap<i32, (Offset, Offset)>> {
        let starts = self.offsets(topic, indexes, Position::Start).await?;
        let ends = self.offsets(topic, indexes, Position::End).await?;
        Ok(starts
            .into_iter()
            .filter_map(|(index, start)| Some((index, (start, *ends.get(&index)?))))
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_name_a_place_is_understood() {
        let time = |millis| Ok(Place::At(Position::Time(Timestamp(millis))));
        assert_eq!("end".parse(), Ok(Place::At(Position::End)));
        assert_eq!("0".parse(), Ok(Place::Offset(Offset(0))));
        assert_eq!("2500000000\r".parse(), Ok(Place::Offset(Offset(2_500_000_000))));
        assert_eq!("-5".parse(), Ok(Place::Last(5)));
        assert_eq!("-0".parse(), Ok(Place::Last(0)));
        assert_eq!("@1234".parse(), time(1234));
        assert_eq!("1970-01-02T00:00:00.5Z".parse(), time(86_400_500));
        assert_eq!("1970-01-02 00:00:00".parse(), time(86_400_000));
        assert_eq!("100000years".parse(), time(0));
        assert_eq!("1970-01-02T02:00:00+02:00".parse(), time(86_400_000));
        assert!("01/02/2026".parse::<Place>().is_err());

        let earliest = Timestamp::now().0 - 900_000;
        let Ok(Place::At(Position::Time(parsed))) = "15m".parse() else { panic!("an age is a time") };
        assert!((earliest..=Timestamp::now().0 - 900_000).contains(&parsed.0));
    }
}
