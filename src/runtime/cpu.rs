//! Which CPUs the shards get, and the threads that take blocking calls off them.

use std::cell::OnceCell;
use std::num::NonZero;
use std::sync::LazyLock;

use rustix::process::getpid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The main thread is never pinned, so its mask is the one that the operator gave the process.
static ALLOWED: LazyLock<CpuSet> = LazyLock::new(|| sched_getaffinity(Some(getpid())).unwrap_or_default());

pub(super) fn allowed() -> impl Iterator<Item = usize> {
    (0..CpuSet::MAX_CPU).filter(|&cpu| ALLOWED.is_set(cpu))
}

/// The CPU of each shard, or `None` where it is left to the scheduler.
///
/// Under a cgroup quota the process shares its CPUs with others, and a pinned shard could not move off a busy one.
pub fn shard_cpus(wanted: Option<usize>) -> Vec<Option<usize>> {
    let cpus: Vec<usize> = allowed().collect();
    let usable = std::thread::available_parallelism().map_or(1, NonZero::get);
    let count = wanted.unwrap_or(usable);
    let pinned = usable == cpus.len() && count <= cpus.len();
    (0..count).map(|shard| pinned.then(|| cpus[shard])).collect()
}

pub(super) fn pin(cpu: usize) -> std::io::Result<()> {
    let mut only = CpuSet::new();
    only.set(cpu);
    Ok(sched_setaffinity(None, &only)?)
}

/// Runs `work` on a helper thread, so that the shard goes on meanwhile.
pub fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> blocking::Task<T> {
    thread_local!(static UNPINNED: OnceCell<()> = const { OnceCell::new() });
    blocking::unblock(|| {
        // A helper inherits the mask of the shard that started it. Staying there would only be slower.
        UNPINNED.with(|once| *once.get_or_init(|| sched_setaffinity(None, &ALLOWED).unwrap_or_default()));
        work()
    })
}
