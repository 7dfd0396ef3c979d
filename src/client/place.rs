//! A place in a partition, as people name it.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{Client, Error, Offsets, Position, Result, Topic};
use crate::types::{Offset, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    At(Position),
    Offset(Offset),
    /// This many offsets before the end, or the start if that is later.
    Last(i64),
}

impl FromStr for Place {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let at = |time: Option<SystemTime>| {
            let since_epoch =
                time.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or(Duration::ZERO);
            Ok(Self::At(Position::Time(Timestamp(0) + since_epoch)))
        };
        if text == "start" {
            Ok(Self::At(Position::Start))
        } else if text == "end" {
            Ok(Self::At(Position::End))
        } else if let Ok(number) = text.parse::<i64>() {
            Ok(if text.starts_with('-') {
                Self::Last(number.saturating_abs())
            } else {
                Self::Offset(Offset(number))
            })
        } else if let Some(millis) = text.strip_prefix('@').and_then(|millis| millis.parse().ok()) {
            at(UNIX_EPOCH.checked_add(Duration::from_millis(millis)))
        } else if let Ok(time) = humantime::parse_rfc3339_weak(text) {
            at(Some(time))
        } else if let Ok(ago) = humantime::parse_duration(text) {
            at(SystemTime::now().checked_sub(ago))
        } else {
            Err("expected start, end, an offset, -COUNT, an age (15m), a UTC time (2026-01-31T09:00:00Z) \
                 or @MILLISECONDS"
                .into())
        }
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
    async fn extents(&self, topic: &Topic, indexes: &[i32]) -> Result<BTreeMap<i32, (Offset, Offset)>> {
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
        assert_eq!("-5".parse(), Ok(Place::Last(5)));
        assert_eq!("-0".parse(), Ok(Place::Last(0)));
        assert_eq!("@1234".parse(), time(1234));
        assert_eq!("1970-01-02T00:00:00.5Z".parse(), time(86_400_500));
        assert_eq!("1970-01-02 00:00:00".parse(), time(86_400_000));
        assert_eq!("100000years".parse(), time(0));
        assert!("yesterday".parse::<Place>().is_err());
        assert!("2026-01-31T09:00:00+02:00".parse::<Place>().is_err(), "a zone must not be ignored");

        let earliest = Timestamp::now().0 - 900_000;
        let Ok(Place::At(Position::Time(parsed))) = "15m".parse() else { panic!("an age is a time") };
        assert!((earliest..=Timestamp::now().0 - 900_000).contains(&parsed.0));
    }
}
