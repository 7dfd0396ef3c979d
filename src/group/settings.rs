//! The coordinator's settings and limits.

use std::time::Duration;

use crate::config::{self, BrokerConfig, MigrationPolicy};

/// The most protocols that a classic member may offer.
pub(super) const MAX_PROTOCOLS: usize = 64;
/// The most different subscriptions with a regex in one group. Each is run over all topics when those change.
pub(super) const MAX_REGEX_SUBSCRIPTIONS: usize = 256;

/// Where a field names a setting of Kafka, it has Kafka's meaning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// `group.initial.rebalance.delay.ms`
    pub initial_rebalance_delay: Duration,
    /// `group.min.session.timeout.ms`
    pub min_session_timeout: Duration,
    /// `group.max.session.timeout.ms`
    pub max_session_timeout: Duration,
    /// `group.max.size`
    pub classic_max_size: usize,
    /// `group.consumer.max.size`
    pub consumer_max_size: usize,
    /// `group.consumer.session.timeout.ms`
    pub consumer_session_timeout: Duration,
    /// `group.consumer.heartbeat.interval.ms`. Members are called back sooner just after their group has changed.
    pub consumer_heartbeat_interval: Duration,
    /// `group.consumer.assignment.interval.ms`
    pub consumer_assignment_interval: Duration,
    /// `group.consumer.assignors`. The first is the default.
    pub consumer_assignors: Vec<Assignor>,
    /// `group.consumer.migration.policy`
    pub migration_policy: MigrationPolicy,
    /// `offsets.retention.minutes`
    pub offsets_retention: Duration,
    /// `offsets.retention.check.interval.ms`
    pub offsets_retention_check_interval: Duration,
    /// `offset.metadata.max.bytes`
    pub offset_metadata_max_size: usize,
    /// Groups in one coordinator. Past it: `POLICY_VIOLATION`.
    pub max_groups: usize,
    /// Ids that a classic group has handed out and not yet seen again. Past it: `GROUP_MAX_SIZE_REACHED`.
    pub max_pending_members: usize,
    /// One member's protocol metadata or topic names. Past it: `MESSAGE_TOO_LARGE`.
    pub max_member_bytes: usize,
    /// The same for a whole group, and again for its assignments. Past it: `MESSAGE_TOO_LARGE`.
    pub max_group_bytes: usize,
    /// Offsets in one group, and partitions in one request. Past it: `INVALID_COMMIT_OFFSET_SIZE`.
    pub max_offsets_per_group: usize,
    /// The text of a subscription's regex. Past it: `INVALID_REGULAR_EXPRESSION`.
    pub max_regex_bytes: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self::of(config::Settings::default().broker())
    }
}

impl Settings {
    pub fn of(BrokerConfig { groups, offsets, .. }: &BrokerConfig) -> Self {
        let assignor =
            |name: &String| [Assignor::Uniform, Assignor::Range].into_iter().find(|it| it.name() == name);
        Self {
            initial_rebalance_delay: groups.initial_rebalance_delay,
            min_session_timeout: groups.min_session_timeout,
            max_session_timeout: groups.max_session_timeout,
            classic_max_size: groups.max_size,
            consumer_max_size: groups.consumer_max_size,
            consumer_session_timeout: groups.consumer_session_timeout,
            consumer_heartbeat_interval: groups.consumer_heartbeat_interval,
            consumer_assignment_interval: groups.consumer_assignment_interval,
            consumer_assignors: groups.consumer_assignors.iter().filter_map(assignor).collect(),
            migration_policy: groups.migration_policy,
            offsets_retention: offsets.retention,
            offsets_retention_check_interval: offsets.retention_check_interval,
            offset_metadata_max_size: offsets.metadata_max_bytes,
            max_groups: groups.max_groups,
            max_pending_members: 10_000,
            max_member_bytes: 1 << 20,
            max_group_bytes: 32 << 20,
            max_offsets_per_group: 200_000,
            max_regex_bytes: 32 << 10,
        }
    }
}

/// A way to share partitions among the members of a consumer group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assignor {
    /// Even shares, with few partitions moved.
    Uniform,
    /// A run of each topic's partitions, so that equal topics are split alike.
    Range,
}

impl Assignor {
    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }
}
