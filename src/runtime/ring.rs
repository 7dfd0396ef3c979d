//! The shard's io_uring ring, and one operation on it as a future.
//!
//! An operation owns whatever the kernel reads or writes. If its future is dropped early, the ring keeps those
//! things until the kernel has let go of them.

use std::any::Any;
use std::cell::{OnceCell, RefCell};
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use bytes::BytesMut;
use io_uring::types::{CancelBuilder, SubmitArgs, Timespec};
use io_uring::{IoUring, cqueue, opcode, squeue};
use slab::Slab;

use super::cpu;
use super::inbox::Inbox;

const SUBMISSION_ENTRIES: u32 = 256;
const COMPLETION_ENTRIES: u32 = 2048;

/// Kernel threads for syncs and cold reads. Background work uses at most half, so the journal never queues.
const KERNEL_WORKERS: u32 = 32;

/// The user data of cancellations, whose own completions mean nothing to us.
const UNTRACKED: u64 = u64::MAX;

thread_local!(static RING: OnceCell<Rc<Ring>> = const { OnceCell::new() });

pub(super) struct Ring {
    uring: RefCell<IoUring>,
    operations: RefCell<Slab<State>>,
    inbox: RefCell<Inbox>,
}

enum State {
    Running(Option<Waker>),
    Done(Completion),
    Abandoned { _held: Box<dyn Any> },
}

pub(super) struct Completion {
    code: i32,
    /// What the operation received, if it let the kernel choose a buffer of the inbox.
    pub received: Option<BytesMut>,
}

impl Completion {
    pub fn result(&self) -> io::Result<usize> {
        usize::try_from(self.code).map_err(|_| io::Error::from_raw_os_error(-self.code))
    }
}

impl Ring {
    pub fn new() -> io::Result<Self> {
        let uring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_taskrun_flag()
            .setup_submit_all()
            .setup_cqsize(COMPLETION_ENTRIES)
            .build(SUBMISSION_ENTRIES)?;
        // SAFETY: all zeros is an empty set.
        let mut cpus: libc::cpu_set_t = unsafe { std::mem::zeroed() };
        // SAFETY: the numbers come from a set of the same size.
        cpu::allowed().for_each(|cpu| unsafe { libc::CPU_SET(cpu, &mut cpus) });
        uring.submitter().register_iowq_aff(&cpus)?;
        uring.submitter().register_iowq_max_workers(&mut [KERNEL_WORKERS, 0])?;
        // SAFETY: the inbox is dropped with this ring, after every operation has ended.
        let inbox = unsafe { Inbox::register(&uring) }?;
        Ok(Self { uring: uring.into(), operations: RefCell::default(), inbox: inbox.into() })
    }

    /// Makes this thread's ring.
    pub fn install() -> io::Result<Rc<Self>> {
        let ring = Rc::new(Self::new()?);
        Ok(RING.with(|own| own.get_or_init(|| ring).clone()))
    }

    /// # Safety
    /// What `entry` points to must stay valid until its completion is reaped.
    unsafe fn push(&self, entry: &squeue::Entry) {
        // SAFETY: the caller's promise.
        while unsafe { self.uring.borrow_mut().submission().push(entry) }.is_err() {
            self.submit().expect("the ring takes submissions");
            self.reap();
        }
    }

    /// Hands the queued operations to the kernel, and has it post the completions that are ready.
    pub fn submit(&self) -> io::Result<()> {
        let mut uring = self.uring.borrow_mut();
        let needed = {
            let queue = uring.submission();
            !queue.is_empty() || queue.taskrun() || queue.cq_overflow()
        };
        if needed { tolerate_wakeups(uring.submit()) } else { Ok(()) }
    }

    /// Like `submit`, and then sleeps until an operation ends or the deadline comes.
    pub fn submit_and_sleep(&self, deadline: Option<Instant>) -> io::Result<()> {
        let uring = self.uring.borrow();
        tolerate_wakeups(match deadline {
            None => uring.submit_and_wait(1),
            Some(deadline) => {
                let span = Timespec::from(deadline.saturating_duration_since(Instant::now()));
                uring.submitter().submit_with_args(1, &SubmitArgs::new().timespec(&span))
            }
        })
    }

