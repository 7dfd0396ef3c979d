//! Kafka's primitive types, in the plain encoding and in the flexible one, which has varint lengths and tags.

use bytes::{BufMut, Bytes};
use uuid::Uuid;

use super::{BadRecord, Name, own};
use crate::types::TopicId;

pub type Parsed<T> = Result<T, BadRecord>;

/// The limits on requests keep every length within its field.
pub struct Writer<'a> {
    pub out: &'a mut Vec<u8>,
    pub flexible: bool,
}

impl Writer<'_> {
    pub fn i8(&mut self, value: i8) {
        self.out.put_i8(value);
    }

    pub fn i16(&mut self, value: i16) {
        self.out.extend_from_slice(&value.to_be_bytes());
    }

    pub fn i32(&mut self, value: i32) {
        self.out.extend_from_slice(&value.to_be_bytes());
    }

    pub fn i64(&mut self, value: i64) {
        self.out.extend_from_slice(&value.to_be_bytes());
    }

    pub fn topic_id(&mut self, id: TopicId) {
        self.out.extend_from_slice(id.0.as_bytes());
    }

    pub fn varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.out.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.out.push(value as u8);
    }

    pub fn string(&mut self, text: &str) {
        if self.flexible {
            self.varint(text.len() + 1)
        } else {
            self.i16(text.len() as i16)
        }
        self.out.extend_from_slice(text.as_bytes());
    }

    pub fn nullable(&mut self, text: Option<&Name>) {
        match text {
            Some(text) => self.string(text),
            None if self.flexible => self.varint(0),
            None => self.i16(-1),
        }
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.length(bytes.len());
        self.out.extend_from_slice(bytes);
    }

    pub fn array<I: IntoIterator<IntoIter: ExactSizeIterator>>(
        &mut self,
        items: I,
        mut write: impl FnMut(&mut Self, I::Item),
    ) {
        let items = items.into_iter();
        self.length(items.len());
        items.for_each(|item| write(self, item));
    }

    /// Ends a flexible structure.
    pub fn no_tags(&mut self) {
        self.varint(0);
    }

    /// Ends a flexible structure with the field of tag 0.
    pub fn tag(&mut self, write: impl FnOnce(&mut Writer)) {
        let mut field = Vec::new();
        write(&mut Writer { out: &mut field, flexible: true });
        self.tags(&[(0, Some(&field))]);
    }

    /// Ends a flexible structure with those of these fields that have a value. Their tags must rise.
    pub fn tags(&mut self, fields: &[(usize, Option<&[u8]>)]) {
        let present = fields.iter().filter_map(|&(tag, field)| Some((tag, field?)));
        self.varint(present.clone().count());
        for (tag, field) in present {
            self.varint(tag);
            self.varint(field.len());
            self.out.extend_from_slice(field);
        }
    }

    fn length(&mut self, length: usize) {
        if self.flexible { self.varint(length + 1) } else { self.i32(length as i32) }
    }
}

pub struct Reader<'a> {
    pub rest: &'a [u8],
    pub flexible: bool,
}

impl<'a> Reader<'a> {
    pub fn i8(&mut self) -> Parsed<i8> {
        self.fixed().map(i8::from_be_bytes)
    }

    pub fn i16(&mut self) -> Parsed<i16> {
        self.fixed().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Parsed<i32> {
        self.fixed().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Parsed<i64> {
        self.fixed().map(i64::from_be_bytes)
    }

    pub fn topic_id(&mut self) -> Parsed<TopicId> {
        self.fixed().map(|bytes| TopicId(Uuid::from_bytes(bytes)))
    }

    pub fn varint(&mut self) -> Parsed<usize> {
        let mut value = 0;
        for shift in (0..35).step_by(7) {
            let [byte] = self.fixed()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(BadRecord::Malformed)
    }

    pub fn str(&mut self) -> Parsed<&'a str> {
        self.nullable_str()?.ok_or(BadRecord::Malformed)
    }

    pub fn string(&mut self) -> Parsed<Name> {
        self.str().map(own)
    }

    pub fn nullable(&mut self) -> Parsed<Option<Name>> {
        Ok(self.nullable_str()?.map(own))
    }

    pub fn bytes(&mut self) -> Parsed<Bytes> {
        let length = self.length()?;
        self.take(length).map(Bytes::copy_from_slice)
    }

    pub fn array<T>(&mut self, mut read: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        (0..self.length()?).map(|_| read(self)).collect()
    }

    /// Reads the end of a flexible structure, and the field of tag 0 if it is there.
    pub fn tag<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<Option<T>> {
        let mut found = None;
        self.tags(|tag, field| {
            if tag == 0 {
                found = Some(field);
            }
            Ok(())
        })?;
        found.as_mut().map(read).transpose()
    }

    /// Reads the end of a flexible structure, one tagged field at a time.
    pub fn tags(&mut self, mut read: impl FnMut(usize, Self) -> Parsed<()>) -> Parsed<()> {
        for _ in 0..self.varint()? {
            let (tag, length) = (self.varint()?, self.varint()?);
            read(tag, Self { rest: self.take(length)?, flexible: true })?;
        }
        Ok(())
    }

    pub fn skip_tags(&mut self) -> Parsed<()> {
        self.tag(|_| Ok(())).map(drop)
    }

    fn nullable_str(&mut self) -> Parsed<Option<&'a str>> {
        let length = if self.flexible { self.varint()?.checked_sub(1) } else { self.i16()?.try_into().ok() };
        length.map(|length| str::from_utf8(self.take(length)?).map_err(|_| BadRecord::Malformed)).transpose()
    }

    /// Null reads as empty.
    fn length(&mut self) -> Parsed<usize> {
        Ok(if self.flexible { self.varint()?.saturating_sub(1) } else { self.i32()?.try_into().unwrap_or(0) })
    }

    fn fixed<const N: usize>(&mut self) -> Parsed<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| BadRecord::Malformed)
    }

    fn take(&mut self, length: usize) -> Parsed<&'a [u8]> {
        self.rest.split_off(..length).ok_or(BadRecord::Malformed)
    }
}
