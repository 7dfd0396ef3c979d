//! The broker that coordinates a group, followed wherever the group moves.

use std::time::Duration;

use kafka_protocol::messages::FindCoordinatorRequest;
use kafka_protocol::protocol::Request;
use tokio::time::timeout;

use super::check_group;
use crate::client::admin::only;
use crate::client::link::silence;
use crate::client::retry::Retry;
use crate::client::{Address, Client, Connection, Error, Peer, Result};
use crate::types::NodeId;

/// Each request has a deadline of its own, since a join may take far longer than any other.
const CONNECTION_PATIENCE: Duration = Duration::from_secs(24 * 3600);

/// Has a connection of its own, so that a waiting join delays nothing else.
pub struct Coordinator {
    pub client: Client,
    pub group: String,
    connection: Option<Connection>,
}

impl Coordinator {
    pub fn new(client: &Client, group: &str) -> Self {
        Self { client: client.clone(), group: group.to_owned(), connection: None }
    }

    /// Sends what `request` builds for the version in use, until `read` takes the reply or fails for good.
    pub async fn ask<R: Request, T>(
        &mut self,
        request: impl Fn(i16) -> R,
        read: impl Fn(R::Response, &Peer) -> Result<T>,
    ) -> Result<T> {
        self.ask_within(self.client.timeout(), request, read).await
    }

    /// As [`Self::ask`], for a reply that may take up to `wait`.
    pub async fn ask_within<R: Request, T>(
        &mut self,
        wait: Duration,
        request: impl Fn(i16) -> R,
        read: impl Fn(R::Response, &Peer) -> Result<T>,
    ) -> Result<T> {
        let mut retry = Retry::new(self.client.timeout());
        loop {
            // The connection is put back only after a reply, so a cancelled call blocks no later one.
            let connection = self.take_connection().await?;
            let peer = connection.peer();
            let sent = connection.send(&request(peer.version::<R>()?));
            let reply = timeout(wait, sent).await.unwrap_or_else(|_| Err(peer.lost(&silence(wait))));
            match reply.and_then(|reply| read(reply, peer)) {
                Err(error) if error.is_retriable() => retry.after(error).await?,
                outcome => {
                    self.connection = Some(connection);
                    return outcome;
                }
            }
        }
    }

    pub async fn serves<R: Request>(&mut self) -> Result<bool> {
        let connection = self.take_connection().await?;
        Ok(self.connection.insert(connection).peer().version::<R>().is_ok())
    }

    async fn take_connection(&mut self) -> Result<Connection> {
        if let Some(open) = self.connection.take().filter(Connection::is_open) {
            return Ok(open);
        }
        let Self { client, group, .. } = &*self;
        let link = client.retrying(|| async { client.dial(client.find_coordinator(group).await?).await });
        Ok(Connection::new(link.await?, CONNECTION_PATIENCE))
    }
}

/// What has a coordinator, by its number on the wire.
#[derive(Clone, Copy)]
pub enum Coordinated {
    Group = 0,
    Transaction = 1,
}

impl Client {
    /// Asks once which broker coordinates `group`.
    pub async fn find_coordinator(&self, group: &str) -> Result<NodeId> {
        self.find_coordinator_of(Coordinated::Group, group).await
    }

    pub async fn find_coordinator_of(&self, kind: Coordinated, name: &str) -> Result<NodeId> {
        let broker = self.any_broker().await?;
        let (request, key) =
            (FindCoordinatorRequest::default().with_key_type(kind as i8), name.to_owned().into());
        let (code, message, node, host, port) = if broker.peer().version::<FindCoordinatorRequest>()? < 4 {
            let found = broker.send(&request.with_key(key)).await?;
            (found.error_code, found.error_message, found.node_id, found.host, found.port)
        } else {
            let reply = broker.send(&request.with_coordinator_keys(vec![key])).await?;
            let found = only(reply.coordinators, broker.peer())?;
            (found.error_code, found.error_message, found.node_id, found.host, found.port)
        };
        match kind {
            Coordinated::Group => check_group(name, code, message.as_ref())?,
            Coordinated::Transaction => {
                Error::check(code, message.as_ref(), || format!("transactional id {name:?}"))?
            }
        }
        let bad_port =
            |_| -> Error { broker.peer().violation(format!("it names a coordinator on port {port}")) };
        let address = Address { host: host.to_string(), port: port.try_into().map_err(bad_port)? };
        self.learn_broker(NodeId(node.0), address);
        Ok(NodeId(node.0))
    }
}
