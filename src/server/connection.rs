//! One client connection. Requests start in order, finish in any order, and are answered in order.
//!
//! Three loops share it: one reads and starts requests, one collects their replies, and one sends those. Collecting
//! does not wait for sending, so a client that reads nothing holds no memory but that of its replies.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Instant;

use bytes::Bytes;
use futures_util::future::{Either, select};

use super::frames::{Frame, Frames, Held};
use super::outbox::Outbox;
use crate::api::{self, Answer, Call, Context, Handler, Hangup};
use crate::runtime::{Socket, sleep};
use crate::wire::RequestHeader;

/// How many requests of one connection may be started and not yet answered.
const MAX_IN_FLIGHT: usize = 64;

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
pub enum Closed {
    #[error("the client closed it")]
    ByPeer,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the node is stopping")]
    Stopping,
    #[error("it was idle for connections.max.idle.ms")]
    Idle,
    #[error(
        "a frame claims {claimed} bytes, and socket.request.max.bytes is {limit}; is the client using TLS or HTTP?"
    )]
    Oversized { claimed: usize, limit: usize },
    #[error("a request arrives too slowly")]
    SlowFrame,
    #[error("the client does not read its replies, and their memory is needed")]
    NotReading,
    #[error(transparent)]
    Request(#[from] Hangup),
}

struct Started {
    answer: Answer,
    _memory: Option<Held>,
}

struct Connection {
    socket: Socket,
    context: Rc<Context>,
    started: RefCell<VecDeque<Started>>,
    /// Requests that are started, and whose reply is not yet in the outbox.
    unfinished: Cell<usize>,
    outbox: Outbox,
    last_active: Cell<Instant>,
    /// One loop has done something that another may be waiting for.
    progressed: Cell<bool>,
}

pub async fn serve(socket: Socket, context: Rc<Context>) {
    let connection = Connection {
        socket,
        outbox: Outbox::new(context.shard.budgets.replies.clone()),
        context,
        started: RefCell::default(),
        unfinished: Cell::new(0),
        last_active: Cell::new(Instant::now()),
        progressed: Cell::new(false),
    };
    let peer = connection.context.peer;
    match connection.run().await {
        usual @ (Closed::ByPeer | Closed::Io(_) | Closed::Stopping | Closed::Idle) => {
            tracing::debug!("the connection from {peer} ends: {usual}");
        }
        unusual => {
            tracing::warn!("closing the connection from {peer}: {}", unusual.to_string().escape_debug())
        }
    }
}

impl Connection {
    async fn run(&self) -> Closed {
        let (mut reading, mut collecting) = (pin!(self.read()), pin!(self.collect()));
        let (mut sending, mut idling) = (pin!(self.send()), pin!(self.idle()));
        // The loops wait for each other without wakers: they are polled again for as long as one makes progress.
        std::future::poll_fn(|cx| {
            loop {
                let loops: [std::pin::Pin<&mut dyn Future<Output = Closed>>; 3] =
                    [reading.as_mut(), collecting.as_mut(), sending.as_mut()];
                if let Some(closed) = loops.into_iter().map(|each| each.poll(cx)).find(Poll::is_ready) {
                    return closed;
                }
                if !self.progressed.take() {
                    return idling.as_mut().poll(cx);
                }
            }
        })
        .await
    }

    /// Waits for something that another of this connection's loops brings about.
    async fn until(&self, holds: impl Fn() -> bool) {
        std::future::poll_fn(|_| if holds() { Poll::Ready(()) } else { Poll::Pending }).await;
    }

    fn in_flight(&self) -> usize {
        self.unfinished.get() + self.outbox.replies()
    }

    /// Starts requests until there is a reason to stop, and then lets those that have begun get their replies.
    async fn read(&self) -> Closed {
        let closed = match select(pin!(self.start_requests()), pin!(self.context.shard.stopping())).await {
            Either::Left((Err(closed), _)) => closed,
            Either::Right(_) => Closed::Stopping,
        };
        self.context.end();
        self.until(|| self.in_flight() == 0).await;
        closed
    }

    async fn start_requests(&self) -> Result<Infallible, Closed> {
        let (shard, mut after_lone_request) = (&self.context.shard, false);
        let budgets = &shard.budgets;
        let mut frames = Frames::new(&self.socket, budgets, shard.view().settings.broker().request_max_bytes);
        loop {
            // A lone request may wait for as long as its client likes, so a large one behind it stays in the socket.
            let large = frames.next_is_large().await?;
            if large && after_lone_request {
                self.earlier_requests().await;
            }
            let Frame { mut bytes, memory } = frames.next().await?;
            self.last_active.set(Instant::now());
            let header = RequestHeader::take(&mut bytes).map_err(Hangup::from)?;
            let handler = api::handler(&header)?;
            let call = Call { context: self.context.clone(), header };
            let started = match handler {
                Handler::Overlapping(start) => {
                    if std::mem::take(&mut after_lone_request) {
                        self.earlier_requests().await;
                    }
                    Started { answer: start(call, bytes).await?, _memory: Some(memory) }
                }
                Handler::Alone(answer) => {
                    let body = Bytes::copy_from_slice(&bytes);
                    drop(bytes);
                    let _until_it_starts = Some(memory).filter(|_| large);
                    self.earlier_requests().await;
                    budgets.replies.room().await;
                    after_lone_request = true;
                    Started { answer: answer(call, body), _memory: None }
                }
            };
            self.started.borrow_mut().push_back(started);
            self.unfinished.update(|count| count + 1);
            // While memory is short, a connection has one request at a time.
            let may_go_on = || self.unfinished.get() == 0 || budgets.requests.left() > 0;
            self.until(|| after_lone_request || (self.in_flight() < MAX_IN_FLIGHT && may_go_on())).await;
        }
    }

    /// Waits until every started request is answered. One that is waiting gives up if the client has gone.
    async fn earlier_requests(&self) {
        let mut answered = pin!(self.until(|| self.in_flight() == 0));
        if let Either::Right(_) = select(&mut answered, pin!(self.socket.hung_up())).await {
            self.context.end();
            answered.await;
        }
    }

    async fn collect(&self) -> Closed {
        loop {
            self.until(|| !self.started.borrow().is_empty()).await;
            let Some(Started { answer, _memory }) = self.started.borrow_mut().pop_front() else { continue };
            match answer.await {
                Ok(reply) => self.outbox.push(reply),
                Err(hangup) => {
                    self.until(|| self.outbox.replies() == 0).await;
                    return hangup.into();
                }
            }
            self.unfinished.update(|count| count - 1);
            self.progressed.set(true);
        }
    }

    async fn send(&self) -> Closed {
        loop {
            self.until(|| self.outbox.replies() > 0).await;
            if let Err(closed) = self.outbox.send(&self.socket).await {
                return closed;
            }
            self.last_active.set(Instant::now());
            self.progressed.set(true);
        }
    }

    /// Ends once no request has come, none has been waiting, and no byte has left, for the whole limit.
    async fn idle(&self) -> Closed {
        let Some(limit) = self.context.shard.view().settings.broker().connection_max_idle else {
            return std::future::pending().await;
        };
        loop {
            let sends = self.outbox.sends.get();
            sleep(limit.checked_sub(self.last_active.get().elapsed()).unwrap_or(limit)).await;
            let busy = self.unfinished.get() > 0 || self.outbox.sends.get() != sends;
            if !busy && self.last_active.get().elapsed() >= limit {
                return Closed::Idle;
            }
        }
    }
}
