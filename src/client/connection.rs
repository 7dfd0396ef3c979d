//! A pipelined connection. Requests leave in the order of the calls that made them, and replies return in that
//! order. The first failure or timeout closes it and fails every request that is still under way.

use std::io;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::protocol::Request;
use tokio::io::WriteHalf;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

use super::link::{Link, Peer, RoundTrip, Stream, silence, write_frame};
use super::{Error, Result, frame};

/// Clones share the socket, which closes when the last of them is dropped and nothing is under way.
#[derive(Clone)]
pub struct Connection {
    // Callers bound this queue, by the number of requests that they keep in flight.
    calls: mpsc::UnboundedSender<Call>,
    shared: Arc<Shared>,
}

struct Shared {
    peer: Peer,
    next_correlation: AtomicI32,
    failure: OnceLock<Error>,
}

struct Call {
    frame: Vec<u8>,
    has_reply: bool,
    /// Gets the reply or, for a request that has none, an empty frame once it is written.
    done: oneshot::Sender<Bytes>,
}

impl Connection {
    /// `patience` bounds each write, and the wait for each reply from when it is next in line.
    pub fn new(link: Link, patience: Duration) -> Self {
        let (calls, mut queue) = mpsc::unbounded_channel();
        let peer = link.peer.clone();
        let shared = Arc::new(Shared { peer, next_correlation: AtomicI32::new(1), failure: OnceLock::new() });
        let outcome = Arc::clone(&shared);
        tokio::spawn(async move {
            if let Err(error) = exchange(link, &mut queue, patience).await {
                outcome.failure.get_or_init(|| outcome.peer.lost(&error));
            }
        });
        Self { calls, shared }
    }

    pub fn peer(&self) -> &Peer {
        &self.shared.peer
    }

    pub fn is_open(&self) -> bool {
        !self.calls.is_closed()
    }

    /// Queues the request at once, not when the future is first polled.
    pub fn send<R: Request>(&self, request: &R) -> impl Future<Output = Result<R::Response>> + Send + use<R> {
        let (queued, connection) = (self.queue(request, true), self.clone());
        async move {
            let (version, correlation, done) = queued?;
            let reply = done.await.map_err(|_| connection.failure())?;
            frame::decode::<R>(reply, version, correlation)
                .map_err(|cause| connection.peer().violation(cause))
        }
    }

    /// As [`Self::send`], for a request that gets no reply. It is done when the kernel has the bytes.
    pub fn post<R: Request>(&self, request: &R) -> impl Future<Output = Result<()>> + Send + use<R> {
        let (queued, connection) = (self.queue(request, false), self.clone());
        async move {
            let (_, _, done) = queued?;
            done.await.map(drop).map_err(|_| connection.failure())
        }
    }

    fn queue<R: Request>(
        &self,
        request: &R,
        has_reply: bool,
    ) -> Result<(i16, i32, oneshot::Receiver<Bytes>)> {
        let version = self.peer().version::<R>()?;
        let mut frame = frame::encode(request, version).map_err(|cause| self.peer().violation(cause))?;
        let correlation = self.shared.next_correlation.fetch_add(1, Ordering::Relaxed);
        frame::set_correlation(&mut frame, correlation);
        let (done, outcome) = oneshot::channel();
        self.calls.send(Call { frame, has_reply, done }).map_err(|_| self.failure())?;
        Ok((version, correlation, outcome))
    }

    fn failure(&self) -> Error {
        let aborted = || self.peer().lost(&io::ErrorKind::ConnectionAborted.into());
        self.shared.failure.get().cloned().unwrap_or_else(aborted)
    }
}

/// The writing half of a connection.
struct Pipeline {
    writer: WriteHalf<Box<dyn Stream>>,
    expect: mpsc::UnboundedSender<oneshot::Sender<Bytes>>,
    patience: Duration,
}

impl Pipeline {
    /// A caller that has given up waits for nothing, so its failed send is no error, here or below.
    async fn write(&mut self, Call { frame, has_reply, done }: Call) -> io::Result<()> {
        let once_written = if has_reply { self.expect.send(done).ok().and(None) } else { Some(done) };
        let written = timeout(self.patience, write_frame(&mut self.writer, &frame));
        written.await.map_err(|_| silence(self.patience))??;
        once_written.map(|done| done.send(Bytes::new()));
        Ok(())
    }
}

impl RoundTrip for Pipeline {
    async fn round_trip(&mut self, frame: Vec<u8>) -> io::Result<Bytes> {
        let (done, reply) = oneshot::channel();
        self.write(Call { frame, has_reply: true, done }).await?;
        reply.await.map_err(io::Error::other)
    }
}

async fn exchange(
    Link { stream, mut frames, peer, mut renewal }: Link,
    calls: &mut mpsc::UnboundedReceiver<Call>,
    patience: Duration,
) -> io::Result<()> {
    let (mut reader, writer) = tokio::io::split(stream);
    let (expect, mut expected) = mpsc::unbounded_channel();
    let write = async {
        let mut pipeline = Pipeline { writer, expect, patience };
        while let Some(call) = calls.recv().await {
            if let Some((login, _)) = renewal.take_if(|(_, due)| *due <= Instant::now()) {
                renewal =
                    login.run(&peer, &mut pipeline).await.map_err(io::Error::other)?.map(|due| (login, due));
            }
            pipeline.write(call).await?;
        }
        Ok(())
    };
    let read = async {
        loop {
            let done: oneshot::Sender<Bytes> = tokio::select! {
                biased;
                Some(done) = expected.recv() => done,
                // Reading while idle notices a closed socket before a request is lost on it.
                unasked = frames.next(&mut reader) => match expected.try_recv() {
                    Ok(done) => {
                        done.send(unasked?).ok();
                        continue;
                    }
                    Err(_) => return unasked.and(Err(io::Error::new(io::ErrorKind::InvalidData, "it spoke unasked"))),
                },
            };
            let reply =
                timeout(patience, frames.next(&mut reader)).await.map_err(|_| silence(patience))??;
            done.send(reply).ok();
        }
    };
    tokio::select! {
        biased;
        outcome = write => outcome,
        outcome = read => outcome,
    }
}
