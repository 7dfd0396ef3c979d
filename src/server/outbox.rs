//! Replies on their way out. Those that are ready together share one send.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;

use super::closed::Closed;
use crate::api::Reply;
use crate::metrics;
use crate::runtime::{Budget, Charge, File, Socket, timeout};
use crate::storage::FileRange;
use crate::wire::Part;

/// A client that takes no byte for this long loses its connection, if others lack memory for their replies.
const STALL: Duration = Duration::from_secs(5);

enum Piece {
    Bytes(Bytes),
    File(FileRange<File>),
}

/// A request, and when it was read.
#[derive(Clone, Copy)]
pub struct Asked {
    pub key: ApiKey,
    pub at: Instant,
}

pub struct Outbox {
    budget: Rc<Budget>,
    pieces: RefCell<VecDeque<Piece>>,
    /// One for each reply that is not wholly sent.
    charges: RefCell<VecDeque<(Charge, Asked)>>,
    /// Rises whenever the client has taken some bytes.
    pub sends: Cell<u64>,
}

impl Outbox {
    pub fn new(budget: Rc<Budget>) -> Self {
        Self { budget, pieces: RefCell::default(), charges: RefCell::default(), sends: Cell::new(0) }
    }

    /// How many replies are not wholly sent.
    pub fn replies(&self) -> usize {
        self.charges.borrow().len()
    }

    pub fn push(&self, reply: Reply, asked: Asked) {
        let (mut pieces, mut memory) = (self.pieces.borrow_mut(), 0);
        let mut push = |piece| {
            memory += if let Piece::Bytes(bytes) = &piece { bytes.len() } else { size_of::<Piece>() };
            pieces.push_back(piece);
        };
        match reply {
            Reply::Nothing => return,
            Reply::Frame(frame) => push(Piece::Bytes(frame)),
            Reply::WithRecords(parts) => parts.for_each(|part| match part {
                Part::Bytes(bytes) => push(Piece::Bytes(bytes)),
                Part::Payload(records) => {
                    let in_memory = Some(records.in_memory).filter(|bytes| !bytes.is_empty());
                    records
                        .in_file
                        .map(Piece::File)
                        .into_iter()
                        .chain(in_memory.map(Piece::Bytes))
                        .for_each(&mut push);
                }
            }),
        }
        self.charges.borrow_mut().push_back((self.budget.charge(memory), asked));
    }

    /// Sends the replies that have been pushed so far, and says when that ended.
    pub async fn send(&self, socket: &Socket) -> Result<Instant, Closed> {
        let (replies, mut parts) = (self.replies(), Vec::new());
        for piece in self.pieces.take() {
            match piece {
                Piece::Bytes(bytes) => parts.push(bytes),
                Piece::File(FileRange { file, mut position, len }) => {
                    self.send_parts(socket, &mut parts, true).await?;
                    let end = position + len;
                    while position < end {
                        position += self
                            .unless_stalled(Box::pin(socket.send_file(&file, position, end - position)))
                            .await?;
                    }
                }
            }
        }
        self.send_parts(socket, &mut parts, false).await?;
        let now = Instant::now();
        for (_, Asked { key, at }) in self.charges.borrow_mut().drain(..replies) {
            metrics::count(|counters| counters.reply(key, now - at));
        }
        Ok(now)
    }

    async fn send_parts(&self, socket: &Socket, parts: &mut Vec<Bytes>, more: bool) -> Result<(), Closed> {
        while !parts.is_empty() {
            self.unless_stalled(socket.send(parts, more)).await?;
        }
        Ok(())
    }

    async fn unless_stalled<T>(&self, send: impl Future<Output = io::Result<T>>) -> Result<T, Closed> {
        let mut send = pin!(send);
        loop {
            match timeout(STALL, &mut send).await {
                Some(sent) => {
                    self.sends.update(|sends| sends + 1);
                    return Ok(sent?);
                }
                None if self.budget.left() == 0 => return Err(Closed::NotReading),
                None => {}
            }
        }
    }
}
