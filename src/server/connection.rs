//! One client connection. Requests start in order, finish in any order, and are answered in order.
//!
//! Three loops share it: one reads and starts requests, one collects their replies, and one sends those. Collecting
//! does not wait for sending, so a client that reads nothing holds no memory but that of its replies.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Instant;

use bytes::Bytes;
use futures_util::future::{Either, select};
use kafka_protocol::messages::ApiKey;

use super::closed::Closed;
use super::frames::{Allowance, Frame, Frames, Held};
use super::outbox::{Asked, Outbox};
use crate::api::{self, Answer, Context, Handler, Hangup, Reply};
use crate::metrics;
use crate::runtime::{Intake, Socket, sleep, timeout_at};
use crate::wire::RequestHeader;

/// How many requests of one connection may be started and not yet answered.
const MAX_IN_FLIGHT: usize = 64;

thread_local! {
    /// The memory for frames before a login, so that strangers cannot pause a shard's producers.
    static STRANGERS: Rc<Intake> = Intake::new(8 << 20);
}

struct Started {
    asked: Asked,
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
    login_deadline: Instant,
}

pub async fn serve(socket: Socket, context: Rc<Context>, login_deadline: Instant) -> Closed {
    let connection = Connection {
        socket,
        outbox: Outbox::new(context.shard.budgets.replies.clone()),
        context,
        started: RefCell::default(),
        unfinished: Cell::new(0),
        last_active: Cell::new(Instant::now()),
        progressed: Cell::new(false),
        login_deadline,
    };
    connection.run().await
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
        // One who never logged in is owed nothing, and must not keep the connection by leaving a reply unread.
        self.until(|| self.in_flight() == 0 || matches!(closed, Closed::SlowLogin)).await;
        closed
    }

    async fn start_requests(&self) -> Result<Infallible, Closed> {
        let (shard, mut after_lone_request) = (&self.context.shard, false);
        let budgets = &shard.budgets;
        let (usual, huge) = (budgets.requests.clone(), budgets.huge_requests.clone());
        let max_bytes = shard.view().settings.broker().request_max_bytes;
        let mut frames = Frames::new(&self.socket, Allowance { usual, huge, max_bytes });
        if !self.context.visitor.is_known() {
            let login = Box::pin(timeout_at(self.login_deadline, self.log_in(&mut frames)));
            login.await.ok_or(Closed::SlowLogin)??;
        }
        loop {
            // A lone request may wait for as long as its client likes, so a large one behind it stays in the socket.
            let large = frames.next_is_large().await?;
            if large && after_lone_request {
                self.earlier_requests().await;
            }
            self.pause_for_quota().await;
            let Frame { mut bytes, memory } = frames.next().await?;
            self.last_active.set(Instant::now());
            let header = RequestHeader::take(&mut bytes).map_err(Hangup::from)?;
            let asked = Asked { key: header.api_key, at: self.last_active.get() };
            let (call, handler) = api::dispatch(self.context.clone(), header)?;
            let started = match handler {
                Handler::Overlapping(start) => {
                    if std::mem::take(&mut after_lone_request) {
                        self.earlier_requests().await;
                    }
                    call.admit()?;
                    Started { asked, answer: start(call, bytes).await?, _memory: Some(memory) }
                }
                Handler::Alone(answer) => {
                    let body = Bytes::copy_from_slice(&bytes);
                    drop(bytes);
                    let _until_it_starts = Some(memory).filter(|_| large);
                    self.earlier_requests().await;
                    self.pause_for_quota().await;
                    budgets.replies.room().await;
                    call.admit()?;
                    after_lone_request = true;
                    Started { asked, answer: answer(call, body), _memory: None }
                }
            };
            self.push(started);
            // While memory is short, a connection has one request at a time.
            let may_go_on = || self.unfinished.get() == 0 || budgets.requests.budget.left() > 0;
            self.until(|| after_lone_request || (self.in_flight() < MAX_IN_FLIGHT && may_go_on())).await;
        }
    }

    fn push(&self, started: Started) {
        metrics::count(|counters| counters.request(started.asked.key));
        self.started.borrow_mut().push_back(started);
        self.unfinished.update(|count| count + 1);
    }

    /// Takes small frames, one at a time, until the client is known. A failed login ends the connection meanwhile.
    async fn log_in(&self, frames: &mut Frames<'_>) -> Result<(), Closed> {
        let visitor = &self.context.visitor;
        let max_bytes = visitor.door.sasl.as_ref().map_or(0, |sasl| sasl.max_frame_bytes);
        let strangers = STRANGERS.with(|it| Allowance { usual: it.clone(), huge: it.clone(), max_bytes });
        let usual = std::mem::replace(&mut frames.allowance, strangers);
        while !visitor.is_known() {
            let (Frame { mut bytes, memory }, context) = (frames.next().await?, self.context.clone());
            let mut asked = Asked { key: ApiKey::SaslAuthenticate, at: Instant::now() };
            let answer: Answer = if visitor.sends_bare_frames() {
                Box::pin(async move { context.answer_bare_frame(&bytes).await })
            } else {
                let header = RequestHeader::take(&mut bytes).map_err(Hangup::from)?;
                asked.key = header.api_key;
                let (call, Handler::Alone(answer)) = api::dispatch(context, header)? else {
                    return Err(Hangup::NoLogin(asked.key).into());
                };
                call.admit()?;
                answer(call, bytes.freeze())
            };
            self.push(Started { asked, answer, _memory: Some(memory) });
            self.earlier_requests().await;
        }
        frames.allowance = usual;
        Ok(())
    }

    /// Holds a client to the pause that its last reply has asked for, unless it has gone.
    async fn pause_for_quota(&self) {
        if let Some(end) = self.context.throttle.muted_until.take() {
            Box::pin(timeout_at(end, self.socket.hung_up())).await;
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
            let Some(Started { asked, answer, _memory }) = self.started.borrow_mut().pop_front() else {
                continue;
            };
            match answer.await {
                Ok(reply) => self.outbox.push(reply, asked),
                Err(hangup) => {
                    if let Hangup::LoginFailed(last_frame) = &hangup
                        && !last_frame.is_empty()
                    {
                        self.outbox.push(Reply::Frame(last_frame.clone()), asked);
                    }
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
            match self.outbox.send(&self.socket).await {
                Ok(ended) => self.last_active.set(ended),
                Err(closed) => return closed,
            }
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
