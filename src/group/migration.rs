//! Moves a group between the protocols while its members keep their partitions.

use super::classic::{self, Classic, Snapshot};
use super::consumer::{
    Change, Consumer, Current, GroupEpoch, Holdings, Member, Profile, Progress, TargetEpoch,
};
use super::context::Turn;
use super::protocols::{
    CONSUMER, owned, parse_assignment, parse_subscription, partition_ids, write_assignment,
};
use super::state::Group;
use crate::coordination::Name;
use crate::types::{ErrorCode, Refusal, Timestamp};

impl Group {
    /// Makes this a consumer group, for the first member of that protocol to join.
    pub fn upgrade(&mut self, turn: &mut Turn) -> Result<(), Refusal> {
        turn.check_room()?;
        let members = convertible_members(&self.classic, turn).map_err(|cause| {
            Refusal::new(
                ErrorCode::GroupIdNotFound,
                format!("this classic group cannot be converted: {cause}"),
            )
        })?;
        let epoch = self.classic.generation;
        self.classic.dissolve(turn);
        let group = self.consumer.insert(Box::default());
        group.write(turn, Change::Epoch(Some(GroupEpoch { epoch, topics_hash: 0 })));
        group.write(turn, Change::TargetEpoch(Some(TargetEpoch { epoch, at: Timestamp(0) })));
        for (id, member) in members {
            group.write(turn, Change::Profile(id.clone(), Some(member.profile)));
            group.write(turn, Change::Target(id.clone(), Some(member.target)));
            group.write(turn, Change::Current(id, Some(member.current)));
        }
        group.resume(turn);
        Ok(())
    }

    /// Makes this a classic group again, if only classic members are left.
    pub fn downgrade_if_due(&mut self, turn: &mut Turn) {
        let Some(snapshot) = self.consumer.as_ref().and_then(|group| as_classic(group, turn)) else { return };
        self.dissolve(turn);
        self.classic.write(turn, Some(snapshot));
        self.classic.resume(turn);
    }
}

/// Newcomers are left out. They own nothing, may not know their ids, and will join again.
fn convertible_members(group: &Classic, turn: &Turn) -> Result<Vec<(Name, Member)>, &'static str> {
    if !group.members.is_empty() {
        if !turn.settings.migration_policy.upgrade {
            return Err("group.consumer.migration.policy forbids it");
        }
        if group.protocol_type != CONSUMER {
            return Err("its members are not consumers");
        }
        if group.members.len() > turn.settings.consumer_max_size {
            return Err("it has more members than group.consumer.max.size");
        }
    }
    let members = group.members.iter().filter(|(_, member)| !member.newcomer);
    members.map(|(id, member)| Ok((id.clone(), convert(group, member, turn)?))).collect()
}

fn convert(group: &Classic, member: &classic::Member, turn: &Turn) -> Result<Member, &'static str> {
    let subscription = parse_subscription(member.protocols.metadata(group.protocol.as_ref()));
    let (subscription, assignment) = subscription
        .zip(parse_assignment(member.assignment.clone()))
        .ok_or("a member's subscription or assignment is malformed")?;
    if assignment.user_data.is_some_and(|data| !data.is_empty()) {
        return Err("it uses an assignor with data of its own");
    }
    let epoch = group.generation;
    let named = assignment.assigned_partitions.iter().map(|share| (&share.topic, &share.partitions));
    let target = partition_ids(named, turn.topics);
    let assigned: Holdings = target.iter().map(|partition| (*partition, epoch)).collect();
    // A cooperative member may still be giving up what its last assignment took from it.
    let lost =
        owned(&subscription, turn.topics).into_iter().filter(|partition| !assigned.contains_key(partition));
    let revoking: Holdings = lost.map(|partition| (partition, epoch)).collect();
    let progress = if revoking.is_empty() { Progress::Stable } else { Progress::Revoking };
    let current = Current { epoch, previous_epoch: epoch, progress, assigned, revoking };
    Ok(Member { profile: Profile::of_classic(member, subscription), target, current })
}

fn as_classic(group: &Consumer, turn: &Turn) -> Option<Snapshot> {
    let due = group.support.members() == group.members.len()
        && (1..=turn.settings.classic_max_size).contains(&group.members.len())
        && turn.settings.migration_policy.downgrade;
    if !due {
        return None;
    }
    let convert = |(id, Member { profile, current, .. }): (&Name, &Member)| {
        let classic = profile.classic.as_ref()?;
        let member = classic::Member {
            instance: profile.instance.clone(),
            client_id: profile.client_id.clone(),
            host: profile.host.clone(),
            rebalance_timeout_ms: profile.rebalance_timeout_ms,
            session_timeout_ms: classic.session_timeout_ms,
            protocols: classic.protocols.clone(),
            assignment: write_assignment(current.assigned.keys(), &classic.protocols, turn.topics),
            newcomer: false,
        };
        Some((id.clone(), member))
    };
    let members: Vec<_> = group.members.iter().map(convert).collect::<Option<_>>()?;
    let protocol = group.support.elect(members.iter().map(|(_, member)| &member.protocols))?;
    // No rebalance is needed when a static member of a settled group has only changed its protocol.
    let settled = group.is_up_to_date(turn)
        && group.members.values().all(|member| member.current.is_settled(group.target.epoch))
        && members.iter().all(|(_, member)| member.protocols.names().next() == Some(&protocol));
    Some(Snapshot {
        protocol_type: CONSUMER,
        generation: group.target.epoch,
        protocol: Some(protocol),
        leader: members.first().filter(|_| settled).map(|(id, _)| id.clone()),
        at: turn.now.wall,
        members,
    })
}
