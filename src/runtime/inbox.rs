//! Buffers that the kernel picks from when bytes arrive, so that a connection waits without holding one.

use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU16, Ordering};

use bytes::BytesMut;
use io_uring::IoUring;
use io_uring::types::BufRingEntry;

pub(super) const GROUP: u16 = 0;
pub(super) const BUFFER_LEN: usize = 4096;
const BUFFERS: u16 = 256;

#[repr(C, align(4096))]
struct Memory {
    entries: [BufRingEntry; BUFFERS as usize],
    buffers: [[u8; BUFFER_LEN]; BUFFERS as usize],
}

pub(super) struct Inbox {
    /// Shared with the kernel, so no reference to the whole of it is ever made.
    memory: NonNull<Memory>,
    offered: u16,
}

impl Inbox {
    /// # Safety
    /// The inbox must outlive every operation of `uring` that selects from `GROUP`.
    pub unsafe fn register(uring: &IoUring) -> io::Result<Self> {
        // SAFETY: `Memory` holds only integers.
        let memory = unsafe { Box::<Memory>::new_zeroed().assume_init() };
        let mut inbox = Self { memory: Box::leak(memory).into(), offered: 0 };
        (0..BUFFERS).for_each(|buffer| inbox.offer(buffer));
        // SAFETY: the entries come first in `Memory`, on a page boundary, and the caller keeps them alive.
        unsafe {
            uring.submitter().register_buf_ring_with_flags(inbox.memory.as_ptr() as u64, BUFFERS, GROUP, 0)
        }?;
        Ok(inbox)
    }

    /// Copies out what the kernel put in `buffer`, and offers that buffer again.
    ///
    /// # Safety
    /// A completion must have named `buffer` since it was last taken.
    pub unsafe fn take(&mut self, buffer: u16, len: usize) -> BytesMut {
        // SAFETY: the kernel leaves a buffer alone from its completion until it is offered again.
        let received =
            BytesMut::from(unsafe { &(&(*self.memory.as_ptr()).buffers[usize::from(buffer)])[..len] });
        self.offer(buffer);
        received
    }

    fn offer(&mut self, buffer: u16) {
        let memory = self.memory.as_ptr();
        let slot = usize::from(self.offered % BUFFERS);
        self.offered = self.offered.wrapping_add(1);
        // SAFETY: there are as many entries as buffers and this buffer is ours, so the kernel has read this entry.
        // The tail is an aligned field of the first entry, which the setters leave alone and the kernel only reads.
        unsafe {
            let entry = &mut (*memory).entries[slot];
            entry.set_addr((&raw mut (*memory).buffers[usize::from(buffer)]) as u64);
            entry.set_len(BUFFER_LEN as u32);
            entry.set_bid(buffer);
            let tail = BufRingEntry::tail((&raw const (*memory).entries).cast());
            AtomicU16::from_ptr(tail.cast_mut()).store(self.offered, Ordering::Release);
        }
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box, and no operation can select a buffer any more.
        drop(unsafe { Box::from_raw(self.memory.as_ptr()) });
    }
}
