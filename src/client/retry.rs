//! When to try again, and when to give up.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub struct Retry {
    patience: Duration,
    failing_since: Option<Instant>,
    pause: Duration,
}

impl Retry {
    pub fn new(patience: Duration) -> Self {
        Self { patience, failing_since: None, pause: FIRST_PAUSE }
    }

    /// Pauses before the next attempt. Hands the error back if it is final, or has lasted too long.
    pub async fn after(&mut self, error: Error) -> Result<()> {
        let failing_for = self.failing_since.get_or_insert_with(Instant::now).elapsed();
        if !error.is_retriable() || failing_for >= self.patience {
            return Err(error);
        }
        // Jitter keeps clients that failed together from returning together.
        sleep(self.pause.mul_f64(0.75 + fastrand::f64() / 2.0)).await;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        Ok(())
    }

    pub fn succeeded(&mut self) {
        *self = Self::new(self.patience);
    }
}
