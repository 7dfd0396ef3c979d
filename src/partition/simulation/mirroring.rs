//! A mirrored topic. Whoever leads it copies from a source whose offsets have gaps, and whose start moves up.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use bytes::BytesMut;
use uuid::Uuid;

use super::clients::{LARGE, Message, SMALL, read_all};
use super::world::{CONTROLLER, World};
use crate::controller::MirrorRequest;
use crate::metadata::MirrorPlan;
use crate::partition::{Acks, Delivery, Partition};
use crate::storage::sim_disk::SimDisk;
use crate::types::{LeaderEpoch, Offset, PartitionId, TopicId};
use crate::wire::stamp;

pub struct Source {
    world: Rc<World>,
    copy: PartitionId,
    log: RefCell<BTreeMap<Offset, Message>>,
    start: Cell<Offset>,
}

impl Source {
    pub fn new(world: &Rc<World>) -> Rc<Self> {
        let plan =
            MirrorPlan { brokers: Vec::new(), pattern: ".*".into(), rate: None, tls: None, login: None };
        let (origin, topic) = (TopicId(Uuid::from_u128(1)), TopicId(Uuid::from_u128(2)));
        let configs = [("internal.segment.bytes".into(), "12000".into())].into();
        let requests = vec![
            MirrorRequest::Start { plan, replace: false },
            MirrorRequest::Follow { name: "mirrored".into(), origin, partitions: 1, configs, begins: false },
        ];
        let outcomes = world.decide(|controller| controller.change_mirror("source", requests, || topic));
        assert!(outcomes.iter().all(Result::is_ok), "{outcomes:?}");
        let (log, start) = Default::default();
        Rc::new(Self { world: world.clone(), copy: PartitionId { topic, index: 0 }, log, start })
    }

    pub fn start(self: &Rc<Self>) {
        self.world.executor.spawn(CONTROLLER, self.clone().run());
        self.world.executor.spawn(CONTROLLER, self.world.clone().consume(self.copy));
    }

    fn end(&self) -> Offset {
        self.log.borrow().last_key_value().map_or(Offset(0), |(&last, _)| last + 1)
    }

    async fn run(self: Rc<Self>) {
        let world = &self.world;
        while world.is_stormy.get() {
            world.pause().await;
            let (gap, size) = (i64::from(world.strikes(5)), if world.strikes(4) { LARGE } else { SMALL });
            let offset = self.end() + gap;
            self.log.borrow_mut().insert(offset, world.message(Acks::All, size, None, false));
            if world.strikes(100) {
                self.start.set(Offset(world.rng.borrow_mut().i64(self.start.get().0..=self.end().0)));
                world.ledger.note_trim(self.copy, self.start.get());
            }
            for node in &world.nodes {
                if let Some(leader) = node.running().and_then(|replicas| replicas.led(self.copy).ok()) {
                    world.executor.spawn(node.id.0, self.clone().fetch(leader));
                }
            }
        }
    }

    /// By the time that the answer arrives, the log or its leader may have changed.
    async fn fetch(self: Rc<Self>, leader: Rc<Partition<SimDisk>>) {
        let (Some(term), follows) = (leader.term(), leader.log.end()) else { return };
        let (source, mut batches) = (self.start.get()..self.end(), BytesMut::new());
        for (&offset, message) in self.log.borrow().range(follows.max(source.start)..).take(5) {
            let mut batch = message.batch.clone();
            stamp(&mut batch, offset, LeaderEpoch(9));
            batches.unsplit(batch);
        }
        self.world.carry(CONTROLLER, CONTROLLER).await;
        let _ = leader.take_copy(Delivery { term, follows, batches, source }, self.world.executor.wall());
    }

    /// The copy holds just the source's records, each at its own offset. Returns how many.
    pub fn check(&self) -> usize {
        let leader = self.world.node(self.world.state(self.copy).leader.0).running().unwrap();
        let copy = leader.led(self.copy).unwrap();
        let (start, end) = (self.start.get(), copy.log.end());
        let mut copied = self.world.finish(async move { read_all(&copy).await });
        copied.retain(|&offset, _| offset >= start);
        let log = self.log.borrow();
        let original = log.range(start..end.max(start)).map(|(&offset, it)| (offset, it.record.unwrap()));
        assert_eq!(copied, original.collect(), "the copy differs from its source");
        copied.len()
    }
}
