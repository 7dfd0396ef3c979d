//! Binds a listener, and deals its connections to the shards.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use socket2::{Domain, Socket, TcpKeepalive, Type};

use super::closed::Closed;
use super::connection;
use super::entrance::{Crowd, Entrance, Place};
use crate::api::{Context, Policy};
use crate::config::{Address, BrokerConfig, Listener, Settings};
use crate::runtime::{self, sleep, spawn, timeout_at, yield_now};
use crate::shard::Shard;
use crate::types::{Failure, Seldom};

/// How long accepting rests after an error, such as a lack of descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
const KEEPALIVE_AFTER: Duration = Duration::from_secs(120);

pub struct Bound {
    pub listener: Listener,
    pub local: SocketAddr,
    socket: runtime::Listener,
    entrance: Arc<Entrance>,
    crowd: Arc<Crowd>,
}

/// Binds the listeners for clients, and reads the certificates, passwords and keys that they need.
pub fn bind_listeners(settings: &Settings, policy: &Arc<Policy>) -> Result<Vec<Bound>, Failure> {
    let (config, crowd) = (settings.broker(), Arc::<Crowd>::default());
    let bound = config.listeners.iter().map(|listener| {
        let entrance = Entrance::new(policy, policy.config.listeners[&listener.name].clone())?.into();
        let bound = bind(&listener.bind, config)
            .and_then(|socket| Ok((socket.local_addr()?, runtime::Listener::new(socket)?)));
        let (local, socket) = bound.map_err(|error| explain(&listener.bind, &error))?;
        Ok(Bound { listener: listener.clone(), local, socket, entrance, crowd: crowd.clone() })
    });
    bound.collect()
}

/// Reads what [`bind_listeners`] reads, and binds nothing.
pub fn check_listeners(policy: &Arc<Policy>) -> Result<(), Failure> {
    policy
        .config
        .listeners
        .values()
        .try_for_each(|security| Entrance::new(policy, security.clone()).map(drop))
}

pub fn bind(address: &Address, config: &BrokerConfig) -> io::Result<TcpListener> {
    // Where a name has both kinds of address, IPv4 is the one that every client tries.
    let candidates = (address.host.as_str(), address.port).to_socket_addrs()?;
    let local = candidates.min_by_key(SocketAddr::is_ipv6).ok_or(ErrorKind::AddrNotAvailable)?;
    let socket = Socket::new(Domain::for_address(local), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_AFTER))?;
    config.send_buffer_bytes.map(|bytes| socket.set_send_buffer_size(bytes)).transpose()?;
    config.receive_buffer_bytes.map(|bytes| socket.set_recv_buffer_size(bytes)).transpose()?;
    socket.bind(&local.into())?;
    socket.listen(config.listen_backlog)?;
    socket.set_nonblocking(true)?;
    Ok(socket.into())
}

fn explain(address: &Address, error: &io::Error) -> Failure {
    let other =
        Address { host: address.host.clone(), port: if address.port == 19092 { 29092 } else { 19092 } };
    let (cause, cure) = match error.kind() {
        ErrorKind::AddrInUse => {
            ("the address is in use".into(), format!("stop the other broker, or pass --listen {other}"))
        }
        ErrorKind::PermissionDenied => {
            ("this user may not".into(), format!("use a port above 1023, such as --listen {other}"))
        }
        _ => (
            error.to_string(),
            "listen on an address of this machine; --advertise names the one that clients dial".into(),
        ),
    };
    Failure::new(format!("cannot listen on {address}: {cause}")).help(cure)
}

/// Gives each connection to the shard that has the fewest. Past the limit, connections are closed at once.
pub async fn accept_connections(shard: Rc<Shard>, bound: Bound) {
    let warnings = Seldom::every(WARNING_INTERVAL);
    loop {
        let (stream, peer) = match bound.socket.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                warnings.warn(format_args!("cannot accept a connection: {error}"));
                sleep(ACCEPT_BACKOFF).await;
                continue;
            }
        };
        let counts = || shard.commons.connections.iter().map(|count| count.load(Ordering::Relaxed));
        let (view, address) = (shard.view(), peer.ip().to_canonical());
        let config = view.settings.broker();
        let limit = shard.connection_limit();
        let own_limit = config.max_per_address_overrides.iter().find(|(listed, _)| *listed == address);
        let own_limit = own_limit.map_or(config.max_per_address, |&(_, limit)| limit);
        match (bound.crowd.enter(address, own_limit), counts().enumerate().min_by_key(|&(_, count)| count)) {
            (Some(place), Some((owner, _))) if counts().sum::<usize>() < limit => {
                let advertised = bound.listener.advertised_to(stream.local_addr().unwrap_or(bound.local));
                let (listener, entrance) = (bound.listener.name.clone(), bound.entrance.clone());
                let arrival = Arrival { stream, peer, listener, advertised, entrance };
                shard.commons.connections[owner].fetch_add(1, Ordering::Relaxed);
                shard.commons.mailboxes[owner]
                    .send(Box::new(move |shard| spawn(adopt(shard.clone(), arrival, place))));
            }
            (Some(_), _) => warnings.warn(format_args!(
                "refusing connections: {limit} are open, the most that max.connections and `ulimit -n` allow"
            )),
            (None, _) => warnings.warn(format_args!(
                "refusing connections from {address}: it has {own_limit}, the most that max.connections.per.ip allows"
            )),
        }
        drop(view);
        yield_now().await;
    }
}

struct Arrival {
    stream: TcpStream,
    peer: SocketAddr,
    listener: String,
    advertised: Address,
    entrance: Arc<Entrance>,
}

async fn adopt(shard: Rc<Shard>, arrival: Arrival, _place: Place) {
    let Arrival { stream, peer, listener, advertised, entrance } = arrival;
    let deadline = Instant::now() + entrance.door.policy.config.max_login;
    let entered = Box::pin(async {
        let passed = pin!(timeout_at(deadline, entrance.pass(runtime::Socket::new(stream)?)));
        match select(passed, pin!(shard.stopping())).await {
            Either::Left((passed, _)) => passed.unwrap_or(Err(Closed::SlowLogin)),
            Either::Right(_) => Err(Closed::Stopping),
        }
    });
    let closed = match entered.await {
        Ok((socket, visitor)) => {
            connection::serve(
                socket,
                Context::new(shard.clone(), peer, listener, advertised, visitor),
                deadline,
            )
            .await
        }
        Err(closed) => closed,
    };
    closed.log(peer);
    shard.commons.connections[shard.index].fetch_sub(1, Ordering::Relaxed);
}
