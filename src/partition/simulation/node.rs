//! One node: its disks, and while it runs, the tasks that a shard runs around its replicas.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::ErrorKind;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::{join4, join5, select};
use uuid::Uuid;

use super::world::{CONTROLLER, World, millis};
use crate::config::Settings;
use crate::controller::Registration;
use crate::partition::{Feed, Partition, Received, Replicas, Reported, Sent, View, losses_at_start};
use crate::replication::Push;
use crate::runtime::Condition;
use crate::storage::sim_disk::SimDisk;
use crate::storage::{Disk, Limits, PARTITIONS, Store, partition_folder, recover};
use crate::types::{BrokerEpoch, DirectoryId, NodeId, PartitionId};

/// So small that a few kilobytes reach every path of the store.
const LIMITS: Limits = Limits {
    direct_append: 2000,
    padding: 512,
    one_tail: 3000,
    tails: 32 << 10,
    journal_file: 8 << 10,
    journal: 64 << 10,
    unsynced: 128 << 10,
    writeback: 8000,
    open_segments: 16,
    reserve: 1000,
};

/// After this long without the controller a node stops serving, and without a peer it gives up its stream.
const SILENCE: Duration = Duration::from_secs(5);

pub type Running = Rc<Replicas<SimDisk>>;

pub struct Node {
    pub id: NodeId,
    pub disks: RefCell<Vec<(DirectoryId, SimDisk)>>,
    settings: Settings,
    is_started: Cell<bool>,
    running: RefCell<Option<(BrokerEpoch, Running)>>,
    clean_stop_of: Cell<Option<BrokerEpoch>>,
}

fn new_disk(rng: &mut Rng) -> (DirectoryId, SimDisk) {
    (DirectoryId(Uuid::from_u128(rng.u128(..))), SimDisk::new(rng.u64(..)))
}

impl Node {
    pub fn new(id: NodeId, rng: &mut Rng) -> Self {
        let settings = [("node.id", &*id.to_string()), ("replica.lag.time.max.ms", "3000")];
        let (is_started, running, clean_stop_of) = Default::default();
        let disks = vec![new_disk(rng), new_disk(rng)].into();
        Self {
            id,
            disks,
            settings: Settings::from_pairs(settings).unwrap(),
            is_started,
            running,
            clean_stop_of,
        }
    }

    pub fn running(&self) -> Option<Running> {
        self.running.borrow().as_ref().map(|(_, replicas)| replicas.clone())
    }

    pub fn epoch(&self) -> Option<BrokerEpoch> {
        self.running.borrow().as_ref().map(|&(epoch, _)| epoch)
    }

    pub fn start(self: &Rc<Self>, world: &Rc<World>) {
        if !self.is_started.replace(true) {
            world.executor.spawn(self.id.0, self.clone().run(world.clone()));
        }
    }

    pub fn kill(&self, world: &World) {
        world.note(format_args!("node {} ends", self.id));
        world.executor.kill(|group| group == self.id.0);
        self.is_started.set(false);
        self.running.take();
        world.changed.notify();
    }

    pub fn cut_power(&self, world: &World) {
        world.note(format_args!("node {} loses power", self.id));
        self.kill(world);
        for (_, disk) in self.disks.borrow_mut().iter_mut() {
            *disk = disk.after_power_loss(world.rng.borrow_mut().u64(..));
        }
        if self.clean_stop_of.get().is_none() {
            world.ledger.note_power_loss(self.id, &world.image(), world.executor.elapsed());
        }
    }

    pub fn wipe(&self, world: &World, nth: usize) {
        world.note(format_args!("node {} loses disk {nth}", self.id));
        self.kill(world);
        self.clean_stop_of.take();
        self.disks.borrow_mut()[nth] = new_disk(&mut world.rng.borrow_mut());
        world.ledger.note_power_loss(self.id, &world.image(), world.executor.elapsed());
    }

    /// Ruins the stopped node's copy of a partition.
    pub fn damage(&self, world: &World, id: PartitionId) {
        world.note(format_args!("node {} has its copy of {id} ruined", self.id));
        for (_, disk) in self.disks.borrow().iter() {
            disk.files_in(&partition_folder(id)).iter().for_each(|path| disk.damage(path, Vec::clear));
        }
        world.ledger.note_power_loss(self.id, &world.image(), world.executor.elapsed());
    }

    /// Leaves less than the store's reserve.
    pub fn fill_disk(&self, world: &World, nth: usize) {
        world.note(format_args!("node {} has disk {nth} full", self.id));
        self.disks.borrow()[nth].1.set_free_bytes(LIMITS.reserve - 1);
    }

    /// Ends whatever ails the node.
    pub fn revive(self: &Rc<Self>, world: &Rc<World>) {
        self.disks.borrow().iter().for_each(|(_, disk)| disk.set_free_bytes(u64::MAX));
        world.executor.thaw(self.id.0);
        self.start(world);
    }