    /// Wakes the tasks whose operations have ended.
    pub fn reap(&self) {
        // Declared first, so that what they held is dropped once the ring is no longer borrowed.
        let mut abandoned = Vec::new();
        let (mut uring, mut operations) = (self.uring.borrow_mut(), self.operations.borrow_mut());
        for entry in uring.completion().filter(|entry| entry.user_data() != UNTRACKED) {
            let (key, code) = (entry.user_data() as usize, entry.result());
            // SAFETY: the completion names the buffer, and is reaped once.
            let take = |buffer| unsafe { self.inbox.borrow_mut().take(buffer, code.max(0) as usize) };
            let received = cqueue::buffer_select(entry.flags()).map(take);
            match std::mem::replace(&mut operations[key], State::Done(Completion { code, received })) {
                State::Running(waker) => waker.into_iter().for_each(Waker::wake),
                held => abandoned.push((held, operations.remove(key))),
            }
        }
    }
}

fn tolerate_wakeups(entered: io::Result<usize>) -> io::Result<()> {
    match entered.as_ref().map_err(io::Error::raw_os_error) {
        Ok(_) | Err(Some(libc::ETIME | libc::EINTR | libc::EBUSY | libc::EAGAIN)) => Ok(()),
        Err(_) => entered.map(drop),
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        let cancel = opcode::AsyncCancel2::new(CancelBuilder::any()).build().user_data(UNTRACKED);
        // SAFETY: a cancellation points to nothing.
        unsafe { self.push(&cancel) };
        while !self.operations.get_mut().is_empty() {
            self.submit_and_sleep(None).expect("the ring takes submissions");
            self.reap();
        }
    }
}

/// A submitted operation, with the things that it keeps alive. It gives them back when it ends.
pub(super) struct Op<T: 'static> {
    ring: Rc<Ring>,
    key: usize,
    held: Option<T>,
}

impl<T> Op<T> {
    /// # Safety
    /// `held` must own every descriptor and all memory that `entry` names, and moving it must move none of that memory.
    /// A `Box` will not do: moving one asserts that nothing else points into it.
    pub unsafe fn submit(entry: squeue::Entry, held: T) -> Self {
        let ring = RING.with(|ring| ring.get().expect("I/O runs on a shard").clone());
        let key = ring.operations.borrow_mut().insert(State::Running(None));
        // SAFETY: `held` lives until the completion, here or in the ring.
        unsafe { ring.push(&entry.user_data(key as u64)) };
        Self { ring, key, held: Some(held) }
    }
}

impl<T: Unpin> Future for Op<T> {
    type Output = (Completion, T);

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = &mut *self;
        let mut operations = this.ring.operations.borrow_mut();
        if let State::Running(waker) = &mut operations[this.key] {
            waker.get_or_insert_with(|| cx.waker().clone()).clone_from(cx.waker());
            return Poll::Pending;
        }
        let held = this.held.take().expect("an ended operation is not polled again");
        let State::Done(completion) = operations.remove(this.key) else { unreachable!("only drop abandons") };
        Poll::Ready((completion, held))
    }
}

impl<T> Drop for Op<T> {
    fn drop(&mut self) {
        let Some(held) = self.held.take() else { return };
        let mut operations = self.ring.operations.borrow_mut();
        if matches!(operations[self.key], State::Done(_)) {
            operations.remove(self.key);
            return;
        }
        operations[self.key] = State::Abandoned { _held: Box::new(held) };
        drop(operations);
        // The key may be free again before this is submitted, but its next user is submitted later still.
        let cancel = opcode::AsyncCancel::new(self.key as u64).build().user_data(UNTRACKED);
        // SAFETY: a cancellation points to nothing.
        unsafe { self.ring.push(&cancel) };
    }
}
