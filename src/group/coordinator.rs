//! The coordinator's face: one method per request, timers, and the work that it hands to its driver.

use std::collections::VecDeque;
use std::time::Instant;

use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::offset_fetch_response::OffsetFetchResponseGroup;
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, GroupId, HeartbeatRequest,
    HeartbeatResponse, JoinGroupRequest, LeaveGroupRequest, LeaveGroupResponse, ListGroupsRequest,
    OffsetCommitRequest, OffsetCommitResponse, OffsetDeleteRequest, OffsetDeleteResponse, SyncGroupRequest,
    consumer_group_describe_response, describe_groups_response,
};

use super::classic::Join;
use super::context::{Turn, error_code};
use super::state::Group;
use super::{Caller, Context, CopiedCommit, GroupUse, Reply, Settings, Token, refuse};
use crate::coordination::{Map, Name, Records, Set, Timers, own};
use crate::types::{ErrorCode, Producer, ProducerId, Verdict};

/// One call of `handle_timeout` serves no further group once it has served this many, or written this much.
const GROUPS_PER_TIMEOUT: usize = 64;
const BYTES_PER_TIMEOUT: usize = 256 << 10;

pub(super) type Groups = Map<Name, Box<Group>>;

/// The groups that hold offsets of each producer's open transaction.
pub(super) type PendingGroups = Map<ProducerId, Set<Name>>;

/// The groups of one partition of `__consumer_offsets`. The [module](super) says how to drive it.
pub struct Coordinator {
    pub(super) groups: Groups,
    pending: PendingGroups,
    settings: Settings,
    /// Each group's earliest deadline.
    deadlines: Timers<Name>,
    topics_version: u64,
    random: fastrand::Rng,
    records: Records,
    replies: VecDeque<(Token, Reply)>,
}

impl Coordinator {
    pub(super) fn resume(
        groups: Groups,
        pending: PendingGroups,
        cx: Context,
        settings: Settings,
        seed: u64,
    ) -> Self {
        let mut coordinator = Self {
            groups,
            pending,
            settings,
            deadlines: Timers::default(),
            topics_version: 0,
            random: fastrand::Rng::with_seed(seed),
            records: Records::default(),
            replies: VecDeque::new(),
        };
        coordinator.with_each_group(cx, |group, turn| {
            group.resume(turn);
            group.sweep_by(cx.now.instant + turn.settings.offsets_retention_check_interval);
        });
        coordinator.handle_topics_deleted(cx);
        coordinator
    }

    /// The records that were applied since the last poll.
    pub fn poll_records(&mut self) -> Option<&Records> {
        self.records.poll()
    }

    /// Each token comes back once, unless it was abandoned while it waited.
    pub fn poll_reply(&mut self) -> Option<(Token, Reply)> {
        self.replies.pop_front()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.next()
    }

    /// Does a bounded share of the work that is due. If more is left, the next deadline is already past.
    pub fn handle_timeout(&mut self, cx: Context) {
        for _ in 0..GROUPS_PER_TIMEOUT {
            let Some(id) = self.deadlines.pop_due(cx.now.instant) else { break };
            self.with_group(cx, &id, Group::handle_timeout);
            if self.records.size() >= BYTES_PER_TIMEOUT {
                break;
            }
        }
    }

    /// Notes that topics were made or have grown, or that rights have changed. A group looks on its next heartbeat.
    pub fn handle_topics_changed(&mut self) {
        self.topics_version += 1;
    }

    /// Notes any change of topics that includes a deletion. The tombstones follow from `handle_timeout`.
    pub fn handle_topics_deleted(&mut self, cx: Context) {
        self.handle_topics_changed();
        for (id, group) in
            self.groups.iter_mut().filter(|(_, group)| group.offsets.has_deleted_topics(cx.topics))
        {
            group.sweep_by(cx.now.instant);
            self.deadlines.set(id.clone(), group.next_deadline().unwrap_or(cx.now.instant));
        }
    }

