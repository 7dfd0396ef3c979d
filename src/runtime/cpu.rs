//! Which CPUs the shards get, and the threads that take blocking calls off them.

use std::num::NonZero;
use std::panic::resume_unwind;
use std::sync::LazyLock;
use std::time::Duration;

use rustix::process::getpid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

const WAITERS_PER_CPU: usize = 16;
/// A shard has at most a compaction and one huge batch under way.
const WORKERS_PER_CPU: usize = 2;
const HELPER_LINGER: Duration = Duration::from_secs(3600);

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

pub fn thread_cpu_time() -> Duration {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

pub fn process_cpu_time() -> Duration {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}

fn read_clock(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes only to `time`.
    unsafe { libc::clock_gettime(clock, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

static WAITERS: LazyLock<Runtime> = LazyLock::new(|| helpers(WAITERS_PER_CPU));
static WORKERS: LazyLock<Runtime> = LazyLock::new(|| helpers(WORKERS_PER_CPU));

/// Only its pool of threads is used. They start on demand, and sleep undisturbed while there is no work.
fn helpers(per_cpu: usize) -> Runtime {
    tokio::runtime::Builder::new_current_thread()
        .thread_name("helper")
        .max_blocking_threads(per_cpu * allowed().count().max(2))
        .thread_keep_alive(HELPER_LINGER)
        // A helper inherits the mask of the shard that started it. Staying there would only be slower.
        .on_thread_start(|| sched_setaffinity(None, &ALLOWED).unwrap_or_default())
        .build()
        .expect("a runtime without drivers asks nothing of the system")
}

/// Runs a call that may wait on a helper thread, so that the shard goes on meanwhile. It runs even if the future is
/// dropped.
pub fn unblock<T: Send + 'static, W: FnOnce() -> T + Send + 'static>(
    work: W,
) -> impl Future<Output = T> + use<T, W> {
    outcome(WAITERS.spawn_blocking(work))
}

/// Like [`unblock`], for work that never waits. It has a few threads of its own: a pool's threads take turns, and the
/// allocator keeps megabytes for each one that has ever used buffers of many sizes.
pub fn compute<T: Send + 'static, W: FnOnce() -> T + Send + 'static>(
    work: W,
) -> impl Future<Output = T> + use<T, W> {
    outcome(WORKERS.spawn_blocking(work))
}

async fn outcome<T>(task: JoinHandle<T>) -> T {
    task.await.unwrap_or_else(|error| resume_unwind(error.into_panic()))
}
