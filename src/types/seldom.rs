//! Keeps a trouble that repeats from flooding the log.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

pub struct Seldom {
    interval: Duration,
    last: Mutex<Option<Instant>>,
}

impl Seldom {
    pub fn every(interval: Duration) -> Self {
        Self { interval, last: Mutex::new(None) }
    }

    /// Logs the warning, unless one was logged within the interval.
    pub fn warn(&self, message: std::fmt::Arguments) {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if last.is_none_or(|at| at.elapsed() > self.interval) {
            *last = Some(Instant::now());
            tracing::warn!("{message}");
        }
    }
}
