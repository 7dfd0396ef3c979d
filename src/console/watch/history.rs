//! Two days of each group's lag, in at most 6 KB for each.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::types::Timestamp;

pub const FINE_STEP: Duration = Duration::from_secs(30);
const FINE_POINTS: usize = 60;

/// Of older points, the highest in each such span stays.
const COARSE_STEP_MS: i64 = 600_000;
const COARSE_POINTS: usize = 288;
const SPAN: Duration = Duration::from_millis(COARSE_STEP_MS as u64 * COARSE_POINTS as u64);

/// Past this, groups that are gone make way, and then new ones get no history.
const MAX_GROUPS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LagPoint {
    pub at: Timestamp,
    pub lag: i64,
}

#[derive(Default)]
pub struct History(HashMap<Box<str>, Track>);

#[derive(Default)]
struct Track {
    coarse: VecDeque<LagPoint>,
    fine: VecDeque<LagPoint>,
}

impl History {
    pub fn note<'a>(&mut self, at: Timestamp, lags: impl Iterator<Item = (&'a str, i64)>) {
        let mut newcomers = Vec::new();
        for (group, lag) in lags {
            match self.0.get_mut(group) {
                Some(track) => track.push(LagPoint { at, lag }),
                None => newcomers.push((group, lag)),
            }
        }
        // One that was missed only briefly may be between two leaders.
        let is_crowded = self.0.len() + newcomers.len() > MAX_GROUPS;
        let oldest = at - if is_crowded { FINE_STEP * 4 } else { SPAN };
        self.0.retain(|_, track| track.fine.back().is_some_and(|last| last.at >= oldest));
        for (group, lag) in newcomers.into_iter().take(MAX_GROUPS - self.0.len()) {
            self.0.entry(group.into()).or_default().push(LagPoint { at, lag });
        }
    }

    pub fn of(&self, group: &str, now: Timestamp) -> Vec<LagPoint> {
        let points = self.0.get(group).into_iter().flat_map(|track| track.coarse.iter().chain(&track.fine));
        points.filter(|point| point.at >= now - SPAN).copied().collect()
    }
}

impl Track {
    fn push(&mut self, point: LagPoint) {
        if self.fine.len() == FINE_POINTS
            && let Some(aged) = self.fine.pop_front()
        {
            self.keep(aged);
        }
        self.fine.push_back(point);
    }

    fn keep(&mut self, point: LagPoint) {
        match self.coarse.back_mut() {
            Some(last) if last.at.0 / COARSE_STEP_MS == point.at.0 / COARSE_STEP_MS => {
                *last = std::cmp::max_by_key(*last, point, |it| it.lag);
            }
            _ => {
                self.coarse.drain(..(self.coarse.len() + 1).saturating_sub(COARSE_POINTS));
                self.coarse.reserve_exact(1);
                self.coarse.push_back(point);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(step: u32) -> Timestamp {
        Timestamp(0) + FINE_STEP * step
    }

    #[test]
    fn a_brief_peak_is_kept_for_two_days() {
        let (mut history, steps) = (History::default(), 2 * 2880);
        let peak = |history: &History, step| history.of("g", time(step)).iter().map(|it| it.lag).max();
        for step in 0..2 * steps {
            history.note(time(step), [("g", if step == 7 { 900 } else { 1 })].into_iter());
            if step == steps {
                assert_eq!(peak(&history, step), Some(900));
            }
        }
        let points = history.of("g", time(2 * steps));
        assert_eq!(peak(&history, 2 * steps), Some(1));
        assert!(points.is_sorted_by_key(|point| point.at) && points[0].at < time(steps + 21));
        let track = &history.0["g"];
        assert!((track.coarse.capacity() + track.fine.capacity()) * size_of::<LagPoint>() < 6000);
    }

    #[test]
    fn groups_that_are_gone_make_way_and_the_others_stay() {
        let names = Vec::from_iter((0..=MAX_GROUPS).map(|index| index.to_string()));
        let (mut history, last) = (History::default(), &names[MAX_GROUPS]);
        history.note(time(0), names.iter().map(|name| (&**name, 1)));
        assert_eq!((history.0.len(), history.of(last, time(0)).len()), (MAX_GROUPS, 0));
        history.note(time(5), names[1..].iter().map(|name| (&**name, 1)));
        assert_eq!(["0", "1", last].map(|name| history.of(name, time(5)).len()), [0, 2, 1]);
    }
}
