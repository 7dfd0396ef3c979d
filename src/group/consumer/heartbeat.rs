//! ConsumerGroupHeartbeat.

use std::time::Duration;

use kafka_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest as Request, ConsumerGroupHeartbeatResponse as Response,
};

use super::{Change, Consumer, Current, Holdings, Profile, Progress, Subscription};
use crate::coordination::{MAX_NAME_BYTES, Name, compile_pattern, own};
use crate::group::Caller;
use crate::group::context::Turn;
use crate::group::protocols::by_topic;
use crate::types::{ErrorCode, PartitionId, Refusal, TopicId};

const JOIN: i32 = 0;
const LEAVE: i32 = -1;
/// A static member leaves, and its partitions wait for its return.
const PAUSE: i32 = -2;

/// How soon members are called back while their group is changing.
const BRISK_INTERVAL: Duration = Duration::from_millis(500);

/// A member that has not confirmed its assignment in this time is told again. librdkafka gives up on a reply after one
/// interval, and does not ask for what it has missed.
const REMINDER: Duration = Duration::from_secs(1);

/// Checks all that can be checked before the group is made or converted.
pub fn check_heartbeat(
    turn: &Turn,
    group: Option<&Consumer>,
    version: i16,
    request: &Request,
) -> Result<(), Refusal> {
    let settings = turn.settings;
    if let Some(cause) = flaw(version, request) {
        return Err(Refusal::new(ErrorCode::InvalidRequest, cause));
    }
    let assignors = settings.consumer_assignors.iter().map(|assignor| assignor.name());
    if request.server_assignor.as_ref().is_some_and(|asked| assignors.clone().all(|name| asked != name)) {
        let cause = format!("no such assignor: choose from {}", assignors.collect::<Vec<_>>().join(", "));
        return Err(Refusal::new(ErrorCode::UnsupportedAssignor, cause));
    }
    let names = request.subscribed_topic_names.iter().flatten();
    if names.map(|name| name.len() + 1).sum::<usize>() > settings.max_member_bytes {
        let cause = format!("the subscribed topic names exceed {} bytes", settings.max_member_bytes);
        return Err(Refusal::new(ErrorCode::MessageTooLarge, cause));
    }
    let invalid = |cause: String| Refusal::new(ErrorCode::InvalidRegularExpression, cause);
    match &request.subscribed_topic_regex {
        Some(regex) if regex.len() > settings.max_regex_bytes => {
            Err(invalid(format!("the regex is longer than {} bytes", settings.max_regex_bytes)))
        }
        Some(regex)
            if !regex.is_empty() && !group.is_some_and(|group| group.subscriptions.has_regex(regex)) =>
        {
            // The last line names the fault. The ones before it repeat the pattern, which may be long.
            compile_pattern(regex)
                .map(drop)
                .map_err(|e| invalid(e.to_string().lines().last().unwrap_or_default().into()))
        }
        _ => Ok(()),
    }
}

fn flaw(version: i16, request: &Request) -> Option<&'static str> {
    let epoch = request.member_epoch;
    let optional_ids = || request.instance_id.iter().chain(&request.rack_id);
    let subscribes = request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
    let owns_nothing = request.topic_partitions.as_ref().is_some_and(Vec::is_empty);
    let needs_id = version >= 1 || epoch > JOIN || epoch == LEAVE;
    let flaws = [
        (request.group_id.trim().is_empty(), "the group id is empty"),
        (needs_id && request.member_id.trim().is_empty(), "the member id is empty"),
        (optional_ids().any(|id| id.trim().is_empty()), "the instance id or the rack id is empty"),
        (optional_ids().chain([&request.member_id]).any(|id| id.len() > MAX_NAME_BYTES), "an id is too long"),
        (epoch < PAUSE, "the member epoch is below -2"),
        (epoch == PAUSE && request.instance_id.is_none(), "only a static member can leave with epoch -2"),
        (
            epoch == JOIN && request.rebalance_timeout_ms == -1,
            "a joining member must give a rebalance timeout",
        ),
        (epoch == JOIN && !owns_nothing, "a joining member must give an empty list of partitions"),
        (epoch == JOIN && !subscribes, "a joining member must give topic names or a regex"),
    ];
    flaws.into_iter().find_map(|(flawed, cause)| flawed.then_some(cause))
}

impl Consumer {
    pub fn heartbeat(
        &mut self,
        turn: &mut Turn,
        caller: Caller,
        request: &Request,
    ) -> Result<Response, Refusal> {
        let owned = owned(request);
        let (id, predecessor, base) = match request.member_epoch {
            LEAVE | PAUSE => return self.leave(turn, request),
            JOIN => {
                let id = match request.member_id.as_str() {
                    "" => turn.new_member_id(caller.client_id),
                    id => own(id),
                };
                let predecessor = self.released_predecessor(&id, request)?;
                (id, predecessor, Profile::default())
            }
            epoch => {
                let id = self.identify(&request.member_id, request.instance_id.as_ref())?;
                let member = &self.members[&id];
                check_epoch(&member.current, epoch, owned.as_deref())?;
                (id, None, member.profile.clone())
            }
        };
        self.enrol(turn, &id, predecessor.as_ref(), updated(base, caller, request))?;
        let changed = self.reconcile(turn, &id, owned.as_deref());
        self.renew_session(turn, &id);
        let tells = self.must_tell(turn, &id, changed, owned.as_deref());

        // A client sends every field when it joins, and after an error or a timeout, when it may have missed a reply.
        let subscribes = request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
        let full = request.rebalance_timeout_ms != -1 && subscribes && owned.is_some();
        let current = &self.members[&id].current;
        Ok(Response::default()
            .with_member_epoch(current.epoch)
            .with_heartbeat_interval_ms(
                self.interval(turn, current).as_millis().try_into().unwrap_or(i32::MAX),
            )
            .with_assignment((tells || full).then(|| assignment(&current.assigned)))
            .with_member_id(Some(id)))
    }

