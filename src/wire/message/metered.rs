//! Bounds what kafka-protocol builds from a message.
//!
//! That crate turns a field of one byte into dozens, and makes room for an array's count if that many bytes
//! remain. This buffer charges every read to a budget of fields, and never admits to more bytes than it has fields
//! left. An element takes at least one of each, so a count that cannot be met fails before it allocates.

use std::ops::Range;

use bytes::{Buf, Bytes};
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};

pub struct Metered {
    bytes: Bytes,
    fields_left: usize,
}

impl Metered {
    pub fn new(bytes: Bytes, fields: usize) -> Self {
        Self { bytes, fields_left: fields }
    }

    /// Whether the budget hides some of the bytes, and so may be why decoding failed.
    pub fn is_limiting(&self) -> bool {
        self.fields_left < self.bytes.len()
    }
}

impl Buf for Metered {
    fn remaining(&self) -> usize {
        self.bytes.len().min(self.fields_left)
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes[..self.remaining()]
    }

    fn advance(&mut self, len: usize) {
        self.fields_left = self.fields_left.saturating_sub(1);
        self.bytes.advance(len);
    }
}

/// The contents of strings and byte fields are shared with the message, so they are free at any length.
impl ByteBuf for Metered {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.peek_bytes(range)
    }

    fn get_bytes(&mut self, len: usize) -> Bytes {
        self.bytes.get_bytes(len)
    }

    fn try_get_bytes(&mut self, len: usize) -> Result<Bytes, NotEnoughBytesError> {
        self.bytes.try_get_bytes(len)
    }
}
