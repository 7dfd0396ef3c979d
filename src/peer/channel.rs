//! Frames between two nodes' shards, once the handshake is over.
//!
//! A frame is its length as a `u32`, a message in postcard, and then any bytes that the message describes.

use std::io::{self, ErrorKind};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;
use socket2::{SockRef, TcpKeepalive};

use super::frame::{LENGTH_BYTES, append, invalid};
use super::{Detached, Outgoing};
use crate::runtime::{File, Socket};
use crate::storage::Records;
use crate::wire::compression::MAX_DECOMPRESSED_BYTES;

/// What a frame may hold beyond its largest batch.
const SLACK: usize = 4 << 20;

/// A buffer is sized by what a frame claims only up to this, and beyond it by what has arrived.
const TRUSTED_SIZE: usize = 2 << 20;

/// Smaller pieces are copied together, which costs less than a slice of their own in the send.
const MIN_SLICE: usize = 2 << 10;

/// A stream ends when the other host has taken no byte, or answered no probe, for this long.
const SILENCE: Duration = Duration::from_secs(5);

pub struct Channel {
    socket: Socket,
    max_frame: usize,
}

impl Channel {
    pub fn new(Detached { tcp, tls }: Detached, request_max_bytes: usize) -> io::Result<Self> {
        let options = SockRef::from(&tcp);
        options.set_tcp_user_timeout(Some(SILENCE))?;
        options.set_tcp_keepalive(&TcpKeepalive::new().with_time(SILENCE).with_interval(SILENCE))?;
        let mut socket = Socket::new(tcp)?;
        if let Some(tls) = tls {
            socket = socket.with_tls(*tls)?;
        }
        // A stored batch may be larger than any request: the topic's codec may have expanded it, a mirror may have
        // brought it, or the limit may have been higher.
        Ok(Self { socket, max_frame: request_max_bytes.max(MAX_DECOMPRESSED_BYTES) + SLACK })
    }

    /// The receiving end. There may be only one.
    pub fn frames(&self) -> Frames<'_> {
        Frames { channel: self, buffer: BytesMut::new() }
    }

    /// Sends a frame for each message, together. Sends must not overlap.
    pub async fn send(&self, messages: &[impl Serialize]) -> io::Result<()> {
        let frames = messages.iter().try_fold(Vec::new(), |frames, message| append(message, 0, frames))?;
        Outgoing::of(frames).send_all(&self.socket).await
    }

    pub(super) async fn send_with_batches(
        &self,
        message: &impl Serialize,
        payload: Vec<Records<File>>,
    ) -> io::Result<()> {
        let mut small = append(message, payload.iter().map(Records::size).sum(), Vec::new())?;
        small.reserve(payload.iter().map(|it| it.in_memory.len()).filter(|&len| len < MIN_SLICE).sum());
        let mut outgoing = Outgoing::default();
        for Records { in_file, in_memory, .. } in payload {
            if let Some(range) = in_file {
                outgoing.push(std::mem::take(&mut small).into());
                outgoing.end_with(range);
                outgoing.send_all(&self.socket).await?;
            }
            if in_memory.len() < MIN_SLICE {
                small.extend_from_slice(&in_memory);
            } else {
                outgoing.push(std::mem::take(&mut small).into());
                outgoing.push(in_memory);
            }
        }
        outgoing.push(small.into());
        outgoing.send_all(&self.socket).await
    }
}

pub struct Frames<'a> {
    channel: &'a Channel,
    buffer: BytesMut,
}

impl Frames<'_> {
    /// The next message, and the bytes that follow it in its frame.
    pub async fn next<T: DeserializeOwned>(&mut self) -> io::Result<(T, BytesMut)> {
        let mut frame = self.next_frame().await?;
        let (message, rest) = postcard::take_from_bytes(&frame[LENGTH_BYTES..]).map_err(invalid)?;
        frame.advance(frame.len() - rest.len());
        Ok((message, frame))
    }

    async fn next_frame(&mut self) -> io::Result<BytesMut> {
        let Self { channel: Channel { socket, max_frame }, buffer } = self;
        loop {
            let size =
                LENGTH_BYTES + buffer.first_chunk().map_or(0, |&prefix| u32::from_be_bytes(prefix) as usize);
            if size > *max_frame {
                return Err(invalid(format!(
                    "a frame claims {size} bytes; is socket.request.max.bytes the same on all nodes?"
                )));
            }
            if buffer.len() >= size {
                return Ok(buffer.split_to(size));
            }
            if buffer.is_empty() {
                // An idle stream must not pin its last frame's memory.
                *buffer = BytesMut::new();
                *buffer = Some(socket.receive().await?)
                    .filter(|it| !it.is_empty())
                    .ok_or(ErrorKind::UnexpectedEof)?;
                continue;
            }
            if socket.arrived().await? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            if buffer.capacity() < size.min(TRUSTED_SIZE) || buffer.capacity() == buffer.len() {
                // With the next frame's length, which saves a trip through the ring while frames follow each other.
                let mut larger =
                    BytesMut::with_capacity(size.min(TRUSTED_SIZE.max(4 * buffer.len())) + LENGTH_BYTES);
                larger.extend_from_slice(buffer);
                *buffer = larger;
            }
            socket.take_arrived(buffer)?;
        }
    }
}
