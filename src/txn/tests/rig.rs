//! A driver with its log in memory and a clock that tests move.

use std::time::{Duration, Instant};

use crate::coordination::{Now, Replay};
use crate::txn::*;
use crate::types::{Producer, ProducerId, Timestamp, TxnProtocol, Verdict};

pub const ID: &str = "app";
pub const TIMEOUT: i32 = 60_000;

pub struct Rig {
    pub coordinator: Coordinator,
    pub settings: Settings,
    pub now: Now,
    pub log: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    /// Those whose markers are not written yet.
    pub endings: Vec<Ending>,
    ids: i64,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(Settings::default())
    }

    pub fn with(settings: Settings) -> Self {
        let now = Now { instant: Instant::now(), wall: Timestamp(1_700_000_000_000) };
        let coordinator = Loader::default().finish(now, settings.clone());
        Self { coordinator, settings, now, log: Vec::new(), endings: Vec::new(), ids: 100 }
    }

    pub fn tell<T>(&mut self, call: impl FnOnce(&mut Coordinator, Now) -> T) -> T {
        let outcome = call(&mut self.coordinator, self.now);
        if let Some(records) = self.coordinator.poll_records() {
            self.log.extend(records.iter().map(|(key, value)| (key.to_vec(), value.map(<[u8]>::to_vec))));
        }
        self.endings.extend(std::iter::from_fn(|| self.coordinator.poll_ending()));
        outcome
    }

    /// Supplies ids on demand, and checks that a refusal writes nothing.
    pub fn ask<T>(&mut self, request: impl Fn(&mut Coordinator, Now) -> Answer<T>) -> Answer<T> {
        let written = self.log.len();
        let mut answer = self.tell(&request);
        if matches!(answer, Err(Denial::NeedsId)) {
            self.ids += 1;
            self.coordinator.supply_id(ProducerId(self.ids));
            answer = self.tell(&request);
        }
        assert!(!matches!(answer, Err(Denial::Refused(_))) || self.log.len() == written);
        answer
    }

    pub fn init(&mut self, holds: Option<Producer>) -> Answer<Producer> {
        self.ask(|it, now| it.init(now, ID, TIMEOUT, holds))
    }

    pub fn add(&mut self, producer: Producer, protocol: TxnProtocol, index: i32) -> Answer<()> {
        self.ask(|it, now| it.add(now, ID, producer, protocol, &[("t", index)]))
    }

    pub fn end(&mut self, producer: Producer, protocol: TxnProtocol, verdict: Verdict) -> Answer<Producer> {
        self.ask(|it, now| it.end(now, ID, producer, protocol, verdict))
    }

    /// A new producer with an open transaction in partition 0.
    pub fn begin(&mut self, protocol: TxnProtocol) -> Producer {
        let producer = self.init(None).unwrap();
        self.add(producer, protocol, 0).unwrap();
        producer
    }

    /// Writes the markers of the one transaction that is ending.
    pub fn mark(&mut self) -> (Producer, Verdict) {
        let [ending] = std::mem::take(&mut self.endings).try_into().unwrap();
        self.tell(|it, now| it.handle_marked(now, &ending.id));
        (ending.producer, ending.verdict)
    }

    pub fn pass(&mut self, ms: i32) {
        let span = Duration::from_millis(ms.unsigned_abs().into());
        self.now = Now { instant: self.now.instant + span, wall: self.now.wall + span };
        while self.coordinator.next_deadline().is_some_and(|due| due <= self.now.instant) {
            self.tell(Coordinator::handle_timeout);
        }
    }

    /// Loads a new coordinator from the log, and checks that it has the state of the old one.
    pub fn restart(&mut self) {
        let mut loader = Loader::default();
        self.log.iter().for_each(|(key, value)| loader.replay(key, value.as_deref()).unwrap());
        let old = std::mem::replace(&mut self.coordinator, loader.finish(self.now, self.settings.clone()));
        assert_eq!(old.entries.len(), self.coordinator.entries.len());
        for (id, entry) in &old.entries {
            assert_eq!(entry.transaction, self.coordinator.entries[id].transaction);
        }
        self.endings.clear();
        self.tell(|_, _| ());
    }

    pub fn state(&self) -> String {
        self.coordinator.describe(ID).map_or("none".into(), |it| it.transaction_state.to_string())
    }
}
