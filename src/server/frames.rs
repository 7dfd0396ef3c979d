//! Cuts a connection's bytes into frames.
//!
//! A buffer is sized by the bytes that have arrived, never by what a frame claims. It is charged to the shard's budget
//! for the whole frame, so a frame waits for memory once, before it holds any to speak of. A connection between frames
//! holds none.

use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::{Buf, BytesMut};

use super::closed::Closed;
use crate::runtime::{Charge, Intake, Socket, timeout_at, yield_now};

const LENGTH_PREFIX: usize = 4;

/// Frames up to this size never wait for memory, so that producers cannot starve heartbeats and fetches.
const SMALL_FRAME: usize = 16 << 10;

/// From this size a frame gets a buffer of its own. Smaller ones are read several at a time, up to `READ_AHEAD`.
const LARGE_FRAME: usize = 128 << 10;
const READ_AHEAD: usize = 256 << 10;

/// Twice what clients send at most, unless they are told otherwise.
const HUGE_FRAME: usize = 2 << 20;

/// A frame that has begun must never pause for this long, and after this long must keep up the rate.
const PATIENCE: Duration = Duration::from_secs(30);
const MIN_BYTES_PER_SECOND: u64 = 16 << 10;

/// The patience for a frame that holds memory which others are waiting for.
const STALL: Duration = Duration::from_secs(2);

pub struct Frame {
    pub bytes: BytesMut,
    pub memory: Held,
}

/// A frame's share of the budgets.
pub struct Held {
    _buffer: Option<Rc<Charge>>,
    _overdraft: Option<Charge>,
}

/// What a connection's frames may take.
pub struct Allowance {
    pub usual: Rc<Intake>,
    pub huge: Rc<Intake>,
    pub max_bytes: usize,
}

impl Allowance {
    fn for_size(&self, size: usize) -> &Intake {
        if size > HUGE_FRAME { &self.huge } else { &self.usual }
    }
}

pub struct Frames<'a> {
    socket: &'a Socket,
    pub allowance: Allowance,
    buffer: BytesMut,
    charge: Option<Rc<Charge>>,
    /// The frame that is being read has had its wait for memory.
    admitted: bool,
    overdraft: Option<Charge>,
    /// Bytes taken from the socket since other tasks last had a turn.
    unyielded: usize,
}

impl<'a> Frames<'a> {
    pub fn new(socket: &'a Socket, allowance: Allowance) -> Self {
        Self {
            socket,
            allowance,
            buffer: BytesMut::new(),
            charge: None,
            admitted: false,
            overdraft: None,
            unyielded: 0,
        }
    }

    pub async fn next(&mut self) -> Result<Frame, Closed> {
        let mut began = None;
        loop {
            let size = self.next_size()?;
            if self.buffer.len() >= size {
                return Ok(self.take(size));
            }
            self.receive(size, &mut began).await?;
        }
    }

    /// Waits for the next frame to begin, and says whether it is one that may have to wait for memory.
    pub async fn next_is_large(&mut self) -> Result<bool, Closed> {
        let mut began = None;
        while self.buffer.len() < LENGTH_PREFIX {
            self.receive(LENGTH_PREFIX, &mut began).await?;
        }
        Ok(self.next_size()? > SMALL_FRAME)
    }

    /// Gets closer to having `size` bytes.
    async fn receive(&mut self, size: usize, began: &mut Option<Instant>) -> Result<(), Closed> {
        if !self.buffer.is_empty() {
            return self.read_more(size, began.get_or_insert_with(Instant::now)).await;
        }
        let received = Some(self.socket.receive().await?).filter(|bytes| !bytes.is_empty());
        self.use_buffer(received.ok_or(Closed::ByPeer)?, 0);
        self.unyielded = 0;
        Ok(())
    }

    /// The size of the next frame with its prefix, or that of the prefix while it is incomplete.
    fn next_size(&self) -> Result<usize, Closed> {
        let Some(&prefix) = self.buffer.first_chunk() else { return Ok(LENGTH_PREFIX) };
        match u32::from_be_bytes(prefix) as usize {
            claimed if claimed > self.allowance.max_bytes => Err(match prefix {
                [0x16, 0x03, ..] => Closed::UnexpectedTls,
                _ => Closed::Oversized { claimed, limit: self.allowance.max_bytes },
            }),
            claimed => Ok(LENGTH_PREFIX + claimed),
        }
    }

    fn take(&mut self, size: usize) -> Frame {
        let (mut bytes, buffer) = if size == self.buffer.len() {
            (std::mem::take(&mut self.buffer), self.charge.take())
        } else {
            (self.buffer.split_to(size), self.charge.clone())
        };
        bytes.advance(LENGTH_PREFIX);
        self.admitted = false;
        let frame = Frame { bytes, memory: Held { _buffer: buffer, _overdraft: self.overdraft.take() } };
        // A few bytes of the next frame must not pin a large buffer while the rest is slow to come.
        if size >= LARGE_FRAME && !self.buffer.is_empty() {
            self.use_buffer(BytesMut::from(&self.buffer[..]), 0);
        }
        frame
    }

    /// `size` is that of the frame which the buffer is to grow to, if any.
    fn use_buffer(&mut self, buffer: BytesMut, size: usize) {
        self.charge = Some(Rc::new(self.allowance.for_size(size).budget.charge(buffer.capacity().max(size))));
        self.buffer = buffer;
    }

    async fn read_more(&mut self, size: usize, began: &mut Instant) -> Result<(), Closed> {
        if self.unyielded >= READ_AHEAD {
            // A round is then written while its bytes are still in the processor's cache.
            self.unyielded = 0;
            yield_now().await;
        }
        let arrived = self.arrival(size, *began).await?;
        if arrived == 0 {
            return Err(Closed::ByPeer);
        }
        let (have, missing) = (self.buffer.len(), size - self.buffer.len());
        if self.buffer.capacity() - have < missing.min(arrived) {
            let intake = self.allowance.for_size(size);
            if size > SMALL_FRAME && !self.admitted {
                self.overdraft = intake.enter().await;
                (self.admitted, *began) = (true, Instant::now());
            }
            let plenty = size < LARGE_FRAME && intake.budget.left() > 0;
            let wanted = have + arrived.min(missing + if plenty { READ_AHEAD } else { LENGTH_PREFIX });
            // Growing by a factor keeps the copying in proportion to the frame.
            let mut larger = BytesMut::with_capacity(wanted.max((4 * wanted).min(size + LENGTH_PREFIX)));
            larger.extend_from_slice(&self.buffer);
            self.use_buffer(larger, size);
        }
        self.socket.take_arrived(&mut self.buffer)?;
        self.unyielded += self.buffer.len() - have;
        Ok(())
    }

    /// Waits for more bytes of a frame, and says how many have come.
    async fn arrival(&self, size: usize, began: Instant) -> Result<usize, Closed> {
        let earned = Duration::from_secs(self.buffer.len() as u64 / MIN_BYTES_PER_SECOND);
        let due = Instant::now().min(began + earned);
        let (mut arrived, mut next_look) = (pin!(self.socket.arrived()), due + STALL);
        loop {
            match timeout_at(next_look.min(due + PATIENCE), &mut arrived).await {
                Some(count) => return Ok(count?),
                None if Instant::now() >= due + PATIENCE => return Err(Closed::SlowFrame),
                None if self.admitted && self.allowance.for_size(size).has_waiters() => {
                    return Err(Closed::StalledFrame);
                }
                None => next_look = Instant::now() + STALL,
            }
        }
    }
}
