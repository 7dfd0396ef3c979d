//! Bytes and file ranges on their way into a socket, be it a peer's or a client's.

use std::io;

use bytes::Bytes;

use crate::runtime::{File, Socket};
use crate::storage::FileRange;

/// What is still to be sent: `parts`, which share one send, and then `range`.
#[derive(Default)]
pub struct Outgoing {
    parts: Vec<Bytes>,
    range: Option<FileRange<File>>,
}

impl Outgoing {
    pub fn of(bytes: Vec<u8>) -> Self {
        let mut outgoing = Self::default();
        outgoing.push(bytes.into());
        outgoing
    }

    pub fn push(&mut self, bytes: Bytes) {
        if !bytes.is_empty() {
            self.parts.push(bytes);
        }
    }

    /// Has `range` follow. Nothing more may be pushed until all is sent.
    pub fn end_with(&mut self, range: FileRange<File>) {
        self.range = Some(range);
    }

    pub fn is_sent(&self) -> bool {
        self.parts.is_empty() && self.range.is_none()
    }

    /// Sends at least a byte of what is left.
    pub async fn send_some(&mut self, socket: &Socket) -> io::Result<()> {
        let Some(FileRange { file, position, len }) = self.range.as_mut().filter(|_| self.parts.is_empty())
        else {
            return socket.send(&mut self.parts, self.range.is_some()).await;
        };
        // Boxed, or every idle connection would carry its state.
        let sent = Box::pin(socket.send_file(file, *position, *len)).await?;
        (*position, *len) = (*position + sent, *len - sent);
        self.range.take_if(|range| range.len == 0);
        Ok(())
    }

    pub async fn send_all(&mut self, socket: &Socket) -> io::Result<()> {
        while !self.is_sent() {
            self.send_some(socket).await?;
        }
        Ok(())
    }
}
