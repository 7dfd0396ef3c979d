//! Connections between nodes.
//!
//! Each begins with a handshake, in which both ends prove the shared secret and say who they are. A control
//! connection then carries calls, and a replication connection is handed to a shard.

mod calls;
mod channel;
mod frame;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod handshake;
mod outgoing;
mod pushes;
mod secret;
mod socket;
#[cfg(test)]
mod tests;
mod tls;

pub use calls::{CallError, Caller, answer_calls};
pub use channel::{Channel, Frames};
pub use frame::MAX_MESSAGE_BYTES;
pub use handshake::{Hello, MIRRORS_SINCE};
pub use outgoing::Outgoing;
pub use pushes::{Answer, Pause, Pushes};
pub use secret::Secret;
use serde::{Deserialize, Serialize};
pub use socket::{Greeted, Listener, dial};
pub use tls::Detached;

use crate::types::{BrokerEpoch, NodeId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    Control,
    /// `shard` is the dialler's.
    Replication {
        shard: usize,
    },
    /// The markers and checks of transactions.
    Errands {
        shard: usize,
    },
    /// Questions for metrics and the console. A release that lacks it closes the connection.
    Figures,
}

/// A connection between two registered nodes.
#[derive(Debug)]
pub struct Stream {
    /// With nothing taken from it past the handshake.
    pub socket: Detached,
    pub node: NodeId,
    /// The other end's run.
    pub epoch: BrokerEpoch,
    pub purpose: Purpose,
}
