//! Transactions on the simulated cluster. Requests of clients and between nodes are delayed, repeated and dropped.
//!
//! A reader of committed records must see each pipeline's numbers once and in order, from the same transactions in every
//! output, and as many as its offset says. No transaction may be left open.

mod pipeline;
mod scenarios;
mod site;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use futures_util::future::{Either, select};
use pipeline::{Habit, PIPELINES, Pipeline};
use site::{Hosts, Site};
use tokio::sync::mpsc;

use super::NODES;
use super::world::{CONTROLLER, World, millis};
use crate::group;
use crate::metadata::OFFSETS_TOPIC as OFFSETS;
use crate::partition::{Partition, Wanted};
use crate::storage::ReadLimits;
use crate::storage::sim_disk::SimDisk;
use crate::txn;
use crate::types::{ErrorCode, LeaderEpoch, NodeId, Offset, PartitionId, Verdict};
use crate::wire::fetch::Isolation;
use crate::wire::{Marker, Scratch, batches};

const OUTPUT: &str = "output";

type Outcome<T> = Result<T, ErrorCode>;

/// What one transaction writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Output {
    pipeline: usize,
    count: i64,
    attempt: u64,
}

impl Output {
    fn key(self) -> String {
        format!("{} {} {:09}", self.pipeline, self.count, self.attempt)
    }

    fn of(key: &[u8]) -> Self {
        let numbers: Vec<u64> =
            str::from_utf8(key).unwrap().split(' ').map(|it| it.parse().unwrap()).collect();
        Self { pipeline: numbers[0] as usize, count: numbers[1] as i64, attempt: numbers[2] }
    }
}

pub struct Stage {
    world: Rc<World>,
    state: PartitionId,
    offsets: PartitionId,
    outputs: [PartitionId; 2],
    transactions: Hosts<txn::Coordinator>,
    groups: Hosts<group::Coordinator>,
    serials: Cell<u64>,
    /// The transactions whose commit was asked for.
    tried: RefCell<BTreeSet<Output>>,
    /// Those whose commit was acknowledged, or that a reader has seen.
    told: RefCell<BTreeSet<Output>>,
}

impl Stage {
    pub fn new(world: &Rc<World>) -> Rc<Self> {
        let compacted = [
            ("cleanup.policy", "compact"),
            ("min.cleanable.dirty.ratio", "0"),
            ("delete.retention.ms", "500"),
        ];
        let output = world.create(OUTPUT, &[&[1, 2, 3], &[2, 3, 4]], &compacted);
        Rc::new(Self {
            world: world.clone(),
            state: world.create("state", &[&[3, 4, 1]], &compacted),
            offsets: world.create(OFFSETS, &[&[4, 1, 2]], &compacted),
            outputs: [output, PartitionId { index: 1, ..output }],
            transactions: Hosts::default(),
            groups: Hosts::default(),
            serials: Cell::new(0),
            tried: RefCell::default(),
            told: RefCell::default(),
        })
    }

    pub fn start(self: &Rc<Self>) {
        self.world.executor.spawn(CONTROLLER, self.clone().tend());
        for (number, rival) in (0..PIPELINES.len()).flat_map(|number| [(number, false), (number, true)]) {
            self.world.executor.spawn(CONTROLLER, Pipeline { stage: self.clone(), number }.run(rival));
        }
    }

    fn serial(&self) -> u64 {
        self.serials.update(|last| last + 1);
        self.serials.get()
    }

    fn site(self: &Rc<Self>, node: i32) -> Option<Site> {
        Some(Site { stage: self.clone(), node, replicas: self.world.node(node).running()? })
    }

