//! Why a connection ends.

use std::io;
use std::net::SocketAddr;

use crate::api::{CLOSURES, Hangup};

#[derive(Debug, thiserror::Error)]
pub enum Closed {
    #[error("the client closed it")]
    ByPeer,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the node is stopping")]
    Stopping,
    #[error("it was idle for connections.max.idle.ms")]
    Idle,
    #[error(
        "a frame claims {claimed} bytes, and socket.request.max.bytes (before a login, sasl.server.max.receive.size) is {limit}; is the client using HTTP?"
    )]
    Oversized { claimed: usize, limit: usize },
    #[error("the client speaks TLS, and this listener does not")]
    UnexpectedTls,
    #[error("TLS failed: {0}")]
    Tls(String),
    #[error("it did not finish its TLS handshake and its login within connections.max.login.ms")]
    SlowLogin,
    #[error("a request arrives too slowly")]
    SlowFrame,
    #[error("a request has stopped halfway, and its memory is needed")]
    StalledFrame,
    #[error("the client does not read its replies, and their memory is needed")]
    NotReading,
    #[error(transparent)]
    Request(#[from] Hangup),
}

impl Closed {
    pub fn log(&self, peer: SocketAddr) {
        match self {
            // The last has a line of its own already.
            Self::ByPeer
            | Self::Io(_)
            | Self::Stopping
            | Self::Idle
            | Self::Request(Hangup::LoginFailed(_)) => {
                tracing::debug!("the connection from {peer} ends: {self}");
            }
            _ => CLOSURES.log(format_args!("from {peer}: {self}")),
        }
    }
}
