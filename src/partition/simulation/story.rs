//! A small cluster for tests that say each step.

use std::cell::RefCell;
use std::rc::Rc;

use super::clients::{Message, Outcome, SMALL};
use super::world::{Simulation, millis};
use crate::partition::{Acks, Partition};
use crate::storage::sim_disk::SimDisk;
use crate::types::{DirectoryId, NodeId, PartitionId};

/// Three nodes and one partition that node 1 leads. The controller does only what the story says.
pub struct Story {
    pub world: Simulation,
    pub id: PartitionId,
}

impl Story {
    pub fn new(seed: u64, replicas: &[i32], configs: &[(&str, &str)]) -> Self {
        let world = Simulation::start(seed, 3);
        world.is_watchful.set(false);
        let id = world.create("story", &[replicas], configs);
        world.run_for(millis(100));
        Self { world, id }
    }

    pub fn replica(&self, node: i32) -> Rc<Partition<SimDisk>> {
        self.world.node(node).running().unwrap().served(self.id).unwrap()
    }

    /// The outcome, if it comes within a fifth of a second.
    pub fn offer(&self, node: i32, message: &Message) -> Option<Outcome> {
        let answer = RefCell::new(self.world.send(node, self.id, message));
        self.world.executor.run(millis(200), || !answer.borrow().is_empty());
        answer.into_inner().try_recv().ok()
    }

    pub fn write(&self, node: i32, acks: Acks) -> Option<Outcome> {
        self.offer(node, &self.world.message(acks, SMALL, None, false))
    }

    pub fn checkpoint(&self, node: i32) {
        let store = self.replica(node).store.clone();
        self.world.finish(async move { store.checkpoint().await }).unwrap();
    }

    pub fn fence(&self, node: i32) {
        let epoch = self.world.image().broker(NodeId(node)).unwrap().epoch;
        self.world.decide(|controller| controller.fence(NodeId(node), epoch));
        self.world.run_for(millis(50));
    }

    pub fn start(&self, node: i32) {
        self.world.node(node).start(&self.world);
        self.world.expect("the node to start", || self.world.node(node).running().is_some());
        self.world.run_for(millis(50));
    }

    pub fn cut_all_power(&self) {
        self.world.nodes.iter().for_each(|node| node.cut_power(&self.world));
    }

    pub fn leader(&self) -> i32 {
        self.world.state(self.id).leader.0
    }

    pub fn isr(&self) -> Vec<i32> {
        self.world.state(self.id).isr.iter().map(|node| node.0).collect()
    }

    /// The node's directory that does not hold the replica.
    pub fn spare_directory(&self, node: i32) -> (DirectoryId, SimDisk) {
        let home = self.world.state(self.id).directory_of(NodeId(node));
        self.world.node(node).disks.borrow().iter().find(|it| Some(it.0) != home).unwrap().clone()
    }
}
