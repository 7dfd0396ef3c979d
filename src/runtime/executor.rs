//! A shard's thread: the glommio executor, and the task that drives the ring.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use glommio::{LocalExecutorBuilder, Placement};
use io_uring::{opcode, types::Fd};

use super::ring::{Op, Ring};
use super::wake::{Doorbell, end_all_tasks, take_any_woken, with_task_waker};
use super::{cpu, probe, timer};
use crate::types::Failure;

/// While tasks keep waking each other, the ring is entered this often, so that one call carries many operations.
const BUSY_ENTER_INTERVAL: Duration = Duration::from_micros(50);

/// How long background work may keep the shard from its connections.
const BACKGROUND_SLICE: Duration = Duration::from_micros(200);

/// Starts a thread that runs `main` until it ends. The tasks that are left then are dropped.
pub fn start<F>(
    name: String,
    cpu: Option<usize>,
    main: impl FnOnce() -> F + Send + 'static,
) -> Result<JoinHandle<Result<F::Output, Failure>>, Failure>
where
    F: Future<Output: Send + 'static> + 'static,
{
    let thread = std::thread::Builder::new().name(name);
    let started = thread.spawn(move || run(cpu, main).map_err(|error| probe::explain(&error, false)));
    started.map_err(|error| Failure::new(format!("cannot start a thread: {error}")).help("raise `ulimit -u`"))
}

fn run<F: Future + 'static>(cpu: Option<usize>, main: impl FnOnce() -> F) -> io::Result<F::Output> {
    let executor = LocalExecutorBuilder::new(Placement::Unbound)
        // We do no I/O through glommio, and its default exceeds an ordinary user's memlock limit.
        .io_memory(64 << 10)
        .ring_depth(8)
        // Tasks yield by themselves, and this timer would wake an idle shard.
        .preempt_timer(Duration::from_secs(3600))
        .make()?;
    cpu.map(cpu::pin).transpose()?;
    let ring = Ring::install()?;
    let doorbell = Doorbell::install()?;
    executor.run(async {
        let output = Rc::new(Cell::new(None));
        let (main, result) = (main(), output.clone());
        spawn(async move { result.set(Some(main.await)) });
        spawn(listen_to(doorbell.clone()));
        let mut entered = Instant::now();
        loop {
            // The tasks woken so far run before the yield ends. Those that they wake come after it.
            take_any_woken();
            yield_now().await;
            if let Some(output) = output.take() {
                end_all_tasks();
                return Ok(output);
            }
            let busy = take_any_woken();
            if busy && entered.elapsed() < BUSY_ENTER_INTERVAL {
                continue;
            }
            if !busy && doorbell.may_sleep() {
                ring.submit_and_sleep(timer::next_deadline())?;
            } else {
                ring.submit()?;
            }
            entered = Instant::now();
            ring.reap();
            doorbell.answer();
            timer::expire(entered);
        }
    })
}

/// Keeps a read of the doorbell in the ring, so that ringing it ends the shard's sleep.
async fn listen_to(doorbell: Arc<Doorbell>) {
    let mut held = (vec![0u8; 8], doorbell);
    loop {
        let read = opcode::Read::new(Fd(held.1.fd()), held.0.as_mut_ptr(), 8).build();
        // SAFETY: the operation owns the buffer and the descriptor.
        (_, held) = unsafe { Op::submit(read, held) }.await;
    }
}

/// Runs `task` on this shard, after the tasks that are ready now.
pub fn spawn(task: impl Future<Output = ()> + 'static) {
    // Each of the two wrappers would otherwise hold room for the future twice.
    let task = Box::pin(task);
    let task = with_task_waker(async {
        // glommio polls a new task at once, in the middle of whatever its caller is doing.
        yield_now().await;
        task.await;
    });
    drop(glommio::spawn_local(task).detach());
}

/// Lets the other ready tasks run. Works on any executor.
pub async fn yield_now() {
    let mut yielded = false;
    std::future::poll_fn(|cx| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Cuts long work into slices.
pub struct Pace(Instant);

impl Default for Pace {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl Pace {
    /// Yields if the slice is used up.
    pub async fn step(&mut self) {
        if self.0.elapsed() >= BACKGROUND_SLICE {
            yield_now().await;
            self.0 = Instant::now();
        }
    }
}
