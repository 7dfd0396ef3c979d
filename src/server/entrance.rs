//! What a connection passes before its first request: the limits on its address, and TLS.

use std::collections::hash_map::Entry;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use rustls::{ServerConfig, ServerConnection};

use super::closed::Closed;
use crate::api::{Door, Policy, Visitor};
use crate::config::ListenerSecurity;
use crate::peer::Outgoing;
use crate::runtime::{Socket, timeout};
use crate::security::{Mapping, Renewed, tls};
use crate::types::Failure;

/// How long a client has to read why its handshake failed. Closing at once could reset the connection before that.
const LINGER: Duration = Duration::from_secs(1);

/// How many connections each address has, over all listeners.
#[derive(Default)]
pub struct Crowd(Mutex<HashMap<IpAddr, usize>>);

/// One connection's part of the count.
pub struct Place(Arc<Crowd>, IpAddr);

impl Crowd {
    pub fn enter(self: &Arc<Self>, address: IpAddr, limit: usize) -> Option<Place> {
        let mut counts = self.counts();
        let count = Some(counts.get(&address).copied().unwrap_or(0)).filter(|&count| count < limit)?;
        counts.insert(address, count + 1);
        Some(Place(self.clone(), address))
    }

    fn counts(&self) -> MutexGuard<'_, HashMap<IpAddr, usize>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Entry::Occupied(mut count) = self.0.counts().entry(self.1) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}

/// That of one listener.
pub struct Entrance {
    pub door: Arc<Door>,
    tls: Option<(Arc<Renewed<ServerConfig>>, Mapping)>,
}

impl Entrance {
    pub fn new(
        policy: &Arc<Policy>,
        ListenerSecurity { tls, sasl }: ListenerSecurity,
    ) -> Result<Self, Failure> {
        let tls = tls.map(|config| {
            let mapping = Mapping::parse(&config.mapping_rules)?;
            Ok::<_, Failure>((Renewed::new(config, tls::server_config, Instant::now())?.into(), mapping))
        });
        Ok(Self { tls: tls.transpose()?, door: Door::new(policy.clone(), sasl)? })
    }

    pub async fn pass(&self, socket: Socket) -> Result<(Socket, Visitor), Closed> {
        let Some((config, mapping)) = &self.tls else {
            return Ok((socket, Visitor::new(self.door.clone(), None)));
        };
        let connection = Box::pin(self.shake_hands(&socket, config)).await?;
        let certificate =
            connection.peer_certificates().and_then(<[_]>::first).filter(|_| self.door.sasl.is_none());
        let user = certificate.map(|certificate| {
            let subject =
                tls::subject(certificate).ok_or(Closed::Tls("its certificate cannot be read".into()))?;
            let unmapped = || Closed::Tls(format!("none of ssl.principal.mapping.rules matches {subject:?}"));
            mapping.user(&subject).ok_or_else(unmapped)
        });
        let visitor = Visitor::new(self.door.clone(), user.transpose()?.as_deref());
        Ok((socket.with_tls((*connection).into())?, visitor))
    }

    async fn shake_hands(
        &self,
        socket: &Socket,
        config: &Arc<Renewed<ServerConfig>>,
    ) -> Result<Box<ServerConnection>, Closed> {
        let mut begun: Option<Box<ServerConnection>> = None;
        loop {
            let received = Some(socket.receive().await?).filter(|bytes| !bytes.is_empty());
            // Health checks connect and leave. One who leaves later has most likely refused our certificate.
            let left = if begun.is_some() {
                Closed::Tls("it left during the handshake; does it trust our certificate?".into())
            } else {
                Closed::ByPeer
            };
            let (received, config) = (received.ok_or(left)?, config.clone());
            let (outcome, answer) =
                self.door.policy.compute(move || advance(begun, &config, &received)).await;
            let sent = Outgoing::of(answer).send_all(socket).await.map_err(Closed::from);
            match outcome {
                Ok(connection) if connection.is_handshaking() => begun = sent.map(|()| Some(connection))?,
                Ok(connection) => return sent.map(|()| connection),
                Err(error) => {
                    timeout(LINGER, socket.hung_up()).await;
                    return Err(Closed::Tls(tls::explain(&error)));
                }
            }
        }
    }
}

/// Takes the client's next bytes, and gives those to send: after a failure, the alert that says why.
fn advance(
    begun: Option<Box<ServerConnection>>,
    config: &Renewed<ServerConfig>,
    mut received: &[u8],
) -> (Result<Box<ServerConnection>, rustls::Error>, Vec<u8>) {
    let mut answer = Vec::new();
    let connection =
        begun.map_or_else(|| ServerConnection::new(config.current(Instant::now())).map(Box::new), Ok);
    let outcome = connection.and_then(|mut connection| {
        let mut outcome = Ok(());
        while outcome.is_ok() && !received.is_empty() {
            outcome = match connection.read_tls(&mut received) {
                Ok(0) => break,
                Ok(_) => connection.process_new_packets().map(drop),
                Err(error) => Err(rustls::Error::General(error.to_string())),
            };
        }
        while connection.write_tls(&mut answer).is_ok_and(|count| count > 0) {}
        outcome.map(|()| connection)
    });
    (outcome, answer)
}