    /// Whether the member's assignment has `changed`, or the reply that said so seems to be lost.
    fn must_tell(&mut self, turn: &Turn, id: &Name, changed: bool, owned: Option<&[PartitionId]>) -> bool {
        let assigned = &self.members[id].current.assigned;
        let confirms = |owned: &[PartitionId]| {
            owned.len() == assigned.len() && owned.iter().all(|partition| assigned.contains_key(partition))
        };
        if owned.is_some_and(confirms) {
            self.unconfirmed.remove(id);
        } else if changed {
            self.unconfirmed.insert(id.clone(), turn.now.instant);
        }
        changed || self.unconfirmed.get(id).is_some_and(|&told| turn.now.instant >= told + REMINDER)
    }

    /// The member that had this instance id before. It must have left, unless it is a classic one, which never does.
    fn released_predecessor(&self, id: &Name, request: &Request) -> Result<Option<Name>, Refusal> {
        let holder = request.instance_id.as_ref().and_then(|instance| self.instances.get(instance));
        let Some(holder) = holder.filter(|holder| *holder != id) else { return Ok(None) };
        let member = &self.members[holder];
        if member.current.epoch != PAUSE && member.profile.classic.is_none() {
            let cause = format!("member {holder:?} still has this instance id");
            return Err(Refusal::new(ErrorCode::UnreleasedInstanceId, cause));
        }
        Ok(Some(holder.clone()))
    }

    fn leave(&mut self, turn: &mut Turn, request: &Request) -> Result<Response, Refusal> {
        let id = self.identify(&request.member_id, request.instance_id.as_ref())?;
        if request.member_epoch == PAUSE {
            // Its successor starts again from epoch 0, and has held these partitions from then on.
            let assigned =
                self.members[&id].current.assigned.keys().map(|partition| (*partition, 0)).collect();
            let paused = Current { epoch: PAUSE, assigned, ..Current::default() };
            self.write(turn, Change::Current(id.clone(), Some(paused)));
            self.time_revocation(turn, &id);
        } else {
            self.evict(turn, &id);
        }
        Ok(Response::default().with_member_id(Some(id)).with_member_epoch(request.member_epoch))
    }

    /// A partition moves only as fast as its old and its new owner call in. Changes come in bursts, so the interval
    /// is short after one and doubles while the group is quiet. A member that awaits partitions keeps it short until
    /// their holders have had time to call.
    fn interval(&self, turn: &Turn, member: &Current) -> Duration {
        let usual = turn.settings.consumer_heartbeat_interval;
        let Some(quiet) = self.changed_at.map(|at| turn.now.instant.duration_since(at)) else { return usual };
        let awaits = member.progress == Progress::Awaiting && quiet < usual.saturating_mul(2);
        usual.min(if awaits { BRISK_INTERVAL } else { quiet.max(BRISK_INTERVAL) })
    }
}

/// The previous epoch is good if the member merely missed a reply, and owns nothing that it should not.
fn check_epoch(current: &Current, epoch: i32, owned: Option<&[PartitionId]>) -> Result<(), Refusal> {
    let within =
        || owned.is_some_and(|owned| owned.iter().all(|partition| current.assigned.contains_key(partition)));
    if epoch == current.epoch || epoch < current.epoch && epoch == current.previous_epoch && within() {
        return Ok(());
    }
    let cause =
        format!("the member's epoch is {}, not {epoch}: give up all partitions and rejoin", current.epoch);
    Err(Refusal::new(ErrorCode::FencedMemberEpoch, cause))
}

/// A field that the request leaves out keeps its value.
fn updated(base: Profile, caller: Caller, request: &Request) -> Profile {
    let or = |new: &Option<Name>, old: Option<Name>| new.as_deref().map(own).or(old);
    let subscription = match (&request.subscribed_topic_names, &request.subscribed_topic_regex) {
        (None, None) => base.subscription,
        (names, regex) => {
            let names = names.as_ref().map(|names| names.iter().map(|name| own(name)).collect());
            let old = base.subscription;
            Subscription::new(names.unwrap_or_else(|| old.names.clone()), or(regex, old.regex.clone()))
        }
    };
    Profile {
        instance: or(&request.instance_id, base.instance),
        rack: or(&request.rack_id, base.rack),
        client_id: caller.client_id(),
        host: caller.host(),
        subscription,
        rebalance_timeout_ms: match request.rebalance_timeout_ms {
            -1 => base.rebalance_timeout_ms,
            timeout => timeout,
        },
        assignor: or(&request.server_assignor, base.assignor),
        classic: None,
    }
}

fn owned(request: &Request) -> Option<Vec<PartitionId>> {
    let partitions = request.topic_partitions.as_ref()?.iter().flat_map(|owned| {
        owned.partitions.iter().map(|&index| PartitionId { topic: TopicId(owned.topic_id), index })
    });
    Some(partitions.collect())
}

fn assignment(assigned: &Holdings) -> Assignment {
    let topics = by_topic(assigned.keys()).into_iter();
    let topics =
        topics.map(|(id, indexes)| TopicPartitions::default().with_topic_id(id.0).with_partitions(indexes));
    Assignment::default().with_topic_partitions(topics.collect())
}