    /// Running timers keep their deadlines, and groups over a lowered limit keep their members.
    pub fn set_settings(&mut self, cx: Context, settings: Settings) {
        let sooner = settings.offsets_retention < self.settings.offsets_retention;
        self.settings = settings;
        if sooner {
            self.with_each_group(cx, |group, _| group.sweep_by(cx.now.instant));
        }
    }

    /// The reply comes from `poll_reply`, at once or later.
    pub fn join_group(&mut self, cx: Context, caller: Caller, token: Token, request: &JoinGroupRequest) {
        self.with_group(cx, &request.group_id, |group, turn| {
            if let Err(code) =
                Join::check(turn, caller, token, request).and_then(|join| group.join(turn, join))
            {
                turn.reply(
                    token,
                    Reply::Join(refuse::join_group(request.member_id.clone(), caller.version, code)),
                );
            }
        });
    }

    /// The reply comes from `poll_reply`, at once or later.
    pub fn sync_group(&mut self, cx: Context, version: i16, token: Token, request: &SyncGroupRequest) {
        self.with_group(cx, &request.group_id, |group, turn| {
            if let Err(code) = group.sync(turn, version, token, request) {
                turn.reply(token, Reply::Sync(refuse::sync_group(code)));
            }
        });
    }

    /// Forgets a JoinGroup or SyncGroup whose connection has ended. It does nothing if the request was answered.
    pub fn abandon(&mut self, cx: Context, group_id: &str, token: Token) {
        self.with_group(cx, group_id, |group, turn| group.classic.abandon(turn, token));
    }

    pub fn heartbeat(&mut self, cx: Context, request: &HeartbeatRequest) -> HeartbeatResponse {
        let outcome = self.with_group(cx, &request.group_id, |group, turn| group.heartbeat(turn, request));
        HeartbeatResponse::default().with_error_code(error_code(&outcome))
    }

    pub fn leave_group(
        &mut self,
        cx: Context,
        version: i16,
        request: &LeaveGroupRequest,
    ) -> LeaveGroupResponse {
        self.with_group(cx, &request.group_id, |group, turn| group.leave(turn, version, request))
    }

    pub fn consumer_group_heartbeat(
        &mut self,
        cx: Context,
        caller: Caller,
        request: &ConsumerGroupHeartbeatRequest,
    ) -> ConsumerGroupHeartbeatResponse {
        self.with_group(cx, &request.group_id, |group, turn| group.consumer_heartbeat(turn, caller, request))
            .unwrap_or_else(refuse::consumer_group_heartbeat)
    }

    pub fn offset_commit(
        &mut self,
        cx: Context,
        version: i16,
        request: &OffsetCommitRequest,
    ) -> OffsetCommitResponse {
        self.with_group(cx, &request.group_id, |group, turn| group.commit(turn, version, request, None))
    }

    /// For a request from [`from_txn_offset_commit`](super::from_txn_offset_commit). The driver has made sure that
    /// this partition is part of the producer's open transaction.
    pub fn txn_offset_commit(
        &mut self,
        cx: Context,
        version: i16,
        producer: Producer,
        request: &OffsetCommitRequest,
    ) -> OffsetCommitResponse {
        let id = &request.group_id;
        let response =
            self.with_group(cx, id, |group, turn| group.commit(turn, version, request, Some(producer)));
        if response.topics.iter().flat_map(|topic| &topic.partitions).any(|it| it.error_code == 0) {
            self.pending.entry(producer.id).or_default().insert(own(id));
        }
        response
    }

    pub fn copy_commits(
        &mut self,
        cx: Context,
        id: &str,
        copies: &[CopiedCommit],
    ) -> Result<GroupUse, ErrorCode> {
        self.with_group(cx, id, |group, turn| group.copy_commits(turn, copies))
    }

    /// Notes a marker that the driver has appended to the partition.
    pub fn handle_marker(&mut self, cx: Context, producer: ProducerId, verdict: Verdict) {
        for id in self.pending.swap_remove(&producer).into_iter().flatten() {
            self.with_group(cx, &id, |group, turn| {
                group.offsets.apply_marker(producer, verdict);
                group.sweep_by(cx.now.instant + turn.settings.offsets_retention_check_interval);
            });
        }
    }

