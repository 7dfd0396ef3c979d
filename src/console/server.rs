//! The HTTP port: its thread, its connections and their limits.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::{Request, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::{AbortHandle, spawn_blocking};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::Site;
use super::probes::{Probes, STARTING};
use super::watch::Watch;
use crate::api::Policy;
use crate::config::{Address, BrokerConfig, Settings};
use crate::security::{Renewed, tls};
use crate::server;
use crate::shard::Commons;
use crate::types::Failure;

/// For a TLS handshake, for a request's headers, and between two requests.
const HEADER_TIME: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 64 << 10;
/// From a request's headers to those of its response.
const ANSWER_TIME: Duration = Duration::from_secs(60);
/// How long the other end may take no byte of a response.
const STALL_TIME: Duration = Duration::from_secs(30);
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// An extension of every request.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    pub address: SocketAddr,
}

/// The thread runs even with the port off, since other nodes ask this one for its figures. It ends with this.
pub struct Http {
    runtime: Handle,
    port: Option<Arc<Port>>,
    /// Why the default port is not served.
    lack: Option<String>,
    policy: Arc<Policy>,
    _end: oneshot::Sender<Infallible>,
}

struct Port {
    local: SocketAddr,
    certificates: Option<Arc<Renewed<ServerConfig>>>,
    probes: Probes,
    app: OnceLock<TowerToHyperService<Router>>,
}

impl Http {
    /// From now on the probes are answered.
    pub fn start(settings: &Settings, policy: Arc<Policy>, max_connections: usize) -> Result<Self, Failure> {
        let cannot_start = |error| Failure::new(format!("cannot start the thread for HTTP: {error}"));
        let runtime = Builder::new_current_thread().enable_all().thread_name("http").build();
        let (runtime, (end, ended)) = (runtime.map_err(cannot_start)?, oneshot::channel());
        let mut http = Self { runtime: runtime.handle().clone(), port: None, lack: None, policy, _end: end };
        let thread = std::thread::Builder::new().name("http".into());
        thread.spawn(move || drop(runtime.block_on(ended))).map_err(cannot_start)?;

        let config = settings.broker();
        let Some(address) = &config.http.listen else { return Ok(http) };
        let renewed = |config| Renewed::new(config, tls::server_config, Instant::now()).map(Arc::new);
        let certificates = http.policy.config.http_tls.clone().map(renewed).transpose()?;
        match bind(address, config, &http.runtime).map_err(|error| explain(address, &error)) {
            Ok((local, listener)) => {
                let port =
                    Arc::new(Port { local, certificates, probes: Probes::default(), app: OnceLock::new() });
                http.runtime.spawn(port.clone().accept(listener, max_connections));
                http.port = Some(port);
            }
            Err(failure) if config.http.is_chosen => return Err(failure),
            // Several nodes on one machine all start, and the first has the port.
            Err(failure) => http.lack = Some(failure.cause),
        }
        Ok(http)
    }

    pub fn url(&self) -> Option<String> {
        let Port { local, certificates, .. } = &**self.port.as_ref()?;
        Some(format!("{}://{local}", if certificates.is_some() { "https" } else { "http" }))
    }

    /// From now on the node is ready, and everything is answered.
    pub fn serve(&self, listeners: Vec<(SocketAddr, Address)>, commons: Arc<Commons>) {
        let _inside = self.runtime.enter();
        let (watch, settings) = (Watch::start(commons.clone()), commons.settings_at_start.clone());
        if let Some(cause) = &self.lack {
            tracing::warn!(
                "{cause}, so this node has no console or metrics: pass --http HOST:PORT, or --http off"
            );
        }
        let Some(port) = &self.port else { return };
        let (local, https, policy) = (port.local, port.certificates.is_some(), self.policy.clone());
        if policy.config.acls.is_some() && !https && !local.ip().is_loopback() {
            tracing::warn!("passwords reach {local} unencrypted, unless a proxy has TLS: set http.tls=true");
        }
        let (node, quorum) = (settings.broker().node_id, commons.quorum.clone());
        let site = Site { local, https, settings, listeners, commons, policy, watch };
        port.app.get_or_init(|| TowerToHyperService::new(super::app(site.into())));
        port.probes.note_serving(node, quorum);
    }

    pub fn begin_stop(&self) {
        self.port.iter().for_each(|port| port.probes.note_stopping());
    }
}

fn bind(address: &Address, config: &BrokerConfig, runtime: &Handle) -> io::Result<(SocketAddr, TcpListener)> {
    let mut for_peers =
        config.cluster.voters.values().chain(config.cluster.listener.iter().map(|it| &it.bind));
    // That listener is bound later, by this node or by one beside it.
    if !config.http.is_chosen && for_peers.any(|peer| peer.port == address.port) {
        return Err(io::Error::other("the port is a node's for its peers"));
    }
    let (socket, _inside) = (server::bind(address, config)?, runtime.enter());
    Ok((socket.local_addr()?, TcpListener::from_std(socket)?))
}

fn explain(address: &Address, error: &io::Error) -> Failure {
    let cause = match error.kind() {
        ErrorKind::AddrInUse => "the address is in use".into(),
        _ => error.to_string(),
    };
    Failure::new(format!("cannot listen for HTTP on {address}: {cause}"))
        .help("pass --http with a free port on an address of this machine, or --http off")
}

impl Port {
    /// Past the limit the oldest connection ends, so that idle ones cannot keep a probe out.
    async fn accept(self: Arc<Self>, listener: TcpListener, max_connections: usize) {
        let mut open = VecDeque::<AbortHandle>::new();
        loop {
            let Ok((stream, address)) = listener.accept().await else {
                sleep(ACCEPT_BACKOFF).await;
                continue;
            };
            open.retain(|connection| !connection.is_finished());
            open.drain(..(open.len() + 1).saturating_sub(max_connections)).for_each(|oldest| oldest.abort());
            let port = self.clone();
            let connection = tokio::spawn(async move {
                if let Err(error) = port.admit(stream, Caller { address }).await {
                    tracing::debug!("the HTTP connection from {address} ends: {error}");
                }
            });
            open.push_back(connection.abort_handle());
            // The connection that was ended gives its descriptor back before the next is taken.
            tokio::task::yield_now().await;
        }
    }

    async fn admit(&self, stream: TcpStream, caller: Caller) -> io::Result<()> {
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_user_timeout(Some(STALL_TIME))?;
        let Some(certificates) = self.certificates.clone() else {
            return self.converse(stream, caller).await;
        };
        let config = spawn_blocking(move || certificates.current(Instant::now())).await?;
        self.converse(timeout(HEADER_TIME, TlsAcceptor::from(config).accept(stream)).await??, caller).await
    }

    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin, caller: Caller) -> io::Result<()> {
        let service =
            service_fn(|request| async move { Ok::<_, Infallible>(self.answer(request, caller).await) });
        let mut limits = http1::Builder::new();
        limits.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(MAX_HEADER_BYTES);
        limits.serve_connection(TokioIo::new(stream), service).await.map_err(io::Error::other)
    }

    async fn answer(&self, mut request: Request<Incoming>, caller: Caller) -> Response {
        if let Some(response) = self.probes.answer(request.uri().path()) {
            return response;
        }
        let unavailable = |why: &'static str| (StatusCode::SERVICE_UNAVAILABLE, why).into_response();
        let Some(app) = self.app.get() else { return unavailable(STARTING) };
        request.extensions_mut().insert(caller);
        match timeout(ANSWER_TIME, app.call(request)).await {
            Ok(Ok(response)) => response,
            Err(_) => unavailable("the request took too long\n"),
        }
    }
}
