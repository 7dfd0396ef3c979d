//! Replies on their way out. Those that are ready together share one send.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;

use super::closed::Closed;
use crate::api::Reply;
use crate::metrics;
use crate::peer::Outgoing;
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
        let (replies, mut outgoing) = (self.replies(), Outgoing::default());
        for piece in self.pieces.take() {
            match piece {
                Piece::Bytes(bytes) => outgoing.push(bytes),
                Piece::File(range) => {
                    outgoing.end_with(range);
                    self.send_unless_stalled(&mut outgoing, socket).await?;
                }
            }
        }
        self.send_unless_stalled(&mut outgoing, socket).await?;
        let now = Instant::now();
        for (_, Asked { key, at }) in self.charges.borrow_mut().drain(..replies) {
            metrics::count(|counters| counters.reply(key, now - at));
        }
        Ok(now)
    }

    async fn send_unless_stalled(&self, outgoing: &mut Outgoing, socket: &Socket) -> Result<(), Closed> {
        while !outgoing.is_sent() {
            let mut send = pin!(outgoing.send_some(socket));
            while timeout(STALL, &mut send).await.transpose()?.is_none() {
                if self.budget.left() == 0 {
                    return Err(Closed::NotReading);
                }
            }
            self.sends.update(|sends| sends + 1);
        }
        Ok(())
    }
}
