//! One shard's counts of its clients' requests.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use kafka_protocol::messages::ApiKey;
use tokio::sync::Notify;

use super::Histogram;
use crate::types::TopicId;

thread_local! {
    static COUNTERS: RefCell<Counters> = RefCell::default();
}

/// Gives this thread's counters to `work`.
#[inline]
pub fn count<T>(work: impl FnOnce(&mut Counters) -> T) -> T {
    COUNTERS.with_borrow_mut(work)
}

#[derive(Clone, Default)]
pub struct Counters {
    /// By API key, up to the highest that has come.
    requests: Vec<Requests>,
    /// By API key and error code.
    pub errors: BTreeMap<(i16, i16), u64>,
    pub topics: HashMap<TopicId, Volume>,
    /// It includes the topics that are gone.
    pub volume: Volume,
    /// The next request rings it, so that what samples an idle node may sleep.
    pub bell: Option<Arc<Notify>>,
}

#[derive(Clone, Copy, Default)]
pub struct Requests {
    pub started: u64,
    pub answered: Histogram,
}

/// Record batches that clients have written and read.
#[derive(Clone, Copy, Default)]
pub struct Volume {
    pub bytes_in: u64,
    pub records_in: u64,
    pub bytes_out: u64,
}

impl Counters {
    #[inline]
    pub fn request(&mut self, key: ApiKey) {
        self.requests_at(key as usize).started += 1;
        if let Some(bell) = self.bell.take() {
            bell.notify_one();
        }
    }

    #[inline]
    pub fn reply(&mut self, key: ApiKey, took: Duration) {
        self.requests_at(key as usize).answered.observe(took);
    }

    pub fn error(&mut self, key: ApiKey, code: i16) {
        *self.errors.entry((key as i16, code)).or_default() += 1;
    }

    #[inline]
    pub fn transfer(&mut self, topic: TopicId, volume: Volume) {
        *self.topics.entry(topic).or_default() += volume;
        self.volume += volume;
    }

    /// The kinds of request that have come.
    pub fn requests(&self) -> impl Iterator<Item = (ApiKey, &Requests)> {
        let seen = (0..).zip(&self.requests).filter(|(_, requests)| requests.started > 0);
        seen.filter_map(|(key, requests): (i16, _)| Some((ApiKey::try_from(key).ok()?, requests)))
    }

    #[inline]
    fn requests_at(&mut self, key: usize) -> &mut Requests {
        if self.requests.len() <= key {
            self.requests.resize(key + 1, Requests::default());
        }
        &mut self.requests[key]
    }
}

impl AddAssign for Volume {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.bytes_in += other.bytes_in;
        self.records_in += other.records_in;
        self.bytes_out += other.bytes_out;
    }
}

impl AddAssign<&Self> for Counters {
    fn add_assign(&mut self, other: &Self) {
        for (key, more) in other.requests.iter().enumerate() {
            let own = self.requests_at(key);
            own.started += more.started;
            own.answered += &more.answered;
        }
        other.errors.iter().for_each(|(&kind, more)| *self.errors.entry(kind).or_default() += more);
        other.topics.iter().for_each(|(&topic, &more)| *self.topics.entry(topic).or_default() += more);
        self.volume += other.volume;
    }
}
