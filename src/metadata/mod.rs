//! What the cluster knows: its brokers, topics, dynamic settings, users, ACLs, quotas and mirrors.
//!
//! The truth is a log of [`Record`]s. An [`Image`] is what replaying a prefix of that log gives, and nothing
//! else changes one. Images share structure, so they are cheap to clone and to compare.
//!
//! A record's effect depends on the image and the record alone. The rules of leadership are here, and not in
//! the controller, so that one short record can move all of a broker's partitions.

mod access;
mod apply;
mod broker;
mod draft;
mod election;
mod image;
mod mirror;
mod partition;
mod policy;
mod record;
mod tally;
#[cfg(test)]
mod tests;
mod topic;

pub use access::{
    Access, AccessChange, Acl, Credential, Entity, EntityName, Flow, Operation, Quota, ResourceType, User,
};
pub use broker::{Broker, BrokerState, Endpoint};
pub use draft::Draft;
pub use image::{Image, TopicChange, fold_separators};
pub use mirror::{
    CopyState, Hidden, Intake, Mirror, MirrorChange, MirrorPhase, MirrorPlan, MirroredTopic, Mirrors,
    SourceLogin, SourceTls, followed, follows_source,
};
pub use partition::{Eligible, LogEnd, Partition, Reassignment, Standing};
pub use policy::{Defaults, POLICY_SETTINGS, Policy};
pub use record::Record;
pub use topic::{Partitions, Topic};

/// Where the coordinators of groups keep their state.
pub const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// The same for transactions.
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";
