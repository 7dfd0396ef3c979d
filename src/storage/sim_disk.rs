//! A disk in memory whose power can be cut: it then loses, tears and reorders whatever was not synced.
//!
//! A sector is written whole or not at all, and may hold any of its versions since the last sync. A file's size and
//! each change of a name survive or not on their own.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, IoSlice};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use fastrand::Rng;

use super::Disk;
use super::layout::{CHECKPOINTS, JOURNAL, PARTITIONS};
use crate::runtime::{Pace, yield_now};

const SECTOR: usize = 512;
const SLOW_SYNC_ODDS: u32 = 16;

#[derive(Clone, Default)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    /// Each version of a sector since the last sync, with the time of its write.
    versions: Vec<(u64, usize, Vec<u8>)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Node {
    Folder,
    File(usize),
}

/// Changes to one folder's names that take effect together.
type Renaming = Vec<(PathBuf, Option<Node>)>;

#[derive(Default)]
struct State {
    inodes: Vec<Inode>,
    names: BTreeMap<PathBuf, Node>,
    durable_names: BTreeMap<PathBuf, Node>,
    unsynced_names: Vec<(u64, Renaming)>,
    clock: u64,
    rng: Rng,
    free_bytes: u64,
    failing_syncs: usize,
    offloads: usize,
    writeback_hangs: bool,
}

type Observer = Box<dyn FnMut(&SimDisk)>;

#[derive(Clone)]
pub struct SimDisk {
    state: Rc<RefCell<State>>,
    observer: Rc<RefCell<Option<Observer>>>,
}

fn apply(names: &mut BTreeMap<PathBuf, Node>, renaming: &Renaming) {
    for (path, node) in renaming {
        match node {
            Some(node) => names.insert(path.clone(), *node),
            None => names.remove(path),
        };
    }
}

fn put_sector(bytes: &mut [u8], sector: usize, content: &[u8]) {
    if let Some(rest) = bytes.get_mut(sector * SECTOR..) {
        let len = content.len().min(rest.len());
        rest[..len].copy_from_slice(&content[..len]);
    }
}

impl State {
    fn rename(&mut self, renaming: Renaming) {
        apply(&mut self.names, &renaming);
        self.clock += 1;
        self.unsynced_names.push((self.clock, renaming));
    }

    fn sync_names(&mut self, folder: Option<&Path>, until: u64) {
        let covered = |(time, renaming): &mut (u64, Renaming)| {
            *time <= until && folder.is_none_or(|folder| renaming[0].0.parent() == Some(folder))
        };
        for (_, renaming) in self.unsynced_names.extract_if(.., covered) {
            apply(&mut self.durable_names, &renaming);
        }
    }

    fn sync_inode(&mut self, inode: usize, size: usize, until: u64) {
        let Inode { durable, versions, .. } = &mut self.inodes[inode];
        durable.resize(size, 0);
        for (_, sector, content) in versions.extract_if(.., |(time, ..)| *time <= until) {
            put_sector(durable, sector, &content);
        }
    }

    fn file(&self, path: &Path) -> io::Result<usize> {
        match self.names.get(path) {
            Some(Node::File(inode)) => Ok(*inode),
            _ => Err(ErrorKind::NotFound.into()),
        }
    }
}

impl SimDisk {
    pub fn new(seed: u64) -> Self {
        let names = [PARTITIONS, JOURNAL, CHECKPOINTS].map(|folder| (folder.into(), Node::Folder)).into();
        Self::holding(names, Vec::new(), Rng::with_seed(seed))
    }

    fn holding(names: BTreeMap<PathBuf, Node>, inodes: Vec<Inode>, rng: Rng) -> Self {
        let state = State {
            inodes,
            durable_names: names.clone(),
            names,
            rng,
            free_bytes: u64::MAX,
            ..State::default()
        };
        Self { state: Rc::new(state.into()), observer: Rc::default() }
    }

    /// Calls `observer` after every write and every change of a name, and before and after every sync.
    pub fn observe(&self, observer: Option<Observer>) {
        self.observer.replace(observer);
    }

    pub fn hang_writeback(&self, hangs: bool) {
        self.state.borrow_mut().writeback_hangs = hangs;
    }

    fn changed(&self) {
        if let Some(observer) = self.observer.borrow_mut().as_mut() {
            observer(self);
        }
    }

