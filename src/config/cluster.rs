//! Turns `--peers` and `--peer-listen`, or Kafka's settings that stand for them, into this node's place in a cluster.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Address;
use super::layers::Layers;
use super::listener::named_addresses;
use super::setting::{Setting, quoted};
use super::table::*;
use crate::types::{Failure, NodeId};

pub const MAX_VOTERS: usize = 15;

const LOOPBACK: &str = "127.0.0.1";
const DEFAULT_PORT: u16 = 9093;
const SHARE_A_SECRET: &str =
    "put one file from `openssl rand -hex 32` on every node, and pass --set peer.secret.file=FILE";

/// Each voter's peer address.
pub type Voters = BTreeMap<NodeId, Address>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterConfig {
    /// They found a cluster, or are the way into one. After that, its stored membership counts.
    pub voters: Voters,
    /// None if no setting speaks of peers.
    pub listener: Option<PeerListener>,
    pub secret_file: Option<PathBuf>,
    /// ACLs are on and there is no secret. Whoever passed for a node would have every right, so none is let in.
    pub must_be_alone: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PeerListener {
    pub bind: Address,
    /// What other nodes dial. Port 0 stands for the port that is bound.
    pub advertised: Address,
}

pub(super) fn resolve(
    layers: Layers,
    has_acls: bool,
    notes: &mut Vec<String>,
) -> Result<ClusterConfig, Failure> {
    let node = NodeId(layers.get(NODE_ID));
    let (voters, secret_file) = (voters(layers)?, layers.optional::<PathBuf>(PEER_SECRET_FILE));
    check_roles(layers, node, &voters)?;
    let flag = layers.optional::<String>(PEER_LISTEN).map(|text| text.parse::<Address>()).transpose();
    let flag = flag.map_err(|problem| {
        Failure::new(format!("--peer-listen: {problem}")).help("write it like 127.0.0.1:9093")
    })?;
    let advertised = controller_listener(layers, ADVERTISED_LISTENERS)?.or(voters.get(&node).cloned());
    let default = (!voters.is_empty()).then(|| Address { host: LOOPBACK.into(), port: DEFAULT_PORT });
    let bind = flag.or(controller_listener(layers, LISTENERS)?).or(advertised.clone()).or(default);
    let mut listener = bind.map(|bind| PeerListener { advertised: advertised.unwrap_or(bind.clone()), bind });
    if voters.is_empty() {
        check_bootstrap_servers(layers, listener.as_ref())?;
    }
    let must_be_alone = has_acls && secret_file.is_none();
    let mut others = voters.iter().filter(|(id, _)| **id != node);
    if must_be_alone {
        if others.next().is_some() {
            return Err(acls_need_secret());
        }
        if listener.take().is_some() {
            notes.push("no other node can join, since ACLs are on and peer.secret.file is not set".into());
        }
    } else if secret_file.is_none() {
        if let Some((id, address)) = others.find(|(_, address)| !address.is_loopback()) {
            return Err(needs_secret(format!("node {id} is at {address}")));
        }
        listener = listener.map(|listener| keep_on_loopback(listener, notes));
    }
    if listener.as_ref().is_some_and(|listener| listener.advertised.is_wildcard()) {
        return Err(Failure::new("the peer listener is on every interface, so its address is not known")
            .help("list this node in --peers, or pass --peer-listen with the host that other nodes dial"));
    }
    Ok(ClusterConfig { voters, listener, secret_file, must_be_alone })
}

/// `reason` says what lies beyond loopback.
pub fn needs_secret(reason: String) -> Failure {
    Failure::new(format!("{reason}, and a cluster across hosts needs a shared secret")).help(SHARE_A_SECRET)
}

pub fn acls_need_secret() -> Failure {
    Failure::new("ACLs are on, but without a shared secret any local process could pass for another node")
        .help(SHARE_A_SECRET)
}

fn keep_on_loopback(listener: PeerListener, notes: &mut Vec<String>) -> PeerListener {
    if listener.bind.is_loopback() && listener.advertised.is_loopback() {
        return listener;
    }
    let bind = Address { host: LOOPBACK.into(), ..listener.bind };
    notes.push(format!("the peer listener stays on {bind}, since peer.secret.file is not set"));
    PeerListener { advertised: bind.clone(), bind }
}

fn voters(layers: Layers) -> Result<Voters, Failure> {
    let refuse = |problem: String| {
        Failure::new(format!("--peers (controller.quorum.voters): {problem}"))
            .help("list each voter once, as ID@HOST:PORT, such as 1@10.0.0.1:9093,2@10.0.0.2:9093")
    };
    let mut voters = Voters::new();
    for item in layers.list(VOTERS) {
        let parts = item.split_once('@');
        let parts = parts.and_then(|(id, address)| Some((id.parse().ok().filter(|&id| id >= 0)?, address)));
        let (id, address) = parts.ok_or_else(|| refuse(format!("{} is not ID@HOST:PORT", quoted(&item))))?;
        let address: Address = address.parse().map_err(refuse)?;
        if address.is_wildcard() || address.port == 0 {
            return Err(refuse(format!("other nodes cannot dial {address}")));
        }
        if voters.values().any(|earlier| *earlier == address) {
            return Err(refuse(format!("two nodes have the address {address}")));
        }
        if voters.insert(NodeId(id), address).is_some() {
            return Err(refuse(format!("two nodes have the id {id}")));
        }
        if voters.len() > MAX_VOTERS {
            return Err(refuse(format!("there are more than {MAX_VOTERS} voters")));
        }
    }
    Ok(voters)
}

/// The entry of `setting` for the first of `controller.listener.names`.
fn controller_listener(layers: Layers, setting: &'static Setting) -> Result<Option<Address>, Failure> {
    let wanted = layers.list(CONTROLLER_LISTENERS).into_iter().next().unwrap_or_default();
    let mut listeners = named_addresses(layers, setting)?.into_iter();
    Ok(listeners.find(|(name, _)| name.eq_ignore_ascii_case(&wanted)).map(|(_, address)| address))
}

fn check_roles(layers: Layers, node: NodeId, voters: &Voters) -> Result<(), Failure> {
    let both_roles = "set process.roles=broker,controller, or remove it";
    if !layers.lists(PROCESS_ROLES, "broker") {
        return Err(Failure::new("process.roles lacks broker, but every Penstock node serves clients")
            .help(both_roles));
    }
    if !layers.lists(PROCESS_ROLES, "controller") && (voters.is_empty() || voters.contains_key(&node)) {
        return Err(Failure::new("process.roles lacks controller, but this node would be a voter")
            .help(format!("{both_roles}, or list only other nodes in controller.quorum.voters")));
    }
    Ok(())
}

/// Addresses without ids cannot found a cluster, and ignoring them would quietly make a cluster of one.
fn check_bootstrap_servers(layers: Layers, listener: Option<&PeerListener>) -> Result<(), Failure> {
    let is_this_node = |address: Address| match listener {
        Some(own) => address == own.advertised || address.is_loopback() && address.port == own.bind.port,
        None => address.is_loopback(),
    };
    match layers.list(BOOTSTRAP_SERVERS).iter().find(|server| !server.parse().is_ok_and(is_this_node)) {
        Some(other) => Err(Failure::new(format!(
            "controller.quorum.bootstrap.servers lists {}, which is not this node",
            quoted(other)
        ))
        .help("list the voters with their ids in controller.quorum.voters, as ID@HOST:PORT")),
        None => Ok(()),
    }
}
