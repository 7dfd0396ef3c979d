//! Whole clusters in one thread: the controller, the replicas and the stores of production, on simulated disks.
//!
//! A seed decides every delay and fault. `PENSTOCK_SEEDS=FROM..TO` runs other seeds than the usual ones.

mod clients;
mod executor;
mod ledger;
mod node;
mod scenarios;
mod story;
mod transactions;
mod world;

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use world::{CONTROLLER, Simulation, World, millis};

use crate::controller::{Move, PartitionRef};
use crate::storage::Disk;
use crate::storage::tests::seeds;
use crate::types::{NodeId, Offset, PartitionId};

const NODES: i32 = 4;

impl World {
    /// Runs work beside the cluster's tasks, until it ends.
    fn finish<T: 'static>(&self, work: impl Future<Output = T> + 'static) -> T {
        let outcome = Rc::new(std::cell::RefCell::new(None));
        let slot = outcome.clone();
        self.executor.spawn(CONTROLLER, async move {
            let output = work.await;
            slot.replace(Some(output));
        });
        self.expect("some work to end", || outcome.borrow().is_some());
        outcome.take().unwrap()
    }

    fn reassign(&self, id: PartitionId, target: Option<Vec<NodeId>>) {
        let partition =
            PartitionRef { topic: self.image().topic(id.topic).unwrap().name.clone(), index: id.index };
        self.decide(|controller| controller.reassign(vec![Move { partition, target }], true));
    }

    /// Whether every partition has another replica in sync, on a node that runs and has lost nothing.
    fn can_spare(&self, node: NodeId) -> bool {
        let image = self.image();
        let is_sound = |&other: &NodeId| {
            other != node && self.node(other.0).epoch() == image.broker(other).map(|it| it.epoch)
        };
        self.partitions().into_iter().map(|id| self.state(id)).all(|state| {
            !state.replicas.contains(&node)
                || state.isr.len() > 1 && state.isr.iter().all(|it| *it == node || is_sound(it))
        })
    }

    /// Ruins a stopped node's copy of a partition.
    fn damage(&self, node: i32, id: PartitionId) {
        for (_, disk) in self.node(node).disks.borrow().iter() {
            let folder = disk.show("partitions".as_ref()).join(id.to_string());
            disk.files_in(&folder).iter().for_each(|path| disk.damage(path, Vec::clear));
        }
        self.ledger.note_power_loss(NodeId(node), &self.image(), self.executor.elapsed());
    }

    fn strike(self: &Rc<Self>, rng: &mut Rng, is_harsh: bool, has_spared: &mut bool) {
        let (node, id) = (self.node(rng.i32(1..=NODES)), rng.choice(self.partitions()).unwrap());
        match rng.u32(..32) {
            0..3 => node.kill(self),
            3..5 if is_harsh || self.can_spare(node.id) => node.cut_power(self),
            5 if is_harsh => self.nodes.iter().for_each(|node| node.cut_power(self)),
            6 => node.stop(self),
            // Only once, since a second loss could take the last copy before the first has been made good.
            7 | 8 if self.can_spare(node.id) && !std::mem::replace(has_spared, true) => {
                node.kill(self);
                if rng.bool() {
                    node.wipe(self, rng.usize(..2))
                } else {
                    self.damage(node.id.0, id)
                }
                // Otherwise the others could be fenced first, and leave it as the last copy.
                let epoch = self.image().broker(node.id).unwrap().epoch;
                self.decide(|controller| controller.fence(node.id, epoch));
            }
            9 => self.executor.freeze(node.id.0),
            10 => self.isolate(node.id.0),
            11 | 12 => self.split_one_way(rng.i32(CONTROLLER..=NODES), rng.i32(CONTROLLER..=NODES)),
            13 | 14 => {
                let mut target: Vec<_> = (1..=NODES).map(NodeId).collect();
                rng.shuffle(&mut target);
                target.truncate(rng.usize(2..=3));
                self.reassign(id, Some(target).filter(|_| rng.u32(..4) > 0));
            }
            15 => {
                let directory = node.disks.borrow()[rng.usize(..2)].0;
                node.running().map(|replicas| replicas.move_to(id, directory));
            }
            16 => self.trim(id, rng),
            17..22 => self.heal(),
            _ => {
                for node in self.nodes.iter().filter(|_| rng.u32(..3) > 0) {
                    self.executor.thaw(node.id.0);
                    node.start(self);
                }
            }
        }
    }

    fn trim(&self, id: PartitionId, rng: &mut Rng) {
        let leader = self.nodes.iter().find_map(|node| node.running()?.led(id).ok());
        if let Some(Ok(start)) = leader.map(|it| it.delete_before(Offset(rng.i64(0..=it.high_watermark().0))))
        {
            self.ledger.note_trim(id, start);
        }
    }
}

/// Returns how many things clients were told, and how long the run took.
fn simulate(seed: u64) -> (usize, Duration) {
    let (world, mut rng) = (Simulation::start(seed, NODES), Rng::with_seed(!seed));
    world.create("synced", &[&[1, 2, 3]], &[]);
    world.create("cached", &[&[2, 3, 4]], &[("write.caching", "true")]);
    world.create(
        "compacted",
        &[&[3, 1]],
        &[("cleanup.policy", "compact,delete"), ("min.cleanable.dirty.ratio", "0")],
    );
    world.is_stormy.set(true);
    world.start_clients();
    let (is_harsh, mut has_spared) = (rng.bool(), false);
    for _ in 0..30 {
        world.run_for(millis(rng.u64(..30).pow(2)));
        world.strike(&mut rng, is_harsh, &mut has_spared);
    }
    world.recover_and_check();
    (world.ledger.count(), world.executor.elapsed())
}

#[test]
fn no_fault_breaks_a_promise_and_the_cluster_recovers() {
    let told: Vec<usize> = seeds(0..200).map(|seed| simulate(seed).0).collect();
    assert!(told.iter().sum::<usize>() > 100 * told.len(), "the clients get too little done to mean much");
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(simulate(7), simulate(7));
}
