//! Kafka's requests: one file for each, and one table that says which are served.

mod api_versions;
mod config_resource;
mod context;
mod create_topics;
mod delete_topics;
mod describe_configs;
mod fetch;
mod init_producer_id;
mod list_offsets;
mod metadata;
mod offset_for_leader_epoch;
mod produce;
mod reply;
mod table;

pub use context::{Call, Context};
pub use reply::{Answer, Hangup, Reply};
pub use table::{Handler, handler};
