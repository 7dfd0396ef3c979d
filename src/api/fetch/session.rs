//! Fetch sessions (KIP-227), which keep idle partitions off the wire.
//!
//! A session lives and dies with its connection, as it does in every client. A fetch outside a session goes the same
//! way, through one that is not kept.

use std::rc::Rc;

use indexmap::IndexMap;

use super::reading::{Outcome, Target, is_news};
use crate::api::rights::Pass;
use crate::partition::Wanted;
use crate::runtime::Charge;
use crate::shard::{Budgets, View};
use crate::types::{ErrorCode, LeaderEpoch, Offset};
use crate::wire::fetch::{Request, TOPIC_IDS_SINCE};
use crate::wire::{MAX_PARTITIONS, TopicRef};

const MAX_PER_CONNECTION: usize = 16;
const OPENING_EPOCH: i32 = 0;
const NO_SESSION_EPOCH: i32 = -1;

#[derive(Default)]
pub struct Sessions(Vec<Session>);

#[derive(Default)]
pub struct Session {
    kept: Option<Kept>,
    /// In the order in which they get their share of `max_bytes`.
    partitions: IndexMap<(Rc<TopicRef>, i32), Entry, foldhash::fast::RandomState>,
}

struct Kept {
    id: i32,
    next_epoch: i32,
    _slot: Charge,
    partitions: Charge,
}

struct Entry {
    wanted: Wanted,
    /// The high watermark, the last stable offset and the log start that the client was last told.
    told: Option<(Offset, Offset, Offset)>,
    served: bool,
}

impl Sessions {
    /// Takes the request's partitions into the session that it names, or into a new one.
    pub fn open(
        &mut self,
        request: &mut Request,
        version: i16,
        budgets: &Budgets,
    ) -> Result<Session, ErrorCode> {
        let named = self.0.iter().position(|session| session.id() == request.session_id);
        if let OPENING_EPOCH | NO_SESSION_EPOCH = request.session_epoch {
            named.map(|named| self.0.swap_remove(named));
            let mut session = Session::default();
            session.update(request);
            if request.session_epoch == OPENING_EPOCH
                && self.0.len() < MAX_PER_CONNECTION
                && budgets.sessions.left() > 0
            {
                let (_slot, partitions) = (budgets.sessions.charge(1), budgets.session_partitions.charge(0));
                session.kept = Some(Kept { id: fastrand::i32(1..), next_epoch: 1, _slot, partitions });
                session.charge(budgets);
            }
            return Ok(session);
        }

        let named = named.ok_or(ErrorCode::FetchSessionIdNotFound)?;
        self.0[named].advance(request, version)?;
        let mut session = self.0.swap_remove(named);
        session.update(request);
        session.charge(budgets);
        if session.kept.is_none() && !session.is_empty() {
            Err(ErrorCode::FetchSessionIdNotFound)
        } else {
            Ok(session)
        }
    }

    pub fn keep(&mut self, session: Session) {
        if session.kept.is_some() {
            self.0.push(session);
        }
    }
}

impl Session {
    /// Zero stands for no session.
    pub fn id(&self) -> i32 {
        self.kept.as_ref().map_or(0, |kept| kept.id)
    }

    pub fn is_empty(&self) -> bool {
        self.partitions.is_empty()
    }

    fn advance(&mut self, request: &Request, version: i16) -> Result<(), ErrorCode> {
        let by_id = self.partitions.first().is_some_and(|((topic, _), _)| matches!(**topic, TopicRef::Id(_)));
        let kept = self.kept.as_mut().filter(|kept| kept.next_epoch == request.session_epoch);
        let kept = kept.ok_or(ErrorCode::InvalidFetchSessionEpoch)?;
        if by_id != (version >= TOPIC_IDS_SINCE) {
            return Err(ErrorCode::FetchSessionTopicIdError);
        }
        kept.next_epoch = kept.next_epoch.checked_add(1).unwrap_or(1);
        Ok(())
    }

    fn update(&mut self, request: &mut Request) {
        let topics: Vec<Rc<TopicRef>> =
            std::mem::take(&mut request.topics).into_iter().map(Rc::new).collect();
        for asked in std::mem::take(&mut request.partitions) {
            let wanted = Wanted {
                offset: asked.fetch_offset,
                max_bytes: asked.max_bytes.try_into().unwrap_or(0),
                leader_epoch: asked.current_leader_epoch.max(LeaderEpoch::NONE),
                last_read_epoch: asked.last_fetched_epoch,
                nearby: None,
                isolation: request.isolation,
            };
            let entry = self.partitions.entry((topics[asked.topic].clone(), asked.index));
            entry.or_insert(Entry { wanted, told: None, served: false }).wanted = wanted;
        }
        for forgotten in std::mem::take(&mut request.forgotten) {
            self.partitions.swap_remove(&(topics[forgotten.topic].clone(), forgotten.index));
        }
    }

    /// Books the session's size, and ends the session if it is empty or there is no room for it.
    fn charge(&mut self, budgets: &Budgets) {
        let Some(kept) = &mut self.kept else { return };
        kept.partitions = budgets.session_partitions.charge(self.partitions.len());
        if self.is_empty() || self.partitions.len() > MAX_PARTITIONS || budgets.session_partitions.left() == 0
        {
            self.kept = None;
        }
    }

    pub fn targets(
        &self,
        view: &View,
        pass: &Pass,
        Request { rack, isolation, .. }: &Request,
    ) -> Vec<Target> {
        let is_rack_aware = !rack.is_empty() && view.settings.broker().replication.rack_aware_reads;
        let mut last = None;
        let target = |((topic, index), entry): (&(Rc<TopicRef>, i32), &Entry)| {
            let found = match last {
                Some((same, found)) if same == Rc::as_ptr(topic) => found,
                _ => {
                    last.insert((Rc::as_ptr(topic), pass.topic_ref(topic).and_then(|()| view.topic(topic)))).1
                }
            };
            let nearby =
                found?.partition(*index).filter(|_| is_rack_aware).and_then(|it| view.in_rack(it, rack));
            Ok((
                View::partition_of(found?, *index)?,
                Wanted { nearby, isolation: *isolation, ..entry.wanted },
            ))
        };
        self.partitions.iter().map(target).collect()
    }

    /// Passes on the outcomes that tell the client something new. They must be those of `targets`.
    pub fn report(&mut self, outcomes: Vec<Outcome>, mut write: impl FnMut(&TopicRef, i32, Outcome)) {
        let mut any_served = false;
        for (((topic, index), entry), outcome) in self.partitions.iter_mut().zip(outcomes) {
            let offsets = outcome
                .as_ref()
                .ok()
                .map(|fetched| (fetched.high_watermark, fetched.stable, fetched.log_start));
            entry.served = outcome.is_ok() && is_news(&outcome);
            any_served |= entry.served;
            if std::mem::replace(&mut entry.told, offsets) != offsets || is_news(&outcome) {
                write(topic, *index, outcome);
            }
        }
        // Those that were served go last next time, so that none starves.
        if any_served && self.kept.is_some() {
            self.partitions.sort_by_key(|_, entry| entry.served);
        }
    }
}
