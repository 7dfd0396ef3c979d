//! Listeners and connections.

mod connection;
mod frames;
mod listener;
mod outbox;

pub use listener::{Bound, accept_connections};
