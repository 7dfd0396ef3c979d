//! Faults and an operator's changes, at random.

use std::rc::Rc;

use fastrand::Rng;

use super::NODES;
use super::world::{CONTROLLER, World, millis};
use crate::controller::TopicRef;
use crate::partition::Acks;
use crate::types::{NodeId, Offset, PartitionId};

const STRIKES: usize = 24;
const PASSING_TOPIC: &str = "passing";

pub struct Storm<'a> {
    world: &'a Rc<World>,
    rng: Rng,
    /// Whether power may fail on the last node that has a record in its page cache.
    is_harsh: bool,
    /// Files are lost only once, since a second loss could take the last copy before the first has been made good.
    has_lost_files: bool,
}

impl<'a> Storm<'a> {
    pub fn new(world: &'a Rc<World>, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self { world, is_harsh: rng.bool(), rng, has_lost_files: false }
    }

    pub fn rage(mut self) {
        // A transaction needs four partitions, so only storms that relent leave many to disturb.
        let relents = self.rng.u32(..3) == 0;
        self.replace_topic();
        for _ in 0..STRIKES {
            self.pause(if relents { 45 } else { 30 });
            self.strike();
            if relents && self.rng.u32(..3) > 0 {
                self.pause(35);
                self.world.end_faults();
            }
        }
    }

    /// For up to the square of `root` in milliseconds, so that short pauses are common.
    fn pause(&mut self, root: u64) {
        self.world.run_for(millis(self.rng.u64(..root).pow(2)));
    }

    fn strike(&mut self) {
        let (world, node) = (self.world, self.world.node(self.rng.i32(1..=NODES)));
        let mut some = world.partitions();
        some.retain(|_| self.rng.u32(..3) == 0);
        match self.rng.u32(..34) {
            0..3 => node.kill(world),
            3..5 if self.is_harsh || self.can_spare(node.id) => node.cut_power(world),
            5 if self.is_harsh => world.nodes.iter().for_each(|node| node.cut_power(world)),
            6 => node.stop(world),
            7 | 8 if self.can_spare(node.id) && !self.has_lost_files => self.lose_files(node.id, &some),
            9 => world.executor.freeze(node.id.0),
            10 => world.isolate(node.id.0),
            11 | 12 => {
                world.split_one_way(self.rng.i32(CONTROLLER..=NODES), self.rng.i32(CONTROLLER..=NODES))
            }
            13 | 14 => some.into_iter().for_each(|id| self.reassign(id)),
            15 => {
                for id in some {
                    let directory = node.disks.borrow()[self.rng.usize(..2)].0;
                    node.running().map(|replicas| replicas.move_to(id, directory));
                }
            }
            16 => some.into_iter().for_each(|id| self.trim(id)),
            17 => node.fill_disk(world, self.rng.usize(..2)),
            18 => self.replace_topic(),
            19..24 => world.heal(),
            _ => world.nodes.iter().filter(|_| self.rng.u32(..3) > 0).for_each(|node| node.revive(world)),
        }
    }

    /// Whether every partition has another replica in sync, on a node that runs and has lost nothing.
    fn can_spare(&self, node: NodeId) -> bool {
        let (world, image) = (self.world, self.world.image());
        let is_sound = |&other: &NodeId| {
            other != node && world.node(other.0).epoch() == image.broker(other).map(|it| it.epoch)
        };
        world.partitions().into_iter().map(|id| world.state(id)).all(|state| {
            !state.replicas.contains(&node)
                || state.isr.len() > 1 && state.isr.iter().all(|it| *it == node || is_sound(it))
        })
    }

    fn lose_files(&mut self, id: NodeId, partitions: &[PartitionId]) {
        let (world, node) = (self.world, self.world.node(id.0));
        self.has_lost_files = true;
        node.kill(world);
        if self.rng.bool() {
            node.wipe(world, self.rng.usize(..2));
        } else {
            partitions.iter().for_each(|&partition| node.damage(world, partition));
        }
        // Otherwise the others could be fenced first, and leave it as the last copy.
        let epoch = world.image().broker(id).unwrap().epoch;
        world.decide(|controller| controller.fence(id, epoch));
    }

    fn reassign(&mut self, id: PartitionId) {
        let mut target: Vec<_> = (1..=NODES).map(NodeId).collect();
        self.rng.shuffle(&mut target);
        target.truncate(self.rng.usize(2..=3));
        self.world.reassign(id, Some(target).filter(|_| self.rng.u32(..4) > 0));
    }

    fn trim(&mut self, id: PartitionId) {
        let leader = self.world.nodes.iter().find_map(|node| node.running()?.led(id).ok());
        let trimmed = leader.map(|it| it.delete_before(Offset(self.rng.i64(0..=it.high_watermark().0))));
        if let Some(Ok(start)) = trimmed {
            self.world.ledger.note_trim(id, start);
        }
    }

    /// Deletes a topic that is being written, and makes another of its name.
    fn replace_topic(&self) {
        let world = self.world;
        world.decide(|controller| controller.delete_topics(vec![TopicRef::Name(PASSING_TOPIC.into())]));
        if world.image().broker(NodeId(4)).is_some_and(|it| it.is_live()) {
            let id = world.create(PASSING_TOPIC, &[&[4, 2]], &[]);
            world.executor.spawn(CONTROLLER, world.clone().produce(id, Acks::All));
        }
    }
}
