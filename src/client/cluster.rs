//! The brokers of a cluster, and the connections to them.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::{select_ok, try_join_all};

use super::retry::Retry;
use super::{Address, Connection, Error, Isolation, Link, Result, Security};
use crate::types::{ErrorCode, NodeId};

/// Where to dial for a broker's advertised address, if not there.
pub type Detour = Arc<dyn Fn(&Address) -> Option<Address> + Send + Sync>;

/// Clones share their connections.
#[derive(Clone)]
pub struct Client {
    timeout: Duration,
    security: Security,
    detour: Detour,
    pub(super) isolation: Isolation,
    known: Arc<Mutex<Known>>,
}

#[derive(Default)]
struct Known {
    bootstrap: Vec<Address>,
    brokers: BTreeMap<NodeId, Address>,
    controller: Option<NodeId>,
    connections: HashMap<Address, Connection>,
}

impl Client {
    /// Fails at once if none of `bootstrap` takes a connection.
    ///
    /// From then on `timeout` bounds the wait for each reply, and how long a failing call is tried again.
    pub async fn connect(bootstrap: &[Address], timeout: Duration) -> Result<Self> {
        Self::connect_with(bootstrap, timeout, Security::default()).await
    }

    pub async fn connect_with(bootstrap: &[Address], timeout: Duration, security: Security) -> Result<Self> {
        Self::connect_by(Arc::new(|_| None), bootstrap, timeout, security).await
    }

    pub async fn connect_by(
        detour: Detour,
        bootstrap: &[Address],
        timeout: Duration,
        security: Security,
    ) -> Result<Self> {
        let known = Known { bootstrap: bootstrap.to_vec(), ..Known::default() };
        let client = Self {
            timeout,
            security,
            detour,
            isolation: Isolation::Uncommitted,
            known: Arc::new(Mutex::new(known)),
        };
        let first = client.any_broker().await?;
        if client.security.login.is_none() {
            super::login::require_none(&first).await?;
        }
        Ok(client)
    }

    /// Sets what its consumers read, and where partitions end for it.
    pub fn with_isolation(self, isolation: Isolation) -> Self {
        Self { isolation, ..self }
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// The timeout to put in a request: short enough that the broker's answer beats our own.
    pub fn broker_timeout_ms(&self) -> i32 {
        i32::try_from(self.timeout.as_millis() * 9 / 10).unwrap_or(i32::MAX)
    }

    /// Repeats `attempt` while it fails in a way that may pass.
    pub async fn retrying<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut retry = Retry::new(self.timeout);
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(error) => retry.after(error).await?,
            }
        }
    }

    /// Asks every live broker, and all of them again after a failure that may pass.
    pub(super) async fn on_every_broker<T, F>(&self, ask: impl Fn(NodeId) -> F) -> Result<Vec<T>>
    where
        F: Future<Output = Result<Vec<T>>>,
    {
        let answers = self.retrying(|| async {
            self.metadata(Some(&[]), false).await?;
            try_join_all(self.nodes().into_iter().map(&ask)).await
        });
        Ok(answers.await?.into_iter().flatten().collect())
    }

    /// A shared connection: one that is open, or else to the first broker that answers.
    pub async fn any_broker(&self) -> Result<Connection> {
        let candidates: Vec<Address> = {
            let known = self.known();
            // A node that is cut off from its cluster leaves itself out of the list.
            let is_listed = |address| known.brokers.values().any(|listed| listed == address);
            let open = known.connections.iter().filter(|(_, connection)| connection.is_open());
            if let Some((_, open)) = open.max_by_key(|&(address, _)| is_listed(address)) {
                return Ok(open.clone());
            }
            let learnt = known.brokers.values().filter(|address| !known.bootstrap.contains(address));
            known.bootstrap.iter().chain(learnt).cloned().collect()
        };
        if candidates.is_empty() {
            return Err(Error::refused("the list of brokers is empty", ErrorCode::BrokerNotAvailable));
        }
        let attempts = candidates.into_iter().map(|address| Box::pin(self.connection_to(address)));
        Ok(select_ok(attempts).await?.0)
    }

    /// The shared connection to one broker.
    pub async fn broker(&self, node: NodeId) -> Result<Connection> {
        self.connection_to(self.address_of(node)?).await
    }

    /// The shared connection to the broker that takes changes to topics and settings.
    pub async fn controller(&self) -> Result<Connection> {
        self.metadata(Some(&[]), false).await?;
        let controller = self.known().controller;
        self.broker(controller.ok_or_else(|| Error::refused("the cluster", ErrorCode::NotController))?).await
    }

    /// A socket to one broker, for the caller alone.
    pub async fn dial(&self, node: NodeId) -> Result<Link> {
        self.open(&self.address_of(node)?).await
    }

    async fn open(&self, address: &Address) -> Result<Link> {
        let socket = (self.detour)(address);
        Link::open_at(socket.as_ref().unwrap_or(address), address, self.timeout, &self.security).await
    }

    pub(super) fn learn(&self, brokers: BTreeMap<NodeId, Address>, controller: NodeId) {
        let mut known = self.known();
        known.controller = brokers.contains_key(&controller).then_some(controller);
        known.brokers = brokers;
    }

    pub(super) fn learn_broker(&self, node: NodeId, address: Address) {
        self.known().brokers.insert(node, address);
    }

    /// The live brokers, as of the last look at the cluster.
    pub fn nodes(&self) -> Vec<NodeId> {
        self.known().brokers.keys().copied().collect()
    }

    async fn connection_to(&self, address: Address) -> Result<Connection> {
        if let Some(open) = self.known().connections.get(&address).filter(|connection| connection.is_open()) {
            return Ok(open.clone());
        }
        let connection = Connection::new(self.open(&address).await?, self.timeout);
        self.known().connections.insert(address, connection.clone());
        Ok(connection)
    }

    fn address_of(&self, node: NodeId) -> Result<Address> {
        let address = self.known().brokers.get(&node).cloned();
        address.ok_or_else(|| Error::refused(format!("broker {node}"), ErrorCode::LeaderNotAvailable))
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One connection to each broker, for a producer or consumer alone.
#[derive(Default)]
pub(super) struct OwnConnections(HashMap<NodeId, Connection>);

impl OwnConnections {
    pub async fn to(&mut self, node: NodeId, client: &Client) -> Result<Connection> {
        if let Some(open) = self.0.get(&node).filter(|connection| connection.is_open()) {
            return Ok(open.clone());
        }
        let connection = Connection::new(client.dial(node).await?, client.timeout);
        self.0.insert(node, connection.clone());
        Ok(connection)
    }

    pub fn all(&self) -> impl Iterator<Item = &Connection> {
        self.0.values()
    }
}
