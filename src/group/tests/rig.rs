//! A driver with its log in memory and a clock that tests move. It checks that each reply fits its version.

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Encodable;
use uuid::Uuid;

use super::requests::*;
use crate::coordination::{Now, Replay};
use crate::group::*;
use crate::types::{ErrorCode, PartitionId, Timestamp, TopicId};

pub const OK: Option<ErrorCode> = None;

pub fn error(code: i16) -> Option<ErrorCode> {
    ErrorCode::try_from_code(code)
}

#[derive(Default)]
pub struct Catalog {
    topics: BTreeMap<String, (TopicId, i32)>,
    made: u128,
}

impl Topics for Catalog {
    fn by_name(&self, name: &str) -> Option<Topic<'_>> {
        self.all().find(|topic| topic.name == name)
    }

    fn by_id(&self, id: TopicId) -> Option<Topic<'_>> {
        self.all().find(|topic| topic.id == id)
    }

    fn all(&self) -> Box<dyn Iterator<Item = Topic<'_>> + '_> {
        Box::new(self.topics.iter().map(|(name, &(id, partitions))| Topic { id, name, partitions }))
    }
}

impl Catalog {
    /// Makes a topic with a new id, in place of any with that name.
    pub fn make(&mut self, name: &str, partitions: i32) {
        self.made += 1;
        self.topics.insert(name.into(), (TopicId(Uuid::from_u128(self.made)), partitions));
    }

    pub fn grow(&mut self, name: &str) {
        self.topics.get_mut(name).unwrap().1 += 1;
    }

    pub fn partitions(&self, name: &str) -> Vec<PartitionId> {
        let topic = self.by_name(name).unwrap();
        (0..topic.partitions).map(|index| PartitionId { topic: topic.id, index }).collect()
    }
}

pub struct Rig {
    pub coordinator: Coordinator,
    pub settings: Settings,
    pub topics: Catalog,
    pub now: Now,
    pub log: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    /// The same records as they are stored, which shows their transactions.
    pub batches: Vec<BytesMut>,
    replies: HashMap<Token, Reply>,
    /// The version of each request that has no reply yet.
    waiting: HashMap<Token, i16>,
    counter: u64,
}

pub fn fits<M: Encodable>(version: i16, message: M) -> M {
    message.encode(&mut Vec::new(), version).unwrap();
    message
}

fn caller(version: i16) -> Caller<'static> {
    Caller { version, client_id: "app", host: Ipv4Addr::LOCALHOST.into() }
}

impl Rig {
    /// Starts with the topic `t`, of four partitions, and with no delays.
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(adjust: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings {
            initial_rebalance_delay: Duration::ZERO,
            consumer_assignment_interval: Duration::ZERO,
            ..Settings::default()
        };
        adjust(&mut settings);
        let mut topics = Catalog::default();
        topics.make("t", 4);
        let now = Now { instant: Instant::now(), wall: Timestamp(1_700_000_000_000) };
        let coordinator = Loader::default().finish(Context { now, topics: &topics }, settings.clone(), 0);
        let (replies, waiting) = Default::default();
        Self {
            coordinator,
            settings,
            topics,
            now,
            log: Vec::new(),
            batches: Vec::new(),
            replies,
            waiting,
            counter: 0,
        }
    }

    pub fn call<T>(&mut self, call: impl FnOnce(&mut Coordinator, Context) -> T) -> T {
        let outcome = call(&mut self.coordinator, Context { now: self.now, topics: &self.topics });
        if let Some(records) = self.coordinator.poll_records() {
            self.batches.extend(records.batches(self.now.wall));
            self.log.extend(records.iter().map(|(key, value)| (key.to_vec(), value.map(<[u8]>::to_vec))));
        }
        while let Some((token, reply)) = self.coordinator.poll_reply() {
            let version = self.waiting.remove(&token).expect("one reply for each waiting request");
            let reply = match reply {
                Reply::Join(response) => Reply::Join(fits(version, response)),
                Reply::Sync(response) => Reply::Sync(fits(version, response)),
            };
            self.replies.insert(token, reply);
        }
        outcome
    }

    pub fn pass(&mut self, ms: i64) {
        let end = self.now.instant + Duration::from_millis(ms.unsigned_abs());
        loop {
            let due = self.coordinator.next_deadline().filter(|deadline| *deadline <= end);
            let step = due.unwrap_or(end).saturating_duration_since(self.now.instant);
            self.now = Now { instant: self.now.instant + step, wall: self.now.wall + step };
            if due.is_none() {
                return;
            }
            self.call(Coordinator::handle_timeout);
        }
    }

    /// Loads a new coordinator from the log, and checks that it has the durable state of the old one.
    pub fn restart(&mut self) {
        let mut loader = Loader::default();
        self.log.iter().for_each(|(key, value)| loader.replay(key, value.as_deref()).unwrap());
        self.restart_from(loader);
    }

    pub fn restart_from(&mut self, loader: Loader) {
        self.counter += 1;
        let new = loader.finish(
            Context { now: self.now, topics: &self.topics },
            self.settings.clone(),
            self.counter,
        );
        let old = std::mem::replace(&mut self.coordinator, new);
        assert!(self.coordinator.groups.keys().all(|id| old.groups.contains_key(id)));
        let vacant = Box::default();
        for (id, old) in &old.groups {
            let new = self.coordinator.groups.get(id).unwrap_or(&vacant);
            assert_eq!((&old.offsets, old.classic.stored_at), (&new.offsets, new.classic.stored_at));
            let [old, new] =
                [old, new].map(|group| group.consumer.as_ref().map(|g| (g.group, g.target, &g.members)));
            assert_eq!(old, new);
        }
        self.waiting.clear();
    }

