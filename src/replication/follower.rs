//! One follower, as its leader sees it.

use std::time::{Duration, Instant};

use super::{Holding, LogFacts, Marks, Push, Report, divergence};
use crate::types::{NodeId, Offset};

/// What a follower is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Push(Push),
    /// The batches from this offset on, or if there are none, new marks.
    Batches(Offset),
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    /// This push must go out before the two logs are known to match.
    Due(Push),
    Asked,
    /// It was unable, and is probed again after the next tick.
    Resting,
    Streaming {
        next: Offset,
        told: Option<Marks>,
    },
}

#[derive(Debug)]
pub(super) struct Follower {
    pub node: NodeId,
    pub holding: Holding,
    /// The stream that `phase` is about. A new one starts with a probe.
    stream: Option<u64>,
    phase: Phase,
    unable: bool,
    /// It has all that the leader had at this time.
    caught_up: Instant,
    /// The leader's end at some later time.
    chasing: (Offset, Instant),
    last_tick: Instant,
}

impl Follower {
    pub fn new(node: NodeId, log_end: Offset, now: Instant) -> Self {
        let (holding, phase) = (Holding::UNKNOWN, Phase::Asked);
        Self {
            node,
            holding,
            stream: None,
            phase,
            unable: false,
            caught_up: now,
            chasing: (log_end, now),
            last_tick: now,
        }
    }

    pub fn poll(&mut self, stream: u64, log: &impl LogFacts) -> Option<Next> {
        if self.stream.replace(stream) != Some(stream) {
            self.phase = Phase::Due(Push::Probe);
        }
        let marks = log.marks();
        match &mut self.phase {
            &mut Phase::Due(push) => {
                self.phase = Phase::Asked;
                Some(Next::Push(push))
            }
            Phase::Asked | Phase::Resting => None,
            Phase::Streaming { next, told: Some(told) }
                if *next == log.end()
                    && (told.start, told.sync_through) == (marks.start, marks.sync_through) =>
            {
                let moved = std::mem::replace(&mut told.watermark, marks.watermark) != marks.watermark;
                moved.then_some(Next::Push(Push::Watermark(marks.watermark)))
            }
            Phase::Streaming { next, .. } => Some(Next::Batches(*next)),
        }
    }

    /// Whether the follower's log matches, and `from` is the first offset that `stream` has not carried.
    pub fn awaits(&self, stream: u64, from: Offset) -> bool {
        self.stream == Some(stream) && matches!(self.phase, Phase::Streaming { next, .. } if next == from)
    }

    pub fn note_sent(&mut self, next: Offset, marks: Marks) {
        self.phase = Phase::Streaming { next, told: Some(marks) };
    }

    pub fn start_over(&mut self) {
        (self.stream, self.holding) = (None, Holding::UNKNOWN);
    }

    pub fn note_asked(&mut self) {
        self.phase = Phase::Asked;
    }

    pub fn rest(&mut self) {
        (self.phase, self.unable) = (Phase::Resting, true);
    }

    pub fn is_streaming(&self, stream: u64) -> bool {
        self.stream == Some(stream) && matches!(self.phase, Phase::Streaming { .. })
    }

    /// Says whether a push is now due.
    pub fn handle_report(&mut self, stream: u64, report: Report, log: &impl LogFacts) -> bool {
        match (report, self.phase) {
            _ if self.stream != Some(stream) => {}
            (Report::Unable, _) => self.rest(),
            (Report::Holds(holding), Phase::Streaming { .. }) => self.holding = holding,
            (Report::Ends(theirs), Phase::Asked) => {
                self.holding = Holding::UNKNOWN;
                self.phase = match divergence(log, theirs) {
                    None => Phase::Streaming { next: theirs.offset, told: None },
                    Some(ours) => Phase::Due(Push::Truncate { from: theirs, to: ours }),
                };
                return true;
            }
            (Report::Holds(_) | Report::Ends(_), _) => {}
        }
        false
    }

    /// Says whether it keeps up: it has all that the leader had at the last tick.
    pub fn handle_tick(&mut self, log: &impl LogFacts, now: Instant) -> bool {
        let settled = self.holding.settled(log.marks().sync_through);
        let is_fresh_goal = std::mem::replace(&mut self.last_tick, now) == self.chasing.1;
        let has_reached_goal = settled >= self.chasing.0;
        if has_reached_goal {
            self.unable &= !matches!(self.phase, Phase::Streaming { .. });
            self.caught_up = if settled >= log.end() { now } else { self.chasing.1 };
            self.chasing = (log.end(), now);
        }
        has_reached_goal && is_fresh_goal
    }

    /// Says whether it was resting, and is now due a probe.
    pub fn end_rest(&mut self) -> bool {
        let rested = matches!(self.phase, Phase::Resting);
        if rested {
            self.phase = Phase::Due(Push::Probe);
        }
        rested
    }

    /// A follower that joins the in-sync set starts with no lag.
    pub fn forgive_lag(&mut self, log_end: Offset, now: Instant) {
        (self.caught_up, self.chasing, self.unable) = (now, (log_end, now), false);
    }

    pub fn lag(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.caught_up)
    }

    /// It has said that it is unable, and has not caught up since.
    pub fn is_unable(&self) -> bool {
        self.unable
    }
}