    /// Whether the node has files of a partition that is not among these. Damaged copies stay for the operator.
    pub fn keeps_strays(&self, partitions: &[PartitionId]) -> bool {
        let folders = Vec::from_iter(partitions.iter().copied().map(partition_folder));
        let disks = self.disks.borrow();
        let mut found = disks.iter().flat_map(|(_, disk)| disk.files_in(PARTITIONS.as_ref()));
        found.any(|it| it.extension().is_none() && !folders.contains(&it))
    }

    /// Hands over, and ends with all on disk.
    pub fn stop(&self, world: &World) {
        let Some(epoch) = self.epoch() else { return };
        world.decide(|controller| controller.begin_stop(self.id, epoch));
        world.run_for(millis(20));
        self.kill(world);
        // In place of a last checkpoint, which tasks that were killed halfway cannot take.
        for (_, disk) in self.disks.borrow().clone() {
            world.finish(async move { disk.sync_everything().await }).unwrap();
        }
        self.clean_stop_of.set(Some(epoch));
    }

    async fn run(self: Rc<Self>, world: Rc<World>) {
        let (me, executor, clean_stop_of) = (self.id.0, &world.executor, self.clean_stop_of.take());
        let (disks, mut stores, mut losses) = (self.disks.borrow().clone(), Vec::new(), Vec::new());
        for (directory, disk) in disks {
            let share = recover(&disk, LIMITS, 1, executor.wall()).await.unwrap().remove(0);
            losses.extend(losses_at_start(&world.image(), self.id, directory, &share));
            stores.push((directory, Rc::new(Store::open(disk, LIMITS, share).await.unwrap())));
        }
        for log in stores.iter().flat_map(|(_, store)| store.logs()) {
            let (start, end, epoch) = (log.start(), log.end(), log.last_epoch());
            world.note(format_args!("node {me} finds {} from {start} to {end}, {epoch:?}", log.id));
        }
        if let Some(epoch) = world.image().broker(self.id).map(|it| it.epoch).filter(|_| !losses.is_empty()) {
            world.carry(me, CONTROLLER).await;
            world.decide(|controller| controller.hear(self.id, epoch, losses));
        }
        let directories = stores.iter().map(|&(directory, _)| directory).collect();
        let registration = Registration { directories, clean_stop_of, ..Registration::default() };
        let epoch = loop {
            world.carry(me, CONTROLLER).await;
            match world.decide(|controller| controller.register_broker(self.id, registration.clone())) {
                Ok(epoch) => break epoch,
                Err(_) => executor.sleep(millis(100)).await,
            }
        };
        let view = View::new(world.image(), &self.settings);
        world.carry(CONTROLLER, me).await;
        let replicas = Rc::new(Replicas::new((0, 1), stores.clone(), view, executor.now()));
        self.running.replace(Some((epoch, replicas.clone())));
        world.changed.notify();
        for (_, store) in stores {
            executor.spawn(me, async move { panic!("{}", store.run().await) });
        }
        for peer in world.nodes.iter().filter(|peer| peer.id != self.id) {
            executor.spawn(me, feed(world.clone(), replicas.clone(), peer.clone()));
        }

        let following = async {
            loop {
                world.changed.until(|| world.image().position() > replicas.view().image.position()).await;
                let image = world.image();
                world.carry(CONTROLLER, me).await;
                replicas.apply(image, &self.settings, executor.now());
                world.changed.notify();
            }
        };
        let telling = async {
            loop {
                let (news, world, id) =
                    (replicas.next_news(|| executor.wall()).await, world.clone(), self.id);
                // It may arrive after later news, and after its sender has died.
                executor.spawn(CONTROLLER, async move {
                    world.carry(me, CONTROLLER).await;
                    if !world.strikes(10) {
                        world.decide(|controller| controller.hear(id, epoch, news));
                    }
                });
            }
        };
        let ticking = async {
            let mut heard = executor.elapsed();
            loop {
                executor.sleep(millis(500)).await;
                heard = if world.are_connected(me, CONTROLLER) { executor.elapsed() } else { heard };
                replicas.set_in_touch(executor.elapsed() - heard < SILENCE);
                replicas.tick(executor.now()).await;
            }
        };
        let cleaning = async {
            loop {
                executor.sleep(millis(1700)).await;
                for partition in replicas.all() {
                    expire(&world, &partition);
                    if let Some(policy) = partition.compaction() {
                        let pass = partition.store.compact(&partition.log, &policy, 1 << 16, executor.wall());
                        if let Err(error) = pass.await {
                            assert_eq!(error.kind(), ErrorKind::StorageFull, "{error}");
                        }
                    }
                }
            }
        };
        let moving = replicas.run_moves(|| executor.wall(), async |_| ());
        join5(following, telling, ticking, cleaning, moving).await;
    }
}

