//! Listeners and connections.

mod closed;
mod connection;
mod entrance;
mod frames;
mod listener;
mod outbox;

pub use listener::{Bound, accept_connections, bind, bind_listeners, check_listeners};
