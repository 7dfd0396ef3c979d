//! An open socket to a broker, and the request versions that both sides know.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};
use kafka_protocol::protocol::Request;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsConnector;

use super::frame::{self, Frames};
use super::{Address, Error, Login, Result};
use crate::security::tls;

/// rustls would otherwise read a socket four kilobytes at a time.
const TLS_READ_BYTES: usize = 128 << 10;

#[derive(Clone, Default)]
pub struct Security {
    pub tls: Option<Arc<rustls::ClientConfig>>,
    pub login: Option<Arc<Login>>,
}

/// What is written may wait until it is flushed.
pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

/// For callers that write frames themselves. Others turn it into a [`Connection`](super::Connection), which also
/// renews its login.
pub struct Link {
    pub stream: Box<dyn Stream>,
    pub frames: Frames,
    pub peer: Peer,
    pub(super) renewal: Option<(Arc<Login>, Instant)>,
}

/// The broker at the other end.
#[derive(Clone)]
pub struct Peer {
    pub(super) address: Address,
    versions: Vec<ApiVersion>,
}

impl Link {
    pub async fn open(address: &Address, patience: Duration, security: &Security) -> Result<Self> {
        Self::open_at(address, address, patience, security).await
    }

    /// Dials `socket`, and takes whoever answers for the broker at `address`.
    pub(super) async fn open_at(
        socket: &Address,
        address: &Address,
        patience: Duration,
        security: &Security,
    ) -> Result<Self> {
        let unreachable = |cause| Error::Unreachable { address: address.clone(), cause };
        let open = async {
            let stream = TcpStream::connect((socket.host.as_str(), socket.port)).await;
            let stream = stream.and_then(|stream| stream.set_nodelay(true).map(|()| stream));
            let stream = stream.map_err(|error| unreachable(error.to_string()))?;
            let peer = Peer { address: address.clone(), versions: Vec::new() };
            let stream = match &security.tls {
                Some(config) => peer.shake_hands(stream, config.clone()).await?,
                None => Box::new(stream),
            };
            let mut link = Self { stream, frames: Frames::default(), peer, renewal: None };
            link.negotiate().await?;
            if let Some(login) = &security.login {
                let due = login.run(&link.peer.clone(), &mut link).await?;
                link.renewal = due.map(|due| (login.clone(), due));
            }
            Ok(link)
        };
        timeout(patience, open).await.map_err(|_| unreachable(silence(patience).to_string()))?
    }

    /// Asks in version 0, which every broker answers, so that one round trip is always enough.
    async fn negotiate(&mut self) -> Result<()> {
        let request = frame::encode(&ApiVersionsRequest::default(), 0).map_err(|e| self.peer.violation(e))?;
        let reply = self.round_trip(request).await.map_err(|error| self.peer.lost(&error))?;
        let reply = frame::decode::<ApiVersionsRequest>(reply, 0, 0).map_err(|e| self.peer.violation(e))?;
        Error::check(reply.error_code, None, || self.peer.address.to_string())?;
        self.peer.versions = reply.api_keys;
        Ok(())
    }
}

/// Sends a frame and gives the reply to it.
pub(super) trait RoundTrip {
    fn round_trip(&mut self, frame: Vec<u8>) -> impl Future<Output = io::Result<Bytes>> + Send;
}

impl RoundTrip for Link {
    async fn round_trip(&mut self, frame: Vec<u8>) -> io::Result<Bytes> {
        write_frame(&mut self.stream, &frame).await?;
        self.frames.next(&mut self.stream).await
    }
}

pub async fn write_frame(stream: &mut (impl AsyncWrite + Unpin), frame: &[u8]) -> io::Result<()> {
    stream.write_all(frame).await?;
    stream.flush().await
}

impl Peer {
    async fn shake_hands(
        &self,
        stream: TcpStream,
        config: Arc<rustls::ClientConfig>,
    ) -> Result<Box<dyn Stream>> {
        let host = ServerName::try_from(self.address.host.clone())
            .map_err(|error| self.violation(error.to_string()))?;
        match TlsConnector::from(config).connect(host, BufReader::with_capacity(TLS_READ_BYTES, stream)).await
        {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(self.lost(&error)),
            Err(_) => Err(self
                .lost(&io::Error::other("it closed it during the TLS handshake, so it may not speak TLS"))),
        }
    }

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
        if let Some(error) = error.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
            return error.clone();
        }
        if let Some(error) = error.get_ref().and_then(|inner| inner.downcast_ref()) {
            return Error::Tls { address: self.address.clone(), cause: tls::explain(error) };
        }
        match error.kind() {
            io::ErrorKind::InvalidData => self.violation(error.to_string()),
            _ => Error::Disconnected { address: self.address.clone(), cause: error.to_string() },
        }
    }
}

pub(super) fn silence(patience: Duration) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {}", humantime::format_duration(patience)))
}