    /// Keeps the last value of each key among the first `cleaned` records, and no tombstone before `horizon`.
    pub fn compact(&mut self, cleaned: usize, horizon: usize) {
        let last: HashMap<_, _> =
            self.log[..cleaned].iter().enumerate().map(|(i, (key, _))| (key.clone(), i)).collect();
        let records = std::mem::take(&mut self.log).into_iter().enumerate();
        let kept = records.filter(|(i, (key, value))| {
            *i >= cleaned || last[key] == *i && (value.is_some() || *i >= horizon)
        });
        self.log = kept.map(|(_, record)| record).collect();
    }

    /// The number of records that full compaction leaves.
    pub fn live_records(&mut self) -> usize {
        self.compact(self.log.len(), self.log.len());
        self.log.len()
    }

    fn token(&mut self, version: i16) -> Token {
        self.counter += 1;
        self.waiting.insert(Token(self.counter), version);
        Token(self.counter)
    }

    pub fn send_join(&mut self, version: i16, request: JoinGroupRequest) -> Token {
        let token = self.token(version);
        self.call(|coordinator, cx| coordinator.join_group(cx, caller(version), token, &request));
        token
    }

    pub fn send_sync(&mut self, version: i16, request: SyncGroupRequest) -> Token {
        let token = self.token(version);
        self.call(|coordinator, cx| coordinator.sync_group(cx, version, token, &request));
        token
    }

    pub fn abandon(&mut self, token: Token) {
        self.waiting.remove(&token);
        self.call(|coordinator, cx| coordinator.abandon(cx, "g", token));
    }

    pub fn waits(&self, token: Token) -> bool {
        self.waiting.contains_key(&token)
    }

    pub fn reply(&mut self, token: Token) -> Option<Reply> {
        self.replies.remove(&token)
    }

    pub fn joined(&mut self, token: Token) -> JoinGroupResponse {
        let Some(Reply::Join(response)) = self.reply(token) else { panic!("the join has no reply") };
        response
    }

    pub fn synced(&mut self, token: Token) -> SyncGroupResponse {
        let Some(Reply::Sync(response)) = self.reply(token) else { panic!("the sync has no reply") };
        response
    }

    pub fn join(&mut self, version: i16, request: JoinGroupRequest) -> JoinGroupResponse {
        let token = self.send_join(version, request);
        self.joined(token)
    }

    pub fn sync(
        &mut self,
        joined: &JoinGroupResponse,
        shares: &[(&JoinGroupResponse, Bytes)],
    ) -> SyncGroupResponse {
        let shares: Vec<_> =
            shares.iter().map(|(member, share)| (&member.member_id, share.clone())).collect();
        let token = self.send_sync(5, sync(joined, &shares));
        self.synced(token)
    }

    pub fn heartbeat(&mut self, request: HeartbeatRequest) -> Option<ErrorCode> {
        error(self.call(|coordinator, cx| coordinator.heartbeat(cx, &request)).error_code)
    }

    pub fn leave(&mut self, member_id: &str, instance: Option<&str>) -> Option<ErrorCode> {
        let response =
            self.call(|coordinator, cx| coordinator.leave_group(cx, 5, &leave(member_id, instance)));
        error(fits(5, response).members[0].error_code)
    }

    pub fn beat(&mut self, request: ConsumerGroupHeartbeatRequest) -> ConsumerGroupHeartbeatResponse {
        self.beat_in(1, request)
    }

    pub fn beat_in(
        &mut self,
        version: i16,
        request: ConsumerGroupHeartbeatRequest,
    ) -> ConsumerGroupHeartbeatResponse {
        fits(
            version,
            self.call(|coordinator, cx| coordinator.consumer_group_heartbeat(cx, caller(version), &request)),
        )
    }

    /// Each partition's error.
    pub fn commit(&mut self, version: i16, request: OffsetCommitRequest) -> Vec<Option<ErrorCode>> {
        let response =
            fits(version, self.call(|coordinator, cx| coordinator.offset_commit(cx, version, &request)));
        response.topics.iter().flat_map(|topic| &topic.partitions).map(|p| error(p.error_code)).collect()
    }

    pub fn offset(&mut self, topic: &str, partition: i32) -> i64 {
        let response =
            self.call(|coordinator, cx| coordinator.offset_fetch(cx, 9, &fetch(topic, &[partition]), false));
        response.topics[0].partitions[0].committed_offset
    }

    /// The type and the state of `g`, as ListGroups shows them.
    pub fn state(&self) -> String {
        let groups = self.coordinator.list_groups(&ListGroupsRequest::default());
        let listed = groups.iter().find(|listed| listed.group_id == group());
        listed.map_or("none".into(), |listed| format!("{} {}", listed.group_type, listed.group_state))
    }

    /// A stable classic group of a leader with `t` 0 and 1, and a follower with 2 and 3.
    pub fn classic_pair(&mut self, [first, second]: [JoinGroupRequest; 2]) -> [JoinGroupResponse; 2] {
        let version = if first.group_instance_id.is_some() { 9 } else { 3 };
        let id = self.join(version, first.clone()).member_id;
        let waiting = self.send_join(version, second);
        let pair = [self.join(9, first.with_member_id(id)), self.joined(waiting)];
        let shares = [(&pair[0], assignment(&[("t", &[0, 1])])), (&pair[1], assignment(&[("t", &[2, 3])]))];
        assert_eq!(self.sync(&pair[0], &shares).assignment, shares[0].1);
        assert_eq!(self.sync(&pair[1], &[]).assignment, shares[1].1);
        pair
    }
}
