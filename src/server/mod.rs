//! Listeners and connections.

mod closed;
mod connection;
mod entrance;
mod frames;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod listener;
mod outbox;

pub use listener::{Bound, accept_connections, bind, bind_listeners, check_listeners};
