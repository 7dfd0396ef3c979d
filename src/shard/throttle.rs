//! Rates that hold for the whole node, whichever shards do the work.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::Shard;
use crate::runtime::timeout_at;

#[derive(Default)]
pub struct Throttles {
    pub(super) leader: Throttle,
    pub(super) follower: Throttle,
    pub(super) directories: Throttle,
}

pub struct Throttle {
    origin: Instant,
    rate: AtomicU64,
    /// When all that was spent is paid for, in microseconds from `origin`.
    paid_at: AtomicU64,
}

impl Default for Throttle {
    fn default() -> Self {
        Self { origin: Instant::now(), rate: 0.into(), paid_at: 0.into() }
    }
}

impl Throttle {
    /// How long to pause after `bytes`, at so many a second. A new rate forgives what was owed under the old one.
    pub fn spend(&self, bytes: usize, rate: Option<u64>) -> Duration {
        let Some(rate) = rate.filter(|_| bytes > 0) else { return Duration::ZERO };
        if self.rate.swap(rate, Relaxed) != rate {
            self.paid_at.store(0, Relaxed);
        }
        let (now, cost) = (self.origin.elapsed().as_micros() as u64, bytes as u64 * 1_000_000 / rate.max(1));
        self.paid_at.fetch_max(now, Relaxed);
        Duration::from_micros((self.paid_at.fetch_add(cost, Relaxed) + cost).saturating_sub(now))
    }
}

impl Shard {
    /// Sleeps, unless a broker's settings change first, which may have lifted the throttle.
    pub(super) async fn pause_until(&self, deadline: Instant) {
        let before = self.replicas.view();
        if deadline > Instant::now() {
            timeout_at(deadline, self.until_view(|view| view.image.settings_differ(&before.image))).await;
        }
    }
}