    /// What a node would find if the power failed now. This disk goes on unharmed.
    pub fn after_power_loss(&self, seed: u64) -> Self {
        let (state, mut rng) = (self.state.borrow(), Rng::with_seed(seed));
        // Faults hide both where nearly all is lost and where nearly all survives.
        let odds = *rng.choice(&[0.0, 0.5, 0.9, 0.99]).unwrap();
        let mut names = state.durable_names.clone();
        state
            .unsynced_names
            .iter()
            .filter(|_| rng.f64() < odds)
            .for_each(|(_, renaming)| apply(&mut names, renaming));
        let folders: BTreeSet<PathBuf> = names.keys().cloned().chain([PathBuf::new()]).collect();
        names.retain(|path, _| folders.contains(path.parent().unwrap()));
        let mut inodes = Vec::new();
        for node in names.values_mut() {
            let Node::File(inode) = node else { continue };
            let Inode { cached, durable, versions } = &state.inodes[std::mem::replace(inode, inodes.len())];
            let (small, large) = (cached.len().min(durable.len()), cached.len().max(durable.len()));
            let mut bytes = durable.clone();
            let between = if rng.bool() { durable.len() } else { rng.usize(small..=large) };
            bytes.resize(if rng.f64() < odds { cached.len() } else { between }, 0);
            for (_, sector, content) in versions.iter().filter(|_| rng.f64() < odds) {
                put_sector(&mut bytes, *sector, content);
            }
            inodes.push(Inode { cached: bytes.clone(), durable: bytes, versions: Vec::new() });
        }
        Self::holding(names, inodes, rng)
    }

    pub fn files_in(&self, folder: &Path) -> Vec<PathBuf> {
        self.state.borrow().names.keys().filter(|path| path.parent() == Some(folder)).cloned().collect()
    }

    pub fn content(&self, path: &Path) -> Vec<u8> {
        let state = self.state.borrow();
        state.inodes[state.file(path).unwrap()].cached.clone()
    }

    /// Damages a file, as a bad disk or a careless person would.
    pub fn damage(&self, path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
        let mut state = self.state.borrow_mut();
        let inode = state.file(path).unwrap();
        let inode = &mut state.inodes[inode];
        change(&mut inode.cached);
        (inode.durable, inode.versions) = (inode.cached.clone(), Vec::new());
    }

    /// With zero, no file can grow.
    pub fn set_free_bytes(&self, bytes: u64) {
        self.state.borrow_mut().free_bytes = bytes;
    }

    /// Has the next sync of a file fail and drop its dirty pages. Later ones report success, as on Linux.
    pub fn fail_next_sync(&self) {
        self.state.borrow_mut().failing_syncs = 1;
    }

    pub fn is_about_to_fail(&self) -> bool {
        self.state.borrow().failing_syncs > 0
    }

    /// How often work has left the shard.
    pub fn offloads(&self) -> usize {
        self.state.borrow().offloads
    }

    /// Lets other tasks in for a while, as a real wait would.
    async fn wait(&self) {
        let turns = self.state.borrow_mut().rng.u32(..4).pow(2);
        for _ in 0..turns {
            yield_now().await;
        }
    }

    /// A sync covers only what was there when it began.
    async fn syncing(&self, finish: impl FnOnce(&mut State, u64) -> io::Result<()>) -> io::Result<()> {
        let began = self.state.borrow().clock;
        // Now and then so slow that a whole checkpoint overtakes it.
        let waits = if self.state.borrow_mut().rng.u32(..SLOW_SYNC_ODDS) == 0 { 30 } else { 1 };
        for _ in 0..waits {
            self.wait().await;
        }
        self.changed();
        finish(&mut self.state.borrow_mut(), began)?;
        self.changed();
        Ok(())
    }
}

impl Disk for SimDisk {
    type File = usize;

    fn show(&self, path: &Path) -> PathBuf {
        path.into()
    }

    async fn open(&self, path: &Path) -> io::Result<usize> {
        self.wait().await;
        self.state.borrow().file(path)
    }

    async fn create(&self, path: &Path) -> io::Result<usize> {
        self.wait().await;
        if self.state.borrow().file(path).is_err() {
            let mut state = self.state.borrow_mut();
            let (folder, inode) = (path.parent().unwrap(), state.inodes.len());
            if !state.names.contains_key(folder) {
                state.rename(vec![(folder.into(), Some(Node::Folder))]);
            }
            state.inodes.push(Inode::default());
            state.rename(vec![(path.into(), Some(Node::File(inode)))]);
        }
        self.changed();
        self.state.borrow().file(path)
    }

