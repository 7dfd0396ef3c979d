//! A cluster: the metadata log in memory, a controller that watches the nodes, and the faults.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt::Display;
use std::iter::repeat;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use uuid::Uuid;

use super::executor::{Executor, Group};
use super::ledger::Ledger;
use super::node::Node;
use crate::config::Settings;
use crate::controller::{Controller, Move, NewTopic, PartitionRef};
use crate::metadata::{self, Image};
use crate::runtime::Condition;
use crate::types::{ClusterId, NodeId, PartitionId, TopicId};

/// The controller's place in the network, and the group of the tasks that no fault ends.
pub const CONTROLLER: Group = 0;

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub struct World {
    pub executor: Executor,
    pub rng: RefCell<Rng>,
    pub nodes: Vec<Rc<Node>>,
    pub ledger: Ledger,
    /// The image after each entry of the metadata log.
    pub images: RefCell<Vec<Arc<Image>>>,
    /// Directions in which nothing arrives.
    splits: RefCell<BTreeSet<(Group, Group)>>,
    /// Whether messages sometimes take very long, and streams sometimes break.
    pub is_stormy: Cell<bool>,
    /// Whether the controller fences silent nodes and returns leaderships by itself.
    pub is_watchful: Cell<bool>,
    pub changed: Condition,
    /// What has happened, for whoever must explain a failure.
    story: RefCell<Vec<String>>,
}

/// Ends the world's tasks, which refer to it.
pub struct Simulation(Rc<World>);

impl Deref for Simulation {
    type Target = Rc<World>;

    fn deref(&self) -> &Rc<World> {
        &self.0
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}", self.story.borrow().join("\n"));
        }
        self.0.executor.kill(|_| true);
    }
}

impl Simulation {
    /// Nodes are numbered from 1.
    pub fn start(seed: u64, nodes: i32) -> Self {
        fastrand::seed(seed);
        let mut rng = Rng::with_seed(seed);
        let world = Rc::new(World {
            executor: Executor::new(),
            nodes: (1..=nodes).map(|id| Rc::new(Node::new(NodeId(id), &mut rng))).collect(),
            rng: rng.into(),
            ledger: Ledger::default(),
            images: vec![Arc::default()].into(),
            splits: RefCell::default(),
            is_stormy: false.into(),
            is_watchful: true.into(),
            changed: Condition::default(),
            story: RefCell::default(),
        });
        world.decide(|controller| controller.found_cluster(ClusterId::default(), 0).unwrap());
        world.executor.spawn(CONTROLLER, world.clone().watch_nodes());
        world.nodes.iter().for_each(|node| node.start(&world));
        world.expect("the nodes to register", || world.nodes.iter().all(|node| node.running().is_some()));
        Self(world)
    }
}

impl World {
    pub fn note(&self, event: impl Display) {
        self.story.borrow_mut().push(format!("{:9.4} {event}", self.executor.elapsed().as_secs_f64()));
    }

    fn note_changes(&self, image: &Image) {
        let ids = |nodes: &[NodeId]| Vec::from_iter(nodes.iter().map(|node| node.0));
        for (topic, (id, new)) in image.topics().flat_map(|topic| repeat(topic).zip(topic.partitions_by_id()))
        {
            if self.image().partition(id) != Some(new) {
                let (replicas, isr) = (ids(&new.replicas), ids(&new.isr));
                let metadata::Partition { leader, leader_epoch, directories, eligible, .. } = new;
                let leads = format!("{} {id}: {leader} leads in epoch {leader_epoch}", topic.name);
                self.note(format_args!("{leads}, {isr:?} of {replicas:?} in {directories:?}, {eligible:?}"));
            }
        }
    }

    pub fn node(&self, id: i32) -> &Rc<Node> {
        &self.nodes[id as usize - 1]
    }

    pub fn image(&self) -> Arc<Image> {
        self.images.borrow().last().unwrap().clone()
    }

    pub fn state(&self, id: PartitionId) -> metadata::Partition {
        self.image().partition(id).unwrap().clone()
    }

    pub fn partitions(&self) -> Vec<PartitionId> {
        self.image().topics().flat_map(|topic| topic.partitions_by_id().map(|(id, _)| id)).collect()
    }

    /// Commits what the controller decides as one entry.
    pub fn decide<T>(&self, decide: impl FnOnce(&mut Controller) -> T) -> T {
        thread_local!(static SETTINGS: Settings = Settings::default());
        let mut image = Image::clone(&self.image());
        let mut controller = SETTINGS.with(|settings| Controller::new(image.clone(), settings));
        let outcome = decide(&mut controller);
        let records = controller.into_records();
        if !records.is_empty() {
            records.iter().for_each(|record| image.apply(record));
            self.note_changes(&image);
            self.ledger.note_image(&image, self.executor.elapsed());
            self.images.borrow_mut().push(image.into());
            self.changed.notify();
        }
        outcome
    }

    /// Makes a topic of one partition for each list of replicas, and returns the first.
    pub fn create(&self, name: &str, replicas: &[&[i32]], configs: &[(&str, &str)]) -> PartitionId {
        let small = [("internal.segment.bytes", "12000")];
        let topic = NewTopic {
            assignments: (0..)
                .zip(replicas.iter().map(|ids| ids.iter().copied().map(NodeId).collect()))
                .collect(),
            configs: configs
                .iter()
                .chain(&small)
                .map(|&(name, value)| (name.into(), Some(value.into())))
                .collect(),
            internal: name.starts_with("__"),
            ..NewTopic::named(name)
        };
        let id = TopicId(Uuid::from_u128(self.rng.borrow_mut().u128(..)));
        self.decide(|controller| controller.create_topics(vec![topic], false, || id).remove(0).unwrap());
        PartitionId { topic: id, index: 0 }
    }

