//! One run of a node, as the cluster knows it.

use serde::{Deserialize, Serialize};

use crate::config::Address;
use crate::types::{BrokerEpoch, DirectoryId, NodeId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Broker {
    pub id: NodeId,
    pub epoch: BrokerEpoch,
    /// The usable data directories. The first holds the metadata.
    pub directories: Vec<DirectoryId>,
    pub endpoints: Vec<Endpoint>,
    pub rack: Option<String>,
    /// Where other nodes reach it. A lone node may have no peer listener.
    pub peer: Option<Address>,
    pub state: BrokerState,
    /// Whether the run before this one ended with all that it had written on disk.
    pub follows_clean_stop: bool,
}

/// From the most fit to lead to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum BrokerState {
    Live,
    /// It is handing over: it joins no in-sync set, and leads only where no live replica can.
    Stopping,
    Fenced,
}

/// Where clients reach one of a broker's listeners. The host may be a wildcard.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub listener: String,
    pub host: String,
    pub port: u16,
}

impl Broker {
    /// Where other nodes send the clients of `listener`. A listener on every interface is at the peer host.
    pub fn address_for(&self, listener: &str) -> Option<Address> {
        let Endpoint { host, port, .. } = self.endpoints.iter().find(|it| it.listener == listener)?;
        let address = Address { host: host.clone(), port: *port };
        if address.is_wildcard() {
            return self.peer.as_ref().map(|peer| Address { host: peer.host.clone(), ..address });
        }
        Some(address)
    }

    pub fn is_live(&self) -> bool {
        self.state == BrokerState::Live
    }

    pub fn is_fenced(&self) -> bool {
        self.state == BrokerState::Fenced
    }
}
