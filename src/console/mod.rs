//! What a node serves over HTTP: the console, metrics for Prometheus, and health probes.
//!
//! None of it runs on a shard. Shards are only sent jobs that copy figures, and never wait for a reader.

mod exporter;
mod probes;
mod server;
mod site;
pub mod watch;

use std::sync::Arc;

use axum::Router;
pub use server::{Caller, Http};
pub use site::Site;

/// Everything but the probes. It is mounted once the node serves.
fn app(site: Arc<Site>) -> Router {
    exporter::routes(site)
}
