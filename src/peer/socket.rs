//! The one place that dials other nodes, and the one that accepts them.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::handshake::{Handshake, VERSIONS, refusal};
use super::tls::Wire;
use super::{Hello, Purpose, Secret, Stream};
use crate::config::{Address, PeerListener, needs_secret};
use crate::types::{Failure, Seldom};

/// For connecting and shaking hands.
const HANDSHAKE_TIME: Duration = Duration::from_secs(5);
/// Past this many, the oldest unfinished handshake ends, so that idle strangers cannot keep a peer out.
const MAX_HANDSHAKES: usize = 256;
const BACKLOG: i32 = 1024;
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
/// Frees the connections of a host that has vanished. Beats notice that long before.
const KEEPALIVE: Duration = Duration::from_secs(10);

/// A connection whose handshake is done.
#[derive(Debug)]
pub struct Greeted {
    pub socket: Box<dyn Wire>,
    pub other: Hello,
    pub purpose: Purpose,
    /// Of the peer protocol.
    pub version: u16,
}

impl Greeted {
    /// Takes the connection off the control thread.
    pub fn into_stream(self) -> io::Result<Stream> {
        let Hello { node, epoch, .. } = self.other;
        let epoch = epoch.ok_or_else(|| io::Error::other(format!("node {node} has not registered yet")))?;
        Ok(Stream { socket: self.socket.detach()?, node, epoch, purpose: self.purpose })
    }
}

pub async fn dial(address: &Address, secret: &Secret, own: &Hello, purpose: Purpose) -> io::Result<Greeted> {
    let dial = async {
        let candidates = Vec::from_iter(lookup_host((address.host.as_str(), address.port)).await?);
        if !secret.is_set() && candidates.iter().any(|candidate| !candidate.ip().is_loopback()) {
            return Err(refusal("it is on another host, and this node has no peer.secret.file"));
        }
        let tcp = TcpStream::connect(&candidates[..]).await?;
        prepare(&tcp)?;
        let mut socket = match secret.certificates.clone() {
            Some(certificates) => certificates.dial(tcp, &address.host).await?,
            None => Box::new(tcp),
        };
        let secret = secret.bound_to(&*socket)?;
        let mut handshake = Handshake::greet(&mut socket, &secret, VERSIONS).await?;
        let other = handshake.as_dialler(own, purpose).await?;
        let version = handshake.version;
        Ok(Greeted { socket, other, purpose, version })
    };
    let silent = |_| io::Error::new(ErrorKind::TimedOut, "it does not answer");
    timeout(HANDSHAKE_TIME, dial).await.map_err(silent)?
}

async fn greet(tcp: TcpStream, secret: &Secret, own: &Hello) -> io::Result<Greeted> {
    prepare(&tcp)?;
    let mut socket = match secret.certificates.clone() {
        Some(certificates) => certificates.accept(tcp).await?,
        None => Box::new(tcp),
    };
    let secret = secret.bound_to(&*socket)?;
    let mut handshake = Handshake::greet(&mut socket, &secret, VERSIONS).await?;
    let (other, purpose) = handshake.as_acceptor(own).await?;
    let version = handshake.version;
    Ok(Greeted { socket, other, purpose, version })
}

fn prepare(socket: &TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    SockRef::from(socket)
        .set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE))
}

#[derive(Debug)]
pub struct Listener {
    /// What other nodes dial.
    pub address: Address,
    socket: std::net::TcpListener,
}

impl Listener {
    pub fn bind(PeerListener { bind, advertised }: &PeerListener, secret: &Secret) -> Result<Self, Failure> {
        let explain = |error: io::Error| {
            let (cause, cure) = match error.kind() {
                ErrorKind::AddrInUse => ("the address is in use".into(), "stop the other node, or pass"),
                _ => (error.to_string(), "name an address of this machine with"),
            };
            Failure::new(format!("cannot listen for peers on {bind}: {cause}"))
                .help(format!("{cure} another --peer-listen"))
        };
        let candidates = (bind.host.as_str(), bind.port).to_socket_addrs().map_err(explain)?;
        let local = candidates.min_by_key(SocketAddr::is_ipv6);
        let local = local.ok_or_else(|| explain(ErrorKind::AddrNotAvailable.into()))?;
        if !secret.is_set() && !local.ip().is_loopback() {
            return Err(needs_secret(format!("this node's peer address is {bind}")));
        }
        let socket = listen(local).map_err(explain)?;
        let port = match advertised.port {
            0 => socket.local_addr().map_err(explain)?.port(),
            port => port,
        };
        Ok(Self { address: Address { host: advertised.host.clone(), port }, socket })
    }

    /// Passes each node that completes the handshake to `welcome`, for ever.
    pub async fn accept(
        self,
        secret: Secret,
        own: impl Fn() -> Hello,
        welcome: impl Fn(Greeted) + Clone + Send + 'static,
    ) -> io::Result<()> {
        let listener = TcpListener::from_std(self.socket)?;
        let (mut handshakes, warnings) =
            (VecDeque::<AbortHandle>::new(), Arc::new(Seldom::every(WARNING_INTERVAL)));
        loop {
            let (socket, from) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    warnings.warn(format_args!("cannot accept a peer: {error}"));
                    sleep(ACCEPT_BACKOFF).await;
                    continue;
                }
            };
            handshakes.retain(|handshake| !handshake.is_finished());
            handshakes.drain(..handshakes.len().saturating_sub(MAX_HANDSHAKES)).for_each(|old| old.abort());
            let (secret, own, welcome, warnings) = (secret.clone(), own(), welcome.clone(), warnings.clone());
            let handshake = tokio::spawn(async move {
                match timeout(HANDSHAKE_TIME, greet(socket, &secret, &own)).await {
                    Ok(Ok(greeted)) => welcome(greeted),
                    Ok(Err(error)) if error.kind() == ErrorKind::PermissionDenied => {
                        warnings.warn(format_args!("refused a peer at {}: {error}", from.ip()));
                    }
                    // Port probes and dials that were given up are no news.
                    _ => {}
                }
            });
            handshakes.push_back(handshake.abort_handle());
        }
    }
}

fn listen(local: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(local), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind(&local.into())?;
    socket.listen(BACKLOG)?;
    socket.set_nonblocking(true)?;
    Ok(socket.into())
}