/// Only during the storm, so that the logs stand still while they are checked.
fn expire(world: &World, partition: &Partition<SimDisk>) {
    let (log, before) = (&partition.log, partition.log.start());
    if world.is_stormy.get() {
        partition.expire(world.executor.wall());
    }
    if log.start() > before {
        let retention = partition.config.borrow().retention.unwrap();
        world.ledger.note_expiry(log.id, log.start(), world.executor.elapsed().saturating_sub(retention));
    }
}

/// Pushes, with the position of their sender's metadata.
type Frame = (u64, Vec<(PartitionId, Received)>);

/// The frames that are under way in one stream.
#[derive(Default)]
struct Stream {
    frames: RefCell<VecDeque<Frame>>,
    answers: RefCell<VecDeque<Vec<Reported>>>,
    is_given_up: Cell<bool>,
    changed: Condition,
}

/// Keeps a stream open to `peer`, whenever that runs and is not fenced.
async fn feed(world: Rc<World>, replicas: Running, peer: Rc<Node>) {
    let (me, executor) = (replicas.view().node(), &world.executor);
    let run =
        || peer.epoch().filter(|_| replicas.view().image.broker(peer.id).is_some_and(|it| !it.is_fenced()));
    loop {
        let epoch = world.changed.until_some(|| run().filter(|_| world.are_connected(me.0, peer.id.0))).await;
        let (feed, stream) = (replicas.open_feed(peer.id, epoch), Rc::new(Stream::default()));
        executor.spawn(peer.id.0, follow(world.clone(), me, peer.running().unwrap(), stream.clone()));
        let ended = async {
            let mut heard = executor.elapsed();
            while !world.strikes(30) && executor.elapsed() - heard < SILENCE {
                executor.sleep(millis(300)).await;
                heard = if world.are_connected(me.0, peer.id.0) { executor.elapsed() } else { heard };
            }
        };
        let ended = select(Box::pin(ended), Box::pin(world.changed.until(|| run() != Some(epoch))));
        select(ended, pin!(lead(&world, &replicas, &feed, &stream))).await;
        replicas.feeds.close(&feed);
        // What was sent still arrives, perhaps after what the next stream carries.
        stream.is_given_up.set(true);
        stream.changed.notify();
    }
}

async fn lead(world: &World, replicas: &Running, feed: &Feed<usize>, stream: &Stream) {
    let sending = async {
        loop {
            let mut pushes = Vec::new();
            for Sent { partition, epoch, push, mut batches } in feed.next_frame().await {
                // A handle means nothing to the node's other disk, so the batches of a replica that has left are lost.
                let Some(home) = replicas.in_use(partition).filter(|it| it.term() == Some(epoch)) else {
                    continue;
                };
                if home.store.copy_out(&mut batches).await.is_err() {
                    continue;
                }
                pushes.push((partition, Received { epoch, push, batches: batches.in_memory.into() }));
            }
            stream.frames.borrow_mut().push_back((replicas.view().image.position(), pushes));
            stream.changed.notify();
        }
    };
    let hearing = async {
        loop {
            stream.changed.until(|| !stream.answers.borrow().is_empty()).await;
            let answers = stream.answers.take();
            world.carry(feed.node.0, replicas.view().node().0).await;
            answers
                .into_iter()
                .for_each(|reports| replicas.handle_reports(feed, reports, world.executor.now()));
        }
    };
    let telling_watermarks = async {
        loop {
            feed.until_stale().await;
            world.executor.sleep(millis(20)).await;
            feed.send_watermarks();
        }
    };
    join4(replicas.fill(feed, async |_| ()), sending, hearing, telling_watermarks).await;
}

async fn follow(world: Rc<World>, leader: NodeId, replicas: Running, stream: Rc<Stream>) {
    let unanswered = RefCell::new(VecDeque::new());
    let applying = async {
        while !stream.is_given_up.get() || !stream.frames.borrow().is_empty() {
            stream.changed.until(|| stream.is_given_up.get() || !stream.frames.borrow().is_empty()).await;
            let frames = stream.frames.take();
            world.carry(leader.0, replicas.view().node().0).await;
            for (position, pushes) in frames {
                if pushes.iter().any(|(_, it)| it.push == Push::Probe) {
                    world.changed.until(|| replicas.view().image.position() >= position).await;
                }
                for (id, Received { push, .. }) in &pushes {
                    if let Push::Truncate { .. } | Push::Restart { .. } = push {
                        world.note(format_args!("node {} is told of {id}: {push:?}", replicas.view().node()));
                    }
                }
                unanswered.borrow_mut().push_back(replicas.receive(leader, pushes, world.executor.wall()));
                stream.changed.notify();
            }
        }
    };
    let answering = async {
        loop {
            let reports = stream.changed.until_some(|| unanswered.borrow_mut().pop_front()).await.await;
            stream.answers.borrow_mut().push_back(reports.into_iter().flatten().collect());
            stream.changed.notify();
        }
    };
    select(pin!(applying), pin!(answering)).await;
}
