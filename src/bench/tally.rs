//! What all connections of a run have done so far, and when they stop. They share one thread.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;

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
pub struct Counter(Cell<Count>);

impl Counter {
    pub fn get(&self) -> Count {
        self.0.get()
    }

    pub fn add(&self, records: u64, bytes: usize) {
        self.0.update(|count| Count { records: count.records + records, bytes: count.bytes + bytes as u64 });
    }
}

pub struct Tally {
    pub started: Instant,
    pub limits: Limits,
    pub sent: Counter,
    pub acknowledged: Counter,
    pub consumed: Counter,
    /// In microseconds: until the acknowledgement or, if `departures` is kept, until a consumer has the batch.
    pub latencies: RefCell<Histogram<u64>>,
    /// For each partition, when the batches that no consumer has yet were meant to be sent.
    pub departures: Option<RefCell<HashMap<i32, VecDeque<Instant>>>>,
}

impl Tally {
    pub fn new(limits: Limits, end_to_end: bool) -> Self {
        Self {
            started: Instant::now(),
            limits,
            sent: Counter::default(),
            acknowledged: Counter::default(),
            consumed: Counter::default(),
            latencies: RefCell::new(Histogram::new(3).expect("three digits are within the allowed five")),
            departures: end_to_end.then(RefCell::default),
        }
    }

    /// How far `count` and the clock are towards the nearest limit. At 1 or more, the run is over.
    pub fn progress(&self, count: Count, now: Instant) -> f64 {
        let share = |done: f64, limit: f64| if done >= limit { 1.0 } else { done / limit };
        let Limits { duration, records, bytes } = self.limits;
        let shares = [
            duration.map(|limit| share((now - self.started).as_secs_f64(), limit.as_secs_f64())),
            records.map(|limit| share(count.records as f64, limit as f64)),
            bytes.map(|limit| share(count.bytes as f64, limit as f64)),
        ];
        shares.into_iter().flatten().fold(0.0, f64::max)
    }

    pub fn note_latency(&self, since: Instant) {
        let micros = u64::try_from(since.elapsed().as_micros()).unwrap_or(u64::MAX);
        // The histogram grows to fit, and refuses only a time of many thousand years.
        self.latencies.borrow_mut().record(micros).ok();
    }
}