    /// Answers for one of the groups from [`split_offset_fetch`](super::split_offset_fetch).
    pub fn offset_fetch(
        &mut self,
        cx: Context,
        version: i16,
        request: &OffsetFetchRequestGroup,
        require_stable: bool,
    ) -> OffsetFetchResponseGroup {
        self.with_group(cx, &request.group_id, |group, turn| {
            group.fetch(turn, version, request, require_stable)
        })
    }

    /// Writes a record that changes nothing. A coordinator that has been replaced, and has yet to hear of it, cannot
    /// commit that.
    pub fn prove_current(&mut self) {
        self.records.push_probe();
    }

    pub fn offset_delete(&mut self, cx: Context, request: &OffsetDeleteRequest) -> OffsetDeleteResponse {
        self.with_group(cx, &request.group_id, |group, turn| group.delete_offsets(turn, request))
            .unwrap_or_else(|code| OffsetDeleteResponse::default().with_error_code(code.code()))
    }

    pub fn list_groups(&self, request: &ListGroupsRequest) -> Vec<ListedGroup> {
        self.groups.iter().filter_map(|(id, group)| group.list(id, request)).collect()
    }

    pub fn describe_group(
        &mut self,
        cx: Context,
        version: i16,
        id: &GroupId,
    ) -> describe_groups_response::DescribedGroup {
        self.with_group(cx, id, |group, _| group.describe_classic(id, version))
    }

    pub fn consumer_group_describe(
        &mut self,
        cx: Context,
        id: &GroupId,
    ) -> consumer_group_describe_response::DescribedGroup {
        self.with_group(cx, id, |group, turn| group.describe_consumer(turn, id))
    }

    pub fn delete_group(&mut self, cx: Context, id: &GroupId) -> DeletableGroupResult {
        let outcome = self.with_group(cx, id, Group::delete);
        DeletableGroupResult::default().with_group_id(id.clone()).with_error_code(error_code(&outcome))
    }

    /// Runs `work` on a group, or on a vacant one if it does not exist, and then books the group's next deadline.
    fn with_group<T>(&mut self, cx: Context, id: &str, work: impl FnOnce(&mut Group, &mut Turn) -> T) -> T {
        self.records.forget_polled();
        let (known, written) = (self.groups.len(), self.records.len());
        let index = find_or_add(&mut self.groups, id);
        let group = &mut self.groups[index];
        let booked = group.next_deadline();
        let mut turn = Turn {
            now: cx.now,
            topics: cx.topics,
            topics_version: self.topics_version,
            settings: &self.settings,
            group_id: id,
            no_room: index == known && known >= self.settings.max_groups,
            records: &mut self.records,
            replies: &mut self.replies,
            random: &mut self.random,
        };
        let outcome = work(group, &mut turn);
        if self.records.len() > written {
            group.sweep_by(cx.now.instant + self.settings.offsets_retention_check_interval);
        }
        let vacant = group.is_vacant();
        let deadline = group.next_deadline().filter(|_| !vacant);
        // A deadline that is due may have been taken off the queue, so it is booked again even if it is the same.
        if (deadline != booked || booked.is_some_and(|booked| booked <= cx.now.instant))
            && let Some((id, _)) = self.groups.get_index(index)
        {
            match deadline {
                Some(deadline) => self.deadlines.set(id.clone(), deadline),
                None => self.deadlines.cancel(id.clone()),
            }
        }
        if vacant {
            self.groups.swap_remove_index(index);
        }
        outcome
    }

    fn with_each_group(&mut self, cx: Context, work: impl Fn(&mut Group, &mut Turn)) {
        for id in self.groups.keys().cloned().collect::<Vec<_>>() {
            self.with_group(cx, &id, &work);
        }
    }
}

pub(super) fn find_or_add(groups: &mut Groups, id: &str) -> usize {
    groups.get_index_of(id.as_bytes()).unwrap_or_else(|| groups.insert_full(own(id), Box::default()).0)
}
