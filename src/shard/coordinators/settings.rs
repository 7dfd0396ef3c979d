//! The node's settings, in a coordinator's terms.

use crate::config::BrokerConfig;
use crate::group::{Assignor, MigrationPolicy, Settings};
use crate::txn;

pub fn of_groups(BrokerConfig { groups, offsets, .. }: &BrokerConfig) -> Settings {
    let assignor =
        |name: &String| [Assignor::Uniform, Assignor::Range].into_iter().find(|it| it.name() == name);
    Settings {
        initial_rebalance_delay: groups.initial_rebalance_delay,
        min_session_timeout: groups.min_session_timeout,
        max_session_timeout: groups.max_session_timeout,
        classic_max_size: groups.max_size,
        consumer_max_size: groups.consumer_max_size,
        consumer_session_timeout: groups.consumer_session_timeout,
        consumer_heartbeat_interval: groups.consumer_heartbeat_interval,
        consumer_assignment_interval: groups.consumer_assignment_interval,
        consumer_assignors: groups.consumer_assignors.iter().filter_map(assignor).collect(),
        migration_policy: match (groups.migration_policy.upgrade, groups.migration_policy.downgrade) {
            (true, true) => MigrationPolicy::Bidirectional,
            (true, false) => MigrationPolicy::Upgrade,
            (false, true) => MigrationPolicy::Downgrade,
            (false, false) => MigrationPolicy::Disabled,
        },
        offsets_retention: offsets.retention,
        offsets_retention_check_interval: offsets.retention_check_interval,
        offset_metadata_max_size: offsets.metadata_max_bytes,
        max_groups: groups.max_groups,
        ..Settings::default()
    }
}

pub fn of_transactions(BrokerConfig { transactions, .. }: &BrokerConfig) -> txn::Settings {
    txn::Settings {
        max_timeout: transactions.max_timeout,
        id_expiration: transactions.id_expiration,
        max_ids: transactions.max_ids,
        ..txn::Settings::default()
    }
}
