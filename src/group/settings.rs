//! The coordinator's settings and limits.

use std::time::Duration;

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
        Self {
            initial_rebalance_delay: Duration::from_millis(100),
            min_session_timeout: Duration::from_secs(6),
            max_session_timeout: Duration::from_mins(30),
            classic_max_size: 10_000,
            consumer_max_size: 10_000,
            consumer_session_timeout: Duration::from_secs(45),
            consumer_heartbeat_interval: Duration::from_secs(5),
            consumer_assignment_interval: Duration::from_millis(100),
            consumer_assignors: vec![Assignor::Uniform, Assignor::Range],
            migration_policy: MigrationPolicy::Bidirectional,
            offsets_retention: Duration::from_hours(7 * 24),
            offsets_retention_check_interval: Duration::from_mins(10),
            offset_metadata_max_size: 4096,
            max_groups: 100_000,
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

/// Which way a group with members may move between the classic and the consumer protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MigrationPolicy {
    Bidirectional,
    Upgrade,
    Downgrade,
    Disabled,
}

impl MigrationPolicy {
    pub(super) fn upgrades(self) -> bool {
        matches!(self, Self::Bidirectional | Self::Upgrade)
    }

    pub(super) fn downgrades(self) -> bool {
        matches!(self, Self::Bidirectional | Self::Downgrade)
    }
}
