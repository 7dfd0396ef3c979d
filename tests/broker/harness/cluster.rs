//! Several `penstock serve` processes on loopback. Nodes are named by their ids, which start at 1.

use std::net::SocketAddr;
use std::ops::{Index, IndexMut};

use kafka_protocol::messages::DescribeQuorumRequest;
use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::describe_quorum_response::ReplicaState;
use socket2::Socket;

use super::broker::reserve_port;
use super::requests::name;
use super::{Broker, wait_for, wait_until};

pub struct Cluster {
    nodes: Vec<Broker>,
    peer_ports: Vec<(SocketAddr, Socket)>,
    settings: Vec<String>,
}

/// The metadata quorum, as DescribeQuorum shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quorum {
    pub leader: i32,
    pub term: i32,
    pub voters: Vec<i32>,
    pub observers: Vec<i32>,
}

impl Cluster {
    /// So many nodes, which list the first `voters` of them as their peers. Each setting is `KEY=VALUE`.
    pub fn unstarted(nodes: i32, voters: i32, settings: &[&str]) -> Self {
        let settings = settings.iter().map(ToString::to_string).collect();
        let mut cluster = Self { nodes: Vec::new(), peer_ports: Vec::new(), settings };
        let ids = Vec::from_iter((1..=nodes).map(|id| cluster.add(id)));
        ids.into_iter().for_each(|id| cluster.list(id, 1..=voters));
        cluster
    }

    /// Three voters, running.
    pub fn with(settings: &[&str]) -> Self {
        let mut cluster = Self::unstarted(3, 3, settings);
        cluster.start(1..=3);
        cluster
    }

    pub fn new() -> Self {
        Self::with(&[])
    }

    /// Adds an unstarted node that claims `node_id`, and returns its place. Nodes differ in their core counts.
    pub fn add(&mut self, node_id: i32) -> i32 {
        let mut node = Broker::unstarted(&Vec::from_iter(self.settings.iter().map(String::as_str)));
        let peer = reserve_port();
        node.cores = 1 + self.nodes.len() % 2;
        node.flags = [("node-id", node_id.to_string()), ("peer-listen", peer.0.to_string())].into();
        self.nodes.push(node);
        self.peer_ports.push(peer);
        self.nodes.len() as i32
    }

    /// Sets a node's `--peers`.
    pub fn list(&mut self, id: i32, voters: impl IntoIterator<Item = i32>) {
        let voters =
            Vec::from_iter(voters.into_iter().map(|voter| format!("{voter}@{}", self.peer_address(voter))));
        self[id].flags.insert("peers", voters.join(","));
    }

    pub fn peer_address(&self, id: i32) -> SocketAddr {
        self.peer_ports[id as usize - 1].0
    }

    /// Gives a node another peer port, and changes nobody's `--peers`.
    pub fn move_peer_port(&mut self, id: i32) {
        self.peer_ports[id as usize - 1] = reserve_port();
        let address = self.peer_address(id).to_string();
        self[id].flags.insert("peer-listen", address);
    }

    /// Starts the nodes together, since none is ready before a majority runs.
    pub fn start(&mut self, ids: impl IntoIterator<Item = i32> + Clone) {
        ids.clone().into_iter().for_each(|id| self[id].spawn());
        ids.into_iter().for_each(|id| self[id].await_start().expect("the node starts"));
    }

    /// All nodes' client addresses, for `bootstrap.servers`.
    pub fn addresses(&self) -> String {
        Vec::from_iter(self.nodes.iter().map(|node| node.address.to_string())).join(",")
    }

    /// Waits until node `id` says that every partition has so many replicas in sync.
    #[track_caller]
    pub fn await_in_sync(&self, id: i32, replicas: usize) {
        wait_until(&format!("node {id} sees {replicas} replicas in sync"), || {
            let topics = self[id].connect().metadata().topics;
            topics.iter().flat_map(|topic| &topic.partitions).all(|it| it.isr_nodes.len() == replicas)
        });
    }

    /// Asks node `id`, until there is a controller.
    pub fn quorum(&self, id: i32) -> Quorum {
        let topic = TopicData::default().with_topic_name(name("__cluster_metadata"));
        let request = DescribeQuorumRequest::default()
            .with_topics(vec![topic.with_partitions(vec![PartitionData::default()])]);
        let reply = wait_for("the quorum is described", || self[id].connect().call(&request).topics.pop());
        let ids = |replicas: &[ReplicaState]| replicas.iter().map(|replica| replica.replica_id.0).collect();
        let quorum = &reply.partitions[0];
        let (voters, observers) = (ids(&quorum.current_voters), ids(&quorum.observers));
        Quorum { leader: quorum.leader_id.0, term: quorum.leader_epoch, voters, observers }
    }

    /// Waits until node `id` tells clients of just these brokers.
    #[track_caller]
    pub fn await_brokers(&self, id: i32, expected: impl IntoIterator<Item = i32>) {
        let expected = Vec::from_iter(expected);
        wait_until(&format!("node {id} lists the brokers {expected:?}"), || {
            let mut listed =
                Vec::from_iter(self[id].connect().metadata().brokers.iter().map(|it| it.node_id.0));
            listed.sort();
            listed == expected
        });
    }
}

/// The other two of nodes 1 to 3.
pub fn others(id: i32) -> [i32; 2] {
    Vec::from_iter((1..=3).filter(|&other| other != id)).try_into().unwrap()
}

impl Index<i32> for Cluster {
    type Output = Broker;

    fn index(&self, id: i32) -> &Broker {
        &self.nodes[id as usize - 1]
    }
}

impl IndexMut<i32> for Cluster {
    fn index_mut(&mut self, id: i32) -> &mut Broker {
        &mut self.nodes[id as usize - 1]
    }
}
