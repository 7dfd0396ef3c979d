//! Writes the frame of a reply that lists partitions under their topics, as those of Produce and Fetch do.
//!
//! The caller supplies partitions one at a time, so each count is filled in once it is known. Payloads are not
//! copied: the frame remembers where in its own bytes each one belongs.

use bytes::{BufMut, Bytes};

use super::message::{LENGTH_PREFIX, set_frame_length};
use super::{TopicRef, WireError, varint};
use crate::types::{ErrorCode, LeaderEpoch, NodeId};

/// Records that go into a reply by reference: bytes in memory, say, or a range of a file.
pub trait Payload {
    fn size(&self) -> usize;
}

impl Payload for Bytes {
    fn size(&self) -> usize {
        self.len()
    }
}

/// Where a client that asked the wrong node should go instead (KIP-951).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CurrentLeader {
    pub id: NodeId,
    pub epoch: LeaderEpoch,
}

/// The address of a node that some [`CurrentLeader`] of the reply names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeEndpoint<'a> {
    pub id: NodeId,
    pub host: &'a str,
    pub port: u16,
    pub rack: Option<&'a str>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Part<R> {
    Bytes(Bytes),
    Payload(R),
}

/// A whole frame as the parts to send, in order. None of them is empty.
#[derive(Debug)]
pub struct Parts<R> {
    bytes: Bytes,
    /// How many of the frame's own bytes have been handed out.
    position: usize,
    payloads: std::vec::IntoIter<(usize, R)>,
    size: usize,
}

impl<R> Parts<R> {
    /// The size of the whole frame, with its length prefix and its payloads.
    pub fn size(&self) -> usize {
        self.size
    }
}

impl<R> Iterator for Parts<R> {
    type Item = Part<R>;

    fn next(&mut self) -> Option<Part<R>> {
        let len = match self.payloads.as_slice().first() {
            Some((at, _)) => at - self.position,
            None => self.bytes.len(),
        };
        if len == 0 {
            return self.payloads.next().map(|(_, payload)| Part::Payload(payload));
        }
        self.position += len;
        Some(Part::Bytes(self.bytes.split_to(len)))
    }
}

/// A buffer of fields in the plain or the flexible encoding.
#[derive(Debug)]
pub struct Fields {
    bytes: Vec<u8>,
    flexible: bool,
}

impl Fields {
    #[inline]
    pub fn i16(&mut self, value: i16) {
        self.bytes.extend_from_slice(&value.to_be_bytes());
    }

    #[inline]
    pub fn i32(&mut self, value: i32) {
        self.bytes.extend_from_slice(&value.to_be_bytes());
    }

    #[inline]
    pub fn i64(&mut self, value: i64) {
        self.bytes.extend_from_slice(&value.to_be_bytes());
    }

    #[inline]
    pub fn error(&mut self, error: Option<ErrorCode>) {
        self.i16(error.map_or(0, |error| error.code()));
    }

    #[inline]
    fn varint(&mut self, value: usize) {
        match u8::try_from(value) {
            Ok(byte @ ..0x80) => self.bytes.push(byte),
            _ => varint::put_unsigned(&mut self.bytes, value as u64),
        }
    }

    /// The length of an array or of bytes. `None` is null.
    #[inline]
    pub fn length(&mut self, len: Option<usize>) {
        match self.flexible {
            true => self.varint(len.map_or(0, |len| len + 1)),
            false => self.i32(len.map_or(-1, |len| len as i32)),
        }
    }

    /// Text past the protocol's limit for a string is cut off.
    #[inline]
    pub fn string(&mut self, text: Option<&str>) {
        let text = text.map(|text| &text[..text.floor_char_boundary(i16::MAX as usize)]);
        match self.flexible {
            true => self.length(text.map(str::len)),
            false => self.i16(text.map_or(-1, |text| text.len() as i16)),
        }
        self.bytes.extend_from_slice(text.unwrap_or_default().as_bytes());
    }

    /// Ends a structure, or says how many calls of [`Self::tag`] end it.
    #[inline]
    pub fn tag_count(&mut self, count: usize) {
        if self.flexible {
            self.varint(count);
        }
    }

    pub fn tag(&mut self, tag: usize, write: impl FnOnce(&mut Self)) {
        let mut value = Self { bytes: Vec::new(), flexible: true };
        write(&mut value);
        self.varint(tag);
        self.varint(value.bytes.len());
        self.bytes.append(&mut value.bytes);
    }

    pub fn leader(&mut self, leader: CurrentLeader) {
        self.i32(leader.id.0);
        self.i32(leader.epoch.0);
        self.tag_count(0);
    }

