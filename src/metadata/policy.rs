//! The settings that elections depend on. Every node must read them alike, so they come from the image alone.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::config::{Overrides, Settings, default_min_insync_replicas};

const MIN_IN_SYNC: &str = "min.insync.replicas";
const WRITE_CACHING: &str = "write.caching";
const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";

/// Their names, which are the same on a topic and on a broker.
pub const POLICY_SETTINGS: [&str; 3] = [MIN_IN_SYNC, WRITE_CACHING, UNCLEAN_ELECTION];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// `None` follows the replication factor.
    pub min_in_sync: Option<usize>,
    pub write_caching: bool,
    pub unclean_election: bool,
}

/// The controller's settings, as far as other nodes need them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Defaults {
    /// Of a topic that overrides nothing.
    pub policy: Policy,
    pub return_leaders: bool,
}

impl Policy {
    pub(super) fn overridden(self, configs: &Overrides) -> Self {
        fn read<T: FromStr>(configs: &Overrides, name: &str) -> Option<T> {
            configs.get(name)?.parse().ok()
        }
        Self {
            min_in_sync: read(configs, MIN_IN_SYNC).or(self.min_in_sync),
            write_caching: read(configs, WRITE_CACHING).unwrap_or(self.write_caching),
            unclean_election: read(configs, UNCLEAN_ELECTION).unwrap_or(self.unclean_election),
        }
    }

    /// At most the replication factor, as in Kafka.
    pub fn min_in_sync(self, replication_factor: usize) -> usize {
        let wanted = self.min_in_sync.unwrap_or_else(|| default_min_insync_replicas(replication_factor));
        wanted.min(replication_factor).max(1)
    }
}

impl Defaults {
    pub fn of(settings: &Settings) -> Self {
        let topic = settings.topic(&Overrides::new());
        let policy = Policy {
            min_in_sync: topic.explicit_min_insync_replicas,
            write_caching: topic.write_caching,
            unclean_election: topic.unclean_election,
        };
        Self { policy, return_leaders: settings.broker().replication.return_leaders }
    }
}

impl Default for Defaults {
    fn default() -> Self {
        Self { policy: Policy::default(), return_leaders: true }
    }
}