    /// Sends a request to a partition's leader. It may arrive after its sender has given up.
    async fn call<T: 'static>(
        self: &Rc<Self>,
        from: i32,
        target: PartitionId,
        repeats: bool,
        request: impl AsyncFn(Site) -> Outcome<T> + Clone + 'static,
    ) -> Outcome<T> {
        let (world, (sender, mut answers)) = (&self.world, mpsc::unbounded_channel());
        let leader = world.find_leader(target, &mut LeaderEpoch(0)).ok_or(ErrorCode::LeaderNotAvailable)?;
        let echo = (repeats && world.strikes(6)).then(|| world.rng.borrow_mut().u64(..40).pow(2));
        for delay in [0].into_iter().chain(echo).filter(|_| !world.strikes(100)) {
            let (stage, request, sender) = (self.clone(), request.clone(), sender.clone());
            world.executor.spawn(CONTROLLER, async move {
                stage.world.executor.sleep(millis(delay)).await;
                stage.world.carry(from, leader).await;
                let Some(site) = stage.site(leader) else { return };
                let world = stage.world.clone();
                stage.world.executor.spawn(leader, async move {
                    let answer = request(site).await;
                    world.carry(leader, from).await;
                    if !world.strikes(100) {
                        drop(sender.send(answer));
                    }
                });
            });
        }
        match select(Box::pin(answers.recv()), Box::pin(world.executor.sleep(millis(1500)))).await {
            Either::Left((Some(answer), _)) => answer,
            _ => Err(ErrorCode::RequestTimedOut),
        }
    }

    /// Runs the coordinators' timers, and has some replica serve a reader.
    async fn tend(self: Rc<Self>) {
        loop {
            self.world.executor.sleep(millis(250)).await;
            for site in (1..=NODES).filter_map(|node| self.site(node)) {
                let stage = self.clone();
                self.world.executor.spawn(site.node, async move {
                    let output = *stage.world.rng.borrow_mut().choice(&stage.outputs).unwrap();
                    if let Ok(partition) = site.replicas.served(output) {
                        let from = (partition.log.stable() + -12).max(Offset(0));
                        let seen = read(&partition, from).await.unwrap_or_default();
                        stage.told.borrow_mut().extend(seen);
                    }
                    let _ = site
                        .ask(|coordinator, now| {
                            coordinator.handle_timeout(now);
                            Ok(())
                        })
                        .await;
                });
            }
        }
    }

    /// Returns how many transactions were committed.
    pub fn check(self: &Rc<Self>) -> usize {
        let world = &self.world;
        let replicas = |id: PartitionId| -> Vec<_> {
            let state = world.state(id);
            state.replicas.iter().filter_map(|node| world.node(node.0).running()?.served(id).ok()).collect()
        };
        let partitions = || self.outputs.into_iter().chain([self.offsets]);
        world.run_for(millis(8000));
        world.expect_in_steps("every transaction to end", || {
            partitions().all(|id| {
                world.is_settled(id) && replicas(id).iter().all(|it| it.log.stable() == it.log.end())
            })
        });

        let read_all =
            |partition: Rc<_>| world.finish(async move { read(&partition, Offset(0)).await.unwrap() });
        let copies: Vec<_> = self.outputs.into_iter().flat_map(replicas).map(read_all).collect();
        let mut committed = 0;
        for (number, (id, _)) in PIPELINES.into_iter().enumerate().filter(|(_, it)| it.1 != Habit::Careless) {
            let own = |all: &Vec<Output>| -> Vec<_> {
                all.iter().copied().filter(|it| it.pipeline == number).collect()
            };
            let (seen, site) = (own(&copies[0]), self.site(world.state(self.offsets).leader.0).unwrap());
            assert!(copies.iter().all(|copy| own(copy) == seen), "{id}: outputs or their replicas disagree");
            let offset = world.finish(async move { site.stable_offset(id).await.unwrap() });
            assert_eq!(Vec::from_iter(seen.iter().map(|it| it.count)), Vec::from_iter(0..offset), "{id}");
            assert!(seen.iter().all(|it| self.tried.borrow().contains(it)), "{id}: an aborted record shows");
            let told = own(&self.told.borrow().iter().copied().collect());
            assert!(
                told.iter().all(|it| seen.contains(it)),
                "{id}: a record was seen or acknowledged, and is gone"
            );
            committed += seen.len();
        }
        committed
    }
}

/// Reads committed records as Kafka's clients do.
async fn read(partition: &Partition<SimDisk>, mut offset: Offset) -> Outcome<Vec<Output>> {
    let (mut outputs, mut scratch) = (Vec::new(), Scratch::new());
    loop {
        let (leader_epoch, last_read_epoch, isolation) =
            (LeaderEpoch::NONE, LeaderEpoch::NONE, Isolation::ReadCommitted);
        let wanted = Wanted {
            offset,
            max_bytes: 2000,
            isolation,
            leader_epoch,
            last_read_epoch,
            nearby: Some(NodeId::NONE),
        };
        let limits = ReadLimits { bytes: 2000, at_least_one: true, memory: usize::MAX };
        let (mut fetched, mut aborting) = (partition.fetch_copy(wanted, limits).await?, BTreeSet::new());
        if fetched.records.size() == 0 {
            return Ok(outputs);
        }
        for batch in batches(&fetched.records.in_memory) {
            let header = batch.header();
            let begun = fetched.aborted.extract_if(.., |it| it.first_offset < header.next_offset());
            aborting.extend(begun.map(|it| it.producer_id));
            if Marker::read(batch).is_some_and(|marker| marker.verdict == Verdict::Abort) {
                aborting.remove(&header.producer_id());
            } else if !header.is_control() && !aborting.contains(&header.producer_id()) {
                outputs.extend(
                    batch.records(&mut scratch).unwrap().map(|it| Output::of(it.unwrap().key.unwrap())),
                );
            }
        }
        offset = fetched.records.end;
    }
}