    async fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        Ok(self
            .files_in(folder)
            .iter()
            .map(|path| path.file_name().unwrap().to_str().unwrap().into())
            .collect())
    }

    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.wait().await;
        let moved = |(path, node): (&PathBuf, &Node)| {
            let below = path.strip_prefix(from).ok()?;
            Some([(path.clone(), None), (to.iter().chain(below).collect(), Some(*node))])
        };
        let renaming: Renaming = self.state.borrow().names.iter().filter_map(moved).flatten().collect();
        if renaming.is_empty() {
            return Err(ErrorKind::NotFound.into());
        }
        self.state.borrow_mut().rename(renaming);
        self.changed();
        Ok(())
    }

    async fn remove(&self, path: &Path) -> io::Result<()> {
        self.wait().await;
        for path in self.files_in(path).into_iter().chain([path.into()]) {
            if self.state.borrow().names.contains_key(&path) {
                self.state.borrow_mut().rename(vec![(path, None)]);
                self.changed();
            }
        }
        Ok(())
    }

    async fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        self.syncing(|state, began| {
            state.sync_names(Some(folder), began);
            state.names.get(folder).map(drop).ok_or(ErrorKind::NotFound.into())
        })
        .await
    }

    async fn sync_everything(&self) -> io::Result<()> {
        let sizes: Vec<usize> = self.state.borrow().inodes.iter().map(|inode| inode.cached.len()).collect();
        self.syncing(|state, began| {
            state.sync_names(None, began);
            for (inode, size) in sizes.into_iter().enumerate() {
                state.sync_inode(
                    inode,
                    size.max(state.inodes[inode].durable.len().min(state.inodes[inode].cached.len())),
                    began,
                );
            }
            Ok(())
        })
        .await
    }

    fn free_bytes(&self) -> io::Result<u64> {
        Ok(self.state.borrow().free_bytes)
    }

    fn size(&self, file: &usize) -> io::Result<u64> {
        Ok(self.state.borrow().inodes[*file].cached.len() as u64)
    }

    fn write(&self, file: &usize, position: u64, slices: &mut [IoSlice<'_>]) -> io::Result<()> {
        let bytes = slices.iter().map(|slice| &slice[..]).collect::<Vec<_>>().concat();
        let (start, end) = (position as usize, position as usize + bytes.len());
        {
            let state = &mut *self.state.borrow_mut();
            let Inode { cached, versions, .. } = &mut state.inodes[*file];
            if end > cached.len() && state.free_bytes == 0 {
                return Err(ErrorKind::StorageFull.into());
            }
            cached.resize(cached.len().max(end), 0);
            cached[start..end].copy_from_slice(&bytes);
            state.clock += 1;
            let sectors = cached.chunks(SECTOR).enumerate().take(end.div_ceil(SECTOR)).skip(start / SECTOR);
            versions.extend(sectors.map(|(sector, content)| (state.clock, sector, content.to_vec())));
        }
        self.changed();
        Ok(())
    }

    async fn read(&self, file: &usize, position: u64, len: usize) -> io::Result<Vec<u8>> {
        self.wait().await;
        let state = self.state.borrow();
        let rest = state.inodes[*file].cached.get(position as usize..).unwrap_or_default();
        Ok(rest[..len.min(rest.len())].to_vec())
    }

    async fn read_into(&self, file: &usize, position: u64, into: &mut [u8]) -> io::Result<usize> {
        let bytes = self.read(file, position, into.len()).await?;
        into[..bytes.len()].copy_from_slice(&bytes);
        Ok(bytes.len())
    }

    async fn truncate(&self, file: &usize, size: u64) -> io::Result<()> {
        self.state.borrow_mut().inodes[*file].cached.truncate(size as usize);
        self.changed();
        Ok(())
    }

    async fn allocate(&self, _: &usize, _: std::ops::Range<u32>) -> io::Result<()> {
        self.wait().await;
        Ok(())
    }

    async fn start_writeback(&self, _: &usize, _: u32) -> io::Result<()> {
        self.wait().await;
        while self.state.borrow().writeback_hangs {
            yield_now().await;
        }
        Ok(())
    }

    async fn sync(&self, file: &usize) -> io::Result<()> {
        let size = self.size(file)? as usize;
        if std::mem::take(&mut self.state.borrow_mut().failing_syncs) > 0 {
            // The kernel goes through with a sync whether or not anyone waits to hear of it.
            self.state.borrow_mut().inodes[*file].versions.clear();
            for _ in 0..10 {
                yield_now().await;
            }
            return self.syncing(|_, _| Err(io::Error::other("the disk failed"))).await;
        }
        self.syncing(|state, began| {
            let Inode { durable, cached, .. } = &state.inodes[*file];
            state.sync_inode(*file, size.max(durable.len().min(cached.len())), began);
            Ok(())
        })
        .await
    }

    async fn step(&self, _: &mut Pace) {
        self.wait().await;
    }

    async fn offload<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        self.state.borrow_mut().offloads += 1;
        self.wait().await;
        work()
    }

    async fn back_off(&self) {
        yield_now().await;
    }
}
