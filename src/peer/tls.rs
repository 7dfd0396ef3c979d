//! TLS between nodes. It comes before the handshake, whose proofs then hold only within this one TLS session.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Instant;

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::spawn_blocking;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use super::handshake::refusal;
use crate::config::TlsConfig;
use crate::security::{Renewed, tls};
use crate::types::Failure;

const BINDING_LABEL: &[u8] = b"EXPORTER-Channel-Binding";

/// A connection that no thread owns. It is non-blocking.
#[derive(Debug)]
pub struct Detached {
    pub tcp: std::net::TcpStream,
    pub tls: Option<Box<rustls::Connection>>,
}

pub trait Wire: AsyncRead + AsyncWrite + Send + Sync + Unpin + std::fmt::Debug {
    /// What has been written must be flushed first.
    fn detach(self: Box<Self>) -> io::Result<Detached>;

    /// A value that only the two ends of this TLS session have.
    fn binding(&self) -> io::Result<Option<[u8; 32]>>;
}

impl Wire for TcpStream {
    fn detach(self: Box<Self>) -> io::Result<Detached> {
        Ok(Detached { tcp: self.into_std()?, tls: None })
    }

    fn binding(&self) -> io::Result<Option<[u8; 32]>> {
        Ok(None)
    }
}

impl Wire for TlsStream<TcpStream> {
    fn detach(self: Box<Self>) -> io::Result<Detached> {
        fn parts(parts: (TcpStream, impl Into<rustls::Connection>)) -> io::Result<Detached> {
            Ok(Detached { tcp: parts.0.into_std()?, tls: Some(Box::new(parts.1.into())) })
        }
        match *self {
            Self::Client(stream) => parts(stream.into_inner()),
            Self::Server(stream) => parts(stream.into_inner()),
        }
    }

    fn binding(&self) -> io::Result<Option<[u8; 32]>> {
        let exported = match self {
            Self::Client(stream) => stream.get_ref().1.export_keying_material([0; 32], BINDING_LABEL, None),
            Self::Server(stream) => stream.get_ref().1.export_keying_material([0; 32], BINDING_LABEL, None),
        };
        exported.map(Some).map_err(io::Error::other)
    }
}

pub(super) struct Certificates {
    dialling: Renewed<ClientConfig>,
    accepting: Renewed<ServerConfig>,
}

impl std::fmt::Debug for Certificates {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Certificates").finish_non_exhaustive()
    }
}

impl Certificates {
    pub fn load(config: TlsConfig) -> Result<Arc<Self>, Failure> {
        let dialling = Renewed::new(config.clone(), tls::client_config, Instant::now())?;
        Ok(Arc::new(Self { dialling, accepting: Renewed::new(config, tls::server_config, Instant::now())? }))
    }

    pub async fn dial(self: Arc<Self>, tcp: TcpStream, host: &str) -> io::Result<Box<dyn Wire>> {
        let host = ServerName::try_from(host.to_owned()).map_err(|error| refusal(error.to_string()))?;
        let config = spawn_blocking(move || self.dialling.current(Instant::now())).await?;
        Ok(Box::new(TlsStream::from(TlsConnector::from(config).connect(host, tcp).await.map_err(explain)?)))
    }

    pub async fn accept(self: Arc<Self>, tcp: TcpStream) -> io::Result<Box<dyn Wire>> {
        let config = spawn_blocking(move || self.accepting.current(Instant::now())).await?;
        Ok(Box::new(TlsStream::from(TlsAcceptor::from(config).accept(tcp).await.map_err(explain)?)))
    }
}

/// Turns a failure of TLS into a refusal, and leaves other errors as they are.
pub(super) fn explain(error: io::Error) -> io::Error {
    let cause = error
        .get_ref()
        .and_then(|inner| inner.downcast_ref())
        .filter(|_| error.kind() == ErrorKind::InvalidData);
    cause.map(|cause| refusal(format!("TLS failed: {}", tls::explain(cause)))).unwrap_or(error)
}
