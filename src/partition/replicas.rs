//! The replicas of one shard, and how they follow the metadata.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::moving::Moves;
use super::news::News;
use super::{Feeds, Partition, View};
use crate::config::Settings;
use crate::metadata::{self, Image, Topic, TopicChange};
use crate::storage::{Disk, HostDisk, Log, Store};
use crate::types::{DirectoryId, ErrorCode, Offset, PartitionId};

pub struct Replicas<D: Disk = HostDisk> {
    /// This shard, and how many the node has.
    place: (usize, usize),
    /// One for each data directory that works.
    stores: RefCell<Vec<(DirectoryId, Rc<Store<D>>)>>,
    view: RefCell<Rc<View>>,
    /// When the view was last changed.
    changed_at: Cell<Instant>,
    /// Those that have been used, hold data or have followers. The others cost nothing.
    partitions: RefCell<IndexMap<PartitionId, Rc<Partition<D>>, RandomState>>,
    pub(super) in_touch: Rc<Cell<bool>>,
    pub feeds: Rc<Feeds<D::File>>,
    pub(super) news: News,
    pub(super) moves: Moves,
}

impl<D: Disk> Replicas<D> {
    /// Takes on the logs that recovery found. The image must hold this start's registration, since the logs that it
    /// does not place here are deleted.
    pub fn new(
        place: (usize, usize),
        stores: Vec<(DirectoryId, Rc<Store<D>>)>,
        view: View,
        now: Instant,
    ) -> Self {
        let replicas = Self {
            place,
            stores: stores.into(),
            view: Rc::new(view).into(),
            changed_at: now.into(),
            partitions: RefCell::default(),
            in_touch: Rc::new(true.into()),
            feeds: Rc::default(),
            news: News::default(),
            moves: Moves::default(),
        };
        let view = replicas.view();
        for (directory, store) in replicas.stores() {
            store.logs().into_iter().for_each(|log| replicas.adopt(&view, directory, &store, &log));
        }
        replicas.follow_all();
        replicas
    }

    fn adopt(&self, view: &View, directory: DirectoryId, store: &Store<D>, log: &Rc<Log<D>>) {
        let Some(topic) = view.image.topic(log.id.topic) else { return store.remove(log.id) };
        match topic.partition(log.id.index).and_then(|state| state.directory_of(view.node())) {
            Some(home) if home == directory => {}
            // A move was under way.
            Some(_) if log.end() > Offset(0) && log.damage().is_none() => {
                return self.moves.want(log.id, directory);
            }
            _ => return empty(store, log),
        }
        if let Some(damage) = self.replica(log.id).err().and(log.damage()) {
            tracing::error!(
                "this node's copy of partition {} of {} is offline: {damage}",
                log.id.index,
                topic.name
            );
            self.news.raise(log.id);
        }
    }

    pub fn view(&self) -> Rc<View> {
        self.view.borrow().clone()
    }

    pub fn stores(&self) -> Vec<(DirectoryId, Rc<Store<D>>)> {
        self.stores.borrow().clone()
    }

    pub fn all(&self) -> Vec<Rc<Partition<D>>> {
        self.partitions.borrow().values().cloned().collect()
    }

    pub fn in_use(&self, id: PartitionId) -> Option<Rc<Partition<D>>> {
        self.partitions.borrow().get(&id).cloned()
    }

    /// A partition that this node leads.
    pub fn led(&self, id: PartitionId) -> Result<Rc<Partition<D>>, ErrorCode> {
        let partition = self.served(id)?;
        if partition.term().is_some() { Ok(partition) } else { Err(ErrorCode::NotLeaderOrFollower) }
    }

    /// A replica that clients may use. A node that is cut off from the controller may have been replaced, and has none.
    pub fn served(&self, id: PartitionId) -> Result<Rc<Partition<D>>, ErrorCode> {
        if self.in_touch.get() { self.replica(id) } else { Err(ErrorCode::NotLeaderOrFollower) }
    }

    pub fn set_in_touch(&self, in_touch: bool) {
        if self.in_touch.replace(in_touch) != in_touch {
            self.notify_waiters();
        }
    }

    pub(super) fn replica(&self, id: PartitionId) -> Result<Rc<Partition<D>>, ErrorCode> {
        if let Some(partition) = self.in_use(id) {
            return Ok(partition);
        }
        let view = self.view();
        let topic = view.image.topic(id.topic).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        let state = topic.partition(id.index).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        let store = self.store_of(&view, state)?;
        let log = store.log(id);
        if log.damage().is_some() || self.moves.is_paused(id) {
            return Err(ErrorCode::KafkaStorageError);
        }
        let partition = Rc::new(Partition::new(store, log, self, &view, topic));
        self.partitions.borrow_mut().insert(id, partition.clone());
        partition.update(&view, topic, state, self.changed_at.get());
        Ok(partition)
    }

