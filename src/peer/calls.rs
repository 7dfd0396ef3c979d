//! Requests and their responses on one connection. Each carries a number, so a slow one holds up no other.

use std::collections::HashMap;
use std::io;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::frame::{self, MAX_MESSAGE_BYTES};

/// How many frames may wait to be written.
const MAX_QUEUED: usize = 64;
/// How many requests of one connection are worked on at once. Further ones wait in the socket.
const MAX_CALLS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    #[error("there is no connection")]
    Unsent,
    #[error("the request is too large to send")]
    TooLarge,
    /// The other end may have acted on the request.
    #[error("the connection ended before the answer came")]
    Unanswered,
}

type Call<Response> = (u64, Vec<u8>, oneshot::Sender<Response>);

pub struct Caller<Request, Response> {
    calls: mpsc::Sender<Call<Response>>,
    next_number: AtomicU64,
    request: PhantomData<fn(Request)>,
}

impl<Request: Serialize, Response: DeserializeOwned> Caller<Request, Response> {
    /// The future works the connection until it fails. Dropping it closes the connection.
    pub fn new(stream: impl AsyncRead + AsyncWrite) -> (Self, impl Future<Output = io::Result<()>>) {
        let (calls, mut queue) = mpsc::channel::<Call<Response>>(MAX_QUEUED);
        let work = async move {
            let (reader, mut writer) = tokio::io::split(stream);
            let waiting = Mutex::new(HashMap::new());
            let waiting = || waiting.lock().unwrap_or_else(PoisonError::into_inner);
            let write = async {
                while let Some((number, frame, waiter)) = queue.recv().await {
                    waiting().insert(number, waiter);
                    writer.write_all(&frame).await?;
                    writer.flush().await?;
                }
                Ok(())
            };
            let read = async {
                let mut reader = BufReader::new(reader);
                loop {
                    let (number, response): (u64, Response) =
                        frame::read(&mut reader, MAX_MESSAGE_BYTES).await?;
                    if let Some(waiter) = waiting().remove(&number) {
                        drop(waiter.send(response));
                    }
                }
            };
            tokio::select! { ended = write => ended, ended = read => ended }
        };
        (Self { calls, next_number: AtomicU64::new(0), request: PhantomData }, work)
    }

    /// It has no deadline of its own.
    pub async fn call(&self, request: &Request) -> Result<Response, CallError> {
        let room = self.calls.reserve().await.map_err(|_| CallError::Unsent)?;
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        let frame = frame::encode(&(number, request)).map_err(|_| CallError::TooLarge)?;
        let (waiter, response) = oneshot::channel();
        room.send((number, frame, waiter));
        response.await.map_err(|_| CallError::Unanswered)
    }
}

/// Answers each request in a task of its own, which outlives the connection. No answer ends the connection.
pub async fn answer_calls<Request: DeserializeOwned, Response: Serialize, Answer>(
    stream: impl AsyncRead + AsyncWrite,
    answer: impl Fn(Request) -> Answer,
) -> io::Result<()>
where
    Answer: Future<Output = Option<Response>> + Send + 'static,
{
    let (reader, mut writer) = tokio::io::split(stream);
    let (frames, mut queue) = mpsc::channel::<Option<Vec<u8>>>(MAX_QUEUED);
    let write = async {
        while let Some(Some(frame)) = queue.recv().await {
            writer.write_all(&frame).await?;
            writer.flush().await?;
        }
        Ok(())
    };
    let read = async {
        let (mut reader, calls) = (BufReader::new(reader), Arc::new(Semaphore::new(MAX_CALLS)));
        loop {
            let permit = calls.clone().acquire_owned().await;
            let (number, request): (u64, Request) = frame::read(&mut reader, MAX_MESSAGE_BYTES).await?;
            let (answer, frames) = (answer(request), frames.clone());
            tokio::spawn(async move {
                let frame = answer.await.and_then(|response| frame::encode(&(number, response)).ok());
                drop((frames.send(frame).await, permit));
            });
        }
    };
    tokio::select! { ended = write => ended, ended = read => ended }
}
