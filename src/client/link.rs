//! An open socket to a broker, and the request versions that both sides know.

use std::io;
use std::time::Duration;

use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};
use kafka_protocol::protocol::Request;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::frame::{self, Frames};
use super::{Address, Error, Result};

/// For callers that write frames themselves. Others turn it into a [`Connection`](super::Connection).
pub struct Link {
    pub stream: TcpStream,
    pub frames: Frames,
    pub peer: Peer,
}

/// The broker at the other end.
#[derive(Clone)]
pub struct Peer {
    address: Address,
    versions: Vec<ApiVersion>,
}

impl Link {
    pub async fn open(address: &Address, patience: Duration) -> Result<Self> {
        let unreachable = |cause| Error::Unreachable { address: address.clone(), cause };
        let open = async {
            let stream = TcpStream::connect((address.host.as_str(), address.port)).await;
            let stream = stream.map_err(|error| unreachable(error.to_string()))?;
            let peer = Peer { address: address.clone(), versions: Vec::new() };
            Self { stream, frames: Frames::default(), peer }.negotiate().await
        };
        timeout(patience, open).await.map_err(|_| unreachable(silence(patience).to_string()))?
    }

    /// Asks in version 0, which every broker answers, so that one round trip is always enough.
    async fn negotiate(mut self) -> Result<Self> {
        let request = frame::encode(&ApiVersionsRequest::default(), 0).map_err(|e| self.peer.violation(e))?;
        let exchange = async {
            self.stream.set_nodelay(true)?;
            self.stream.write_all(&request).await?;
            self.frames.next(&mut self.stream).await
        };
        let reply = exchange.await.map_err(|error| self.peer.lost(&error))?;
        let reply = frame::decode::<ApiVersionsRequest>(reply, 0, 0).map_err(|e| self.peer.violation(e))?;
        Error::check(reply.error_code, None, || self.peer.address.to_string())?;
        self.peer.versions = reply.api_keys;
        Ok(self)
    }
}

impl Peer {
    /// The newest version of `R` that both sides know.
    pub fn version<R: Request>(&self) -> Result<i16> {
        let theirs = self.versions.iter().find(|api| api.api_key == R::KEY);
        let shared =
            theirs.map(|api| api.min_version.max(R::VERSIONS.min)..=api.max_version.min(R::VERSIONS.max));
        shared.and_then(Iterator::max).ok_or_else(|| {
            let name = ApiKey::try_from(R::KEY).map_or(R::KEY.to_string(), |key| format!("{key:?}"));
            self.violation(format!("it does not serve {name} in a version that this client knows"))
        })
    }

    pub fn violation(&self, cause: impl Into<String>) -> Error {
        Error::Protocol { address: self.address.clone(), cause: cause.into() }
    }

    pub fn lost(&self, error: &io::Error) -> Error {
        match error.kind() {
            io::ErrorKind::InvalidData => self.violation(error.to_string()),
            _ => Error::Disconnected { address: self.address.clone(), cause: error.to_string() },
        }
    }
}

pub(super) fn silence(patience: Duration) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {}", humantime::format_duration(patience)))
}
