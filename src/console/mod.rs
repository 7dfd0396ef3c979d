//! What a node serves over HTTP: the console, metrics for Prometheus, and health probes.
//!
//! None of it runs on a shard. Shards are only sent jobs that copy figures, and never wait for a reader.

mod cookies;
mod desk;
mod exporter;
mod gate;
mod guard;
mod input;
mod outcome;
mod pages;
mod probes;
mod reach;
mod routes;
mod server;
mod sessions;
mod site;
mod view;
pub mod watch;

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
pub use server::{Caller, Http};
pub use site::Site;

/// Everything but the probes. It is mounted once the node serves.
fn app(site: Arc<Site>) -> Router {
    let guard = from_fn_with_state(Arc::new(guard::Guard::new(&site)), guard::screen);
    exporter::routes(site.clone()).merge(desk::routes(site)).layer(guard)
}
