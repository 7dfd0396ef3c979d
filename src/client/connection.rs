//! A pipelined connection. Requests leave in the order of the calls that made them, and replies return in that
//! order. The first failure or timeout closes it and fails every request that is still under way.

use std::io;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::protocol::Request;
use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::link::{Link, Peer, silence};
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

async fn exchange(
    Link { mut stream, mut frames, .. }: Link,
    calls: &mut mpsc::UnboundedReceiver<Call>,
    patience: Duration,
) -> io::Result<()> {
    let (mut reader, mut writer) = stream.split();
    let (expect, mut expected) = mpsc::unbounded_channel();
    let write = async {
        // A caller that has given up waits for nothing, so its failed send is no error, here or below.
        while let Some(call) = calls.recv().await {
            let written = timeout(patience, writer.write_all(&call.frame));
            if call.has_reply {
                expect.send(call.done).ok();
                written.await.map_err(|_| silence(patience))??;
            } else {
                written.await.map_err(|_| silence(patience))??;
                call.done.send(Bytes::new()).ok();
            }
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
