//! Our Kafka client, on tokio. It works against any broker that speaks the protocol.
//!
//! A [`Client`] knows the cluster and makes admin calls. A [`Producer`] and a [`Consumer`] each serve one topic
//! over connections of their own, so a long poll never delays anything else.
//!
//! A new call is a method of `Client` in a file of its own: [`Client::retrying`] around
//! [`Client::any_broker`] or [`Client::broker`], or [`Client::on_leaders`] if it concerns partitions.

mod access;
pub mod acl_text;
mod address;
mod admin;
mod alter;
mod browse;
mod cluster;
mod connection;
mod consumer;
mod error;
mod fetched;
pub mod frame;
mod group;
pub mod http;
mod link;
mod login;
mod metadata;
mod mirrors;
mod nodes;
mod offsets;
mod place;
mod producer;
mod raw;
mod reassign;
mod reshape;
mod retry;
mod throttle;
mod transactions;

#[cfg(test)]
pub(crate) mod fake_broker;
#[cfg(test)]
mod tests;

pub use access::User;
pub use address::Address;
pub use admin::{NewTopic, Setting};
pub use browse::{Direction, Found, Search, Searched};
pub use cluster::{Client, Detour};
pub use connection::Connection;
pub use consumer::{Consumer, Isolation};
pub use error::{Error, Result};
pub use fetched::Fetched;
pub use group::{
    Commit, Coordinated, Group, GroupConsumer, GroupLag, GroupSummary, Member, MemberInfo, Move,
    PartitionLag, Protocol, Reset, Target, check_commit, commit_request,
};
pub use link::{Link, Peer, Security, write_frame};
pub use login::{Login, TokenSource};
pub use metadata::{Partition, Topic};
pub use mirrors::{MIRROR_RESOURCE, MirrorOrder, MirrorStatus, PartitionCopy, TopicCopy};
pub use nodes::{Node, Quorum};
pub use offsets::{Offsets, Position};
pub use place::Place;
pub use producer::{Acks, Identity, MAX_IN_FLIGHT, Outgoing, Producer, next_sequence};
pub use raw::{Led, RawBatches, RawFetcher};
pub use reassign::{Moving, PartitionName};
pub use reshape::{
    Health, NewReplica, NodeState, Planner, Relocation, Sizes, Survey, Trouble, throttle_rate,
};
pub use throttle::Throttled;
pub use transactions::{OpenInPartition, Transaction, transactional_id};
