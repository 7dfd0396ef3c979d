//! What all connections of a run have done so far, and when they stop.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use tokio::sync::Barrier;

use super::Report;

/// A run ends at the first limit that it reaches, after a whole request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub duration: Option<Duration>,
    pub records: Option<u64>,
    /// Bytes on the wire.
    pub bytes: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Count {
    pub records: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Counter {
    records: AtomicU64,
    bytes: AtomicU64,
}

impl Counter {
    pub fn get(&self) -> Count {
        Count { records: self.records.load(Ordering::Relaxed), bytes: self.bytes.load(Ordering::Relaxed) }
    }

    pub fn add(&self, records: u64, bytes: usize) {
        self.records.fetch_add(records, Ordering::Relaxed);
        self.bytes.fetch_add(bytes as u64, Ordering::Relaxed);
    }
}

type Departures = HashMap<i32, VecDeque<Instant>>;

pub struct Tally {
    ready: Barrier,
    started: OnceLock<Instant>,
    limits: Limits,
    pub sent: Counter,
    pub acknowledged: Counter,
    pub consumed: Counter,
    /// In microseconds: until the acknowledgement or, if `departures` is kept, until a consumer has the batch.
    latencies: Mutex<Histogram<u64>>,
    departures: Option<Mutex<Departures>>,
}

impl Tally {
    /// The clock starts once so many `lanes` have called [`Self::start`].
    pub fn new(limits: Limits, lanes: u32, end_to_end: bool) -> Arc<Self> {
        Arc::new(Self {
            ready: Barrier::new(lanes as usize),
            started: OnceLock::new(),
            limits,
            sent: Counter::default(),
            acknowledged: Counter::default(),
            consumed: Counter::default(),
            latencies: Mutex::new(Histogram::new(3).expect("three digits are within the allowed five")),
            departures: end_to_end.then(Mutex::default),
        })
    }

    /// Waits until every lane has opened its connections, and returns when the run began.
    pub async fn start(&self) -> Instant {
        self.ready.wait().await;
        *self.started.get_or_init(Instant::now)
    }

    pub fn elapsed_at(&self, now: Instant) -> Duration {
        self.started.get().map_or(Duration::ZERO, |&started| now - started)
    }

    /// For each partition, when the batches that no consumer has yet were meant to be sent.
    pub fn departures(&self) -> Option<MutexGuard<'_, Departures>> {
        self.departures.as_ref().map(locked)
    }

    pub fn is_end_to_end(&self) -> bool {
        self.departures.is_some()
    }

    /// The run up to now, by what `counted` counts.
    pub fn report(&self, counted: &Counter) -> Report {
        let elapsed = self.elapsed_at(Instant::now());
        Report::new(elapsed, counted.get(), self.consumed.get().records, &locked(&self.latencies))
    }

    /// How far `count` and the clock are towards the nearest limit. At 1 or more, the run is over.
    pub fn progress(&self, count: Count, now: Instant) -> f64 {
        let share = |done: f64, limit: f64| if done >= limit { 1.0 } else { done / limit };
        let Limits { duration, records, bytes } = self.limits;
        let shares = [
            duration.map(|limit| share(self.elapsed_at(now).as_secs_f64(), limit.as_secs_f64())),
            records.map(|limit| share(count.records as f64, limit as f64)),
            bytes.map(|limit| share(count.bytes as f64, limit as f64)),
        ];
        shares.into_iter().flatten().fold(0.0, f64::max)
    }

    pub fn note_latency(&self, latency: Duration) {
        let micros = u64::try_from(latency.as_micros()).unwrap_or(u64::MAX);
        // The histogram grows to fit, and refuses only a time of many thousand years.
        locked(&self.latencies).record(micros).ok();
    }
}

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