    /// Ends the reply. Both Produce and Fetch carry endpoints in its tag 0.
    pub fn endpoints(&mut self, endpoints: &[NodeEndpoint<'_>]) {
        if endpoints.is_empty() {
            return self.tag_count(0);
        }
        self.tag_count(1);
        self.tag(0, |out| {
            out.length(Some(endpoints.len()));
            for endpoint in endpoints {
                out.i32(endpoint.id.0);
                out.string(Some(endpoint.host));
                out.i32(endpoint.port.into());
                out.string(endpoint.rack);
                out.tag_count(0);
            }
        });
    }
}

/// An array that is being written: where its count goes, and the count so far.
#[derive(Clone, Copy, Debug, Default)]
struct OpenArray {
    at: usize,
    count: usize,
}

#[derive(Debug)]
pub struct Reply<R> {
    pub fields: Fields,
    payloads: Vec<(usize, R)>,
    payload_bytes: usize,
    topics: OpenArray,
    topic: Option<(TopicRef, OpenArray)>,
}

impl<R> Reply<R> {
    /// Starts a frame. `capacity` is a guess at its size without payloads.
    pub fn new(correlation_id: i32, flexible: bool, capacity: usize) -> Self {
        let mut fields = Fields { bytes: Vec::with_capacity(capacity), flexible };
        fields.bytes.put_bytes(0, LENGTH_PREFIX);
        fields.i32(correlation_id);
        fields.tag_count(0);
        Self { fields, payloads: Vec::new(), payload_bytes: 0, topics: OpenArray::default(), topic: None }
    }

    pub fn begin_topics(&mut self) {
        self.topics = self.open();
    }

    /// Makes what is written next a partition of `topic`. Neighbours of one topic share its entry.
    #[inline]
    pub fn begin_partition(&mut self, topic: &TopicRef) {
        match &mut self.topic {
            Some((current, partitions)) if current == topic => partitions.count += 1,
            _ => self.begin_topic(topic),
        }
    }

    fn begin_topic(&mut self, topic: &TopicRef) {
        self.end_topic();
        self.topics.count += 1;
        match topic {
            TopicRef::Name(name) => self.fields.string(Some(name)),
            TopicRef::Id(id) => self.fields.bytes.extend_from_slice(id.0.as_bytes()),
        }
        self.topic = Some((topic.clone(), OpenArray { count: 1, ..self.open() }));
    }

    fn end_topic(&mut self) {
        if let Some((_, partitions)) = self.topic.take() {
            self.close(partitions);
            self.fields.tag_count(0);
        }
    }

    pub fn end_topics(&mut self) {
        self.end_topic();
        self.close(self.topics);
    }

    fn open(&mut self) -> OpenArray {
        let at = self.fields.bytes.len();
        self.fields.length(Some(0));
        OpenArray { at, count: 0 }
    }

    fn close(&mut self, OpenArray { at, count }: OpenArray) {
        let bytes = &mut self.fields.bytes;
        if !self.fields.flexible {
            return (&mut bytes[at..]).put_i32(count as i32);
        }
        // One byte was set aside. A longer count moves everything after it.
        let extra = varint::unsigned_len(count as u64 + 1) - 1;
        if extra > 0 {
            bytes.splice(at..at, std::iter::repeat_n(0, extra));
            for (position, _) in self.payloads.iter_mut().rev().take_while(|(position, _)| *position > at) {
                *position += extra;
            }
        }
        varint::put_unsigned(&mut &mut bytes[at..], count as u64 + 1);
    }

    /// The frame's own bytes: all of it, if it has no payloads.
    pub fn take_bytes(&mut self) -> Result<Bytes, WireError> {
        set_frame_length(&mut self.fields.bytes, self.payload_bytes)?;
        Ok(std::mem::take(&mut self.fields.bytes).into())
    }
}

impl<R: Payload> Reply<R> {
    /// Writes a `records` field, which is never null: some clients cannot read that.
    pub fn records(&mut self, records: Option<R>) {
        let size = records.as_ref().map_or(0, R::size);
        self.fields.length(Some(size));
        if let Some(records) = records.filter(|_| size > 0) {
            self.payloads.push((self.fields.bytes.len(), records));
            self.payload_bytes = self.payload_bytes.saturating_add(size);
        }
    }

    pub fn into_parts(mut self) -> Result<Parts<R>, WireError> {
        let bytes = self.take_bytes()?;
        let size = bytes.len() + self.payload_bytes;
        Ok(Parts { bytes, position: 0, payloads: self.payloads.into_iter(), size })
    }
}
