//! Reads the fields of a request that is decoded by hand.
//!
//! A count or a length is only ever compared with the bytes that are there. The entries of one request share a
//! budget, which bounds both the memory that it decodes into and the time that takes.

use bytes::{Buf, BytesMut};
use uuid::Uuid;

use super::{Name, TopicRef, WireError, varint};
use crate::types::TopicId;

/// The most partitions, and the most topics, that one Produce or Fetch may list.
pub const MAX_PARTITIONS: usize = 100_000;
/// A little above the longest legal name. Replies repeat names, and fetch sessions keep them.
const MAX_TOPIC_NAME_BYTES: usize = 256;
const MAX_TAGGED_FIELDS: usize = 4 * MAX_PARTITIONS;

/// `B` is contiguous: a slice or a `BytesMut`.
pub struct Reader<B> {
    input: B,
    /// Whether lengths are compact and structures end with tagged fields.
    flexible: bool,
    topics: usize,
    partitions: usize,
    tagged_fields: usize,
}

impl<B: Buf> Reader<B> {
    pub fn new(input: B, flexible: bool) -> Self {
        Self { input, flexible, topics: 0, partitions: 0, tagged_fields: 0 }
    }

    pub fn into_rest(self) -> B {
        self.input
    }

    #[inline]
    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], WireError> {
        let field = *self.input.chunk().first_chunk().ok_or(WireError::Truncated)?;
        self.input.advance(N);
        Ok(field)
    }

    pub fn i8(&mut self) -> Result<i8, WireError> {
        self.fixed().map(i8::from_be_bytes)
    }

    pub fn i16(&mut self) -> Result<i16, WireError> {
        self.fixed().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32, WireError> {
        self.fixed().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Result<i64, WireError> {
        self.fixed().map(i64::from_be_bytes)
    }

    #[inline]
    fn varint(&mut self) -> Result<usize, WireError> {
        let mut rest = self.input.chunk();
        let value = varint::take_u32(&mut rest).ok_or(WireError::Invalid("varint"))?;
        let len = self.input.remaining() - rest.len();
        self.input.advance(len);
        Ok(value as usize)
    }

    /// The length of an array or of bytes. `None` is null.
    #[inline]
    fn length(&mut self) -> Result<Option<usize>, WireError> {
        Ok(if self.flexible { self.varint()?.checked_sub(1) } else { usize::try_from(self.i32()?).ok() })
    }

    #[inline]
    fn with_bytes<T>(&mut self, len: usize, read: impl FnOnce(&[u8]) -> T) -> Result<T, WireError> {
        let value = read(self.input.chunk().get(..len).ok_or(WireError::Truncated)?);
        self.input.advance(len);
        Ok(value)
    }

    /// Hands the bytes of a string to `read`, unless it is null.
    pub fn raw_string<T>(&mut self, read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>, WireError> {
        let len = if self.flexible { self.length()? } else { usize::try_from(self.i16()?).ok() };
        if len > Some(i16::MAX as usize) {
            return Err(WireError::TooMany("bytes in a string", i16::MAX as usize));
        }
        len.map(|len| self.with_bytes(len, read)).transpose()
    }

    pub fn nullable_string(&mut self) -> Result<Option<Name>, WireError> {
        let text = self.raw_string(|bytes| str::from_utf8(bytes).map(Name::from))?;
        text.transpose().map_err(|_| WireError::Invalid("UTF-8 string"))
    }

    pub fn string(&mut self) -> Result<Name, WireError> {
        self.nullable_string()?.ok_or(WireError::Invalid("null string"))
    }

    /// Reads an array of topics, each with an array of partitions. It appends the topics to `topics`, and returns
    /// what `partition` makes of every partition, given the index of its topic.
    pub fn partitions<P>(
        &mut self,
        by_id: bool,
        topics: &mut Vec<TopicRef>,
        mut partition: impl FnMut(&mut Self, usize) -> Result<P, WireError>,
    ) -> Result<Vec<P>, WireError> {
        /// Room for this many is made on a count's word. Beyond that, the vector grows with what is really there.
        const TRUSTED_COUNT: usize = 64;
        let mut partitions = Vec::new();
        let count = self.count()?;
        spend(&mut self.topics, count, "topics", MAX_PARTITIONS)?;
        for _ in 0..count {
            let topic = topics.len();
            topics.push(match by_id {
                true => TopicRef::Id(TopicId(Uuid::from_bytes(self.fixed()?))),
                false => TopicRef::Name(self.topic_name()?),
            });
            let count = self.count()?;
            spend(&mut self.partitions, count, "partitions", MAX_PARTITIONS)?;
            partitions.reserve(count.min(TRUSTED_COUNT));
            for _ in 0..count {
                partitions.push(partition(self, topic)?);
            }
            self.skip_tags()?;
        }
        Ok(partitions)
    }

    fn topic_name(&mut self) -> Result<Name, WireError> {
        let name = Some(self.string()?).filter(|name| name.len() <= MAX_TOPIC_NAME_BYTES);
        name.ok_or(WireError::TooMany("bytes in a topic's name", MAX_TOPIC_NAME_BYTES))
    }

    fn count(&mut self) -> Result<usize, WireError> {
        self.length()?.ok_or(WireError::Invalid("null array"))
    }

    #[inline]
    pub fn skip_tags(&mut self) -> Result<(), WireError> {
        if !self.flexible {
            return Ok(());
        }
        let count = self.varint()?;
        spend(&mut self.tagged_fields, count, "tagged fields", MAX_TAGGED_FIELDS)?;
        for _ in 0..count {
            let (_tag, len) = (self.varint()?, self.varint()?);
            self.with_bytes(len, |_| ())?;
        }
        Ok(())
    }
}

impl Reader<BytesMut> {
    /// Splits a `records` field off the request without copying it. Null reads as empty.
    #[inline]
    pub fn records(&mut self) -> Result<BytesMut, WireError> {
        let len = self.length()?.unwrap_or(0);
        if len > self.input.len() {
            return Err(WireError::Truncated);
        }
        Ok(self.input.split_to(len))
    }
}

#[inline]
fn spend(spent: &mut usize, count: usize, what: &'static str, limit: usize) -> Result<(), WireError> {
    *spent = spent.saturating_add(count);
    if *spent > limit { Err(WireError::TooMany(what, limit)) } else { Ok(()) }
}