    /// The store of the directory in which the metadata places this node's replica.
    pub(super) fn store_of(
        &self,
        view: &View,
        state: &metadata::Partition,
    ) -> Result<Rc<Store<D>>, ErrorCode> {
        self.store_in(state.directory_of(view.node()).ok_or(ErrorCode::NotLeaderOrFollower)?)
    }

    pub fn store_in(&self, placed: DirectoryId) -> Result<Rc<Store<D>>, ErrorCode> {
        let stores = self.stores.borrow();
        let home = stores.iter().find(|(directory, _)| *directory == placed);
        home.map(|(_, store)| store.clone()).ok_or(ErrorCode::KafkaStorageError)
    }

    /// Has whatever waits for a receipt look again.
    pub(super) fn notify_waiters(&self) {
        self.stores.borrow().iter().for_each(|(_, store)| store.progress().notify());
    }

    /// Takes the replicas of a failed directory offline.
    pub fn lose_directory(&self, lost: DirectoryId) {
        self.stores.borrow_mut().retain(|(directory, _)| *directory != lost);
        self.news.raise_failure(lost);
        self.follow_all();
    }

    /// Moves on to a newer image, and returns the view that it replaces.
    pub fn apply(&self, image: Arc<Image>, at_start: &Settings, now: Instant) -> Rc<View> {
        let old = self.view();
        let view = Rc::new(old.next(image, at_start));
        self.view.replace(view.clone());
        self.changed_at.set(now);
        let all_differ =
            view.image.settings_differ(&old.image) || view.image.mirrors() != old.image.mirrors();
        for change in view.image.topic_changes(&old.image) {
            match change {
                TopicChange::Removed(topic) => topic.partitions_by_id().for_each(|(id, _)| self.remove(id)),
                _ if all_differ => {}
                TopicChange::Added(topic) => self.follow(&view, topic, topic.partitions_by_id()),
                TopicChange::Changed { old, new } if old.configs == new.configs => {
                    self.follow(&view, new, new.changed_partitions(old));
                }
                TopicChange::Changed { new, .. } => self.follow(&view, new, new.partitions_by_id()),
            }
        }
        if all_differ {
            self.follow_all();
        }
        self.notify_waiters();
        self.moves.changed.notify();
        old
    }

    pub(super) fn retire(&self, id: PartitionId) {
        self.partitions.borrow_mut().swap_remove(&id).inspect(|partition| partition.retire());
    }

    fn remove(&self, id: PartitionId) {
        self.retire(id);
        self.stores.borrow().iter().for_each(|(_, store)| store.remove(id));
    }

    fn follow_all(&self) {
        let view = self.view();
        view.image.topics().for_each(|topic| self.follow(&view, topic, topic.partitions_by_id()));
    }

    /// Brings this shard's share of some partitions up to date.
    fn follow<'a>(
        &self,
        view: &View,
        topic: &Topic,
        states: impl Iterator<Item = (PartitionId, &'a metadata::Partition)>,
    ) {
        let (shard, shards) = self.place;
        for (id, state) in states.filter(|(id, _)| id.shard(shards) == shard) {
            self.follow_partition(view, topic, id, state);
        }
    }

    pub(super) fn follow_partition(
        &self,
        view: &View,
        topic: &Topic,
        id: PartitionId,
        state: &metadata::Partition,
    ) {
        let home = self.store_of(view, state);
        if let Some(partition) = self.in_use(id) {
            if home.as_ref().is_ok_and(|home| Rc::ptr_eq(home, &partition.store)) {
                partition.update(view, topic, state, self.changed_at.get());
            } else {
                self.retire(id);
                if home.as_ref().err() != Some(&ErrorCode::KafkaStorageError) {
                    empty(&partition.store, &partition.log);
                }
            }
        }
        let leads_others = state.leader == view.node() && state.replicas.len() > 1;
        let has_news = match home {
            Ok(_) if leads_others => self.replica(id).is_err(),
            Ok(store) => {
                !state.has_leader() || store.existing_log(id).is_some_and(|log| log.damage().is_some())
            }
            Err(_) => false,
        };
        if has_news || self.moves.is_paused(id) {
            self.news.raise(id);
        }
    }
}

/// Drops the records of a replica that has moved away. The log itself stays, since the replica may come back at once.
pub(super) fn empty<D: Disk>(store: &Store<D>, log: &Rc<Log<D>>) {
    if log.end() > Offset(0) || log.damage().is_some() {
        store.restart(log, Offset(0));
    }
}