    pub fn reassign(&self, id: PartitionId, target: Option<Vec<NodeId>>) {
        let partition =
            PartitionRef { topic: self.image().topic(id.topic).unwrap().name.clone(), index: id.index };
        self.decide(|controller| controller.reassign(vec![Move { partition, target }], true));
    }

    async fn watch_nodes(self: Rc<Self>) {
        let mut silent = vec![0; self.nodes.len()];
        loop {
            self.executor.sleep(millis(200)).await;
            if !self.is_watchful.get() {
                continue;
            }
            self.decide(|controller| {
                for (node, silent) in self.nodes.iter().zip(&mut silent) {
                    let Some(epoch) = controller.image().broker(node.id).map(|broker| broker.epoch) else {
                        continue;
                    };
                    let is_heard = node.running().is_some()
                        && !self.executor.is_frozen(node.id.0)
                        && self.are_connected(node.id.0, CONTROLLER);
                    *silent = if is_heard { 0 } else { *silent + 1 };
                    match *silent {
                        0 => controller.unfence(node.id, epoch),
                        rounds if rounds > self.rng.borrow_mut().u32(..6) => controller.fence(node.id, epoch),
                        _ => {}
                    }
                }
                controller.tend();
            });
        }
    }

    pub fn split_one_way(&self, from: Group, to: Group) {
        self.note(format_args!("nothing gets from {from} to {to}"));
        self.splits.borrow_mut().insert((from, to));
    }

    pub fn split(&self, one: Group, other: Group) {
        self.split_one_way(one, other);
        self.split_one_way(other, one);
    }

    pub fn isolate(&self, node: Group) {
        (CONTROLLER..=self.nodes.len() as Group).for_each(|other| self.split(node, other));
    }

    pub fn heal(&self) {
        self.note("the network heals");
        self.splits.take();
        self.changed.notify();
    }

    pub fn end_faults(self: &Rc<Self>) {
        self.heal();
        self.nodes.iter().for_each(|node| node.revive(self));
    }

    pub fn are_connected(&self, one: Group, other: Group) -> bool {
        let splits = self.splits.borrow();
        !splits.contains(&(one, other)) && !splits.contains(&(other, one))
    }

    pub fn strikes(&self, odds: u32) -> bool {
        self.is_stormy.get() && self.rng.borrow_mut().u32(..odds) == 0
    }

    /// Takes as long as a message does. A split holds it up until that heals, as TCP would.
    pub async fn carry(&self, from: Group, to: Group) {
        let longest = if self.strikes(40) { 800_000 } else { 2000 };
        let delay = Duration::from_micros(self.rng.borrow_mut().u64(..longest));
        self.executor.sleep(delay).await;
        self.changed.until(|| !self.splits.borrow().contains(&(from, to))).await;
    }

    pub fn run_for(&self, span: Duration) {
        self.executor.run(span, || false);
    }

    #[track_caller]
    pub fn expect(&self, what: &str, done: impl Fn() -> bool) {
        let states = || Vec::from_iter(self.partitions().into_iter().map(|id| self.state(id)));
        assert!(
            self.executor.run(Duration::from_secs(120), done),
            "waited in vain for {what}: {:#?}",
            states()
        );
    }

    /// As [`Self::expect`], for a condition that costs too much to look at after every poll.
    #[track_caller]
    pub fn expect_in_steps(&self, what: &str, done: impl Fn() -> bool) {
        for _ in (0..600).take_while(|_| !done()) {
            self.run_for(millis(200));
        }
        self.expect(what, done);
    }

    /// Runs work beside the cluster's tasks, until it ends.
    pub fn finish<T: 'static>(&self, work: impl Future<Output = T> + 'static) -> T {
        let outcome = Rc::new(RefCell::new(None));
        let slot = outcome.clone();
        self.executor.spawn(CONTROLLER, async move {
            let output = work.await;
            slot.replace(Some(output));
        });
        self.expect("some work to end", || outcome.borrow().is_some());
        outcome.take().unwrap()
    }

    /// Whether every replica is in sync, and has committed all that the leader has.
    pub fn is_settled(&self, id: PartitionId) -> bool {
        let state = self.state(id);
        let ends = |node: &NodeId| {
            let replicas = self.node(node.0).running()?;
            let replica =
                replicas.served(id).ok().filter(|_| replicas.view().image.partition(id) == Some(&state))?;
            let is_whole = replica.high_watermark() == replica.log.end() && replicas.moving_to(id).is_none();
            is_whole.then(|| replica.log.end())
        };
        state.isr.len() == state.replicas.len()
            && state.reassignment.is_none()
            && ends(&state.leader)
                .is_some_and(|leaders| state.replicas.iter().all(|node| ends(node) == Some(leaders)))
    }

    /// Ends all faults, waits for the cluster to recover, and holds what it has to the ledger.
    pub fn recover_and_check(self: &Rc<Self>) {
        self.is_stormy.set(false);
        self.is_watchful.set(true);
        self.end_faults();
        // A client that is pausing sends once more.
        self.run_for(millis(1500));
        let partitions = self.partitions();
        self.expect_in_steps("the cluster to recover", || partitions.iter().all(|&id| self.is_settled(id)));
        partitions.iter().for_each(|&id| self.ledger.check(self, id));
        let has_strays = || self.nodes.iter().any(|node| node.keeps_strays(&partitions));
        self.expect_in_steps("deleted topics to go", || !has_strays());
    }
}
