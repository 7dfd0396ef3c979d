//! Request headers, and the messages that kafka-protocol encodes and decodes: all but Produce and Fetch.
//!
//! A frame is a 4-byte length and then that many bytes. Requests are given here without the length, and replies
//! leave with it.

#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod metered;
#[cfg(test)]
mod tests;

use bytes::{Buf, Bytes, BytesMut};
use kafka_protocol::messages::{ApiKey, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};
pub use metered::Metered;

use super::Name;
use super::reader::Reader;

pub(super) const LENGTH_PREFIX: usize = 4;

/// The largest body that [`decode`] takes. A SyncGroup for thousands of members needs a few megabytes.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// The most fields that [`decode`] reads from one body. An OffsetCommit of 100,000 partitions fits.
pub const MAX_FIELDS: usize = 1 << 19;

/// Why a request cannot be read, or a reply cannot be written. The connection has to close.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    #[error("the request ends in the middle of a field")]
    Truncated,
    #[error("the request holds an invalid {0}")]
    Invalid(&'static str),
    #[error("the message holds more than {1} {0}")]
    TooMany(&'static str, usize),
    #[error("API key {0} is unknown")]
    UnknownApi(i16),
    #[error("version {0} of the request is not supported")]
    UnsupportedVersion(i16),
    #[error("the request is malformed: {0}")]
    Undecodable(String),
    #[error("the reply cannot be encoded: {0}")]
    Unencodable(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestHeader {
    pub api_key: ApiKey,
    /// As the client sent it. It may be one that nothing supports.
    pub version: i16,
    pub correlation_id: i32,
    pub client_id: Option<Name>,
}

impl RequestHeader {
    /// The header at the start of `frame`, and its length: the body starts there.
    pub fn parse(frame: &[u8]) -> Result<(Self, usize), WireError> {
        // The client id keeps its old encoding in flexible versions.
        let mut fixed = Reader::new(frame, false);
        let (key, version, correlation_id) = (fixed.i16()?, fixed.i16()?, fixed.i32()?);
        let api_key = ApiKey::try_from(key).map_err(|_| WireError::UnknownApi(key))?;
        let client_id = fixed.raw_string(|bytes| Name::from(&*String::from_utf8_lossy(bytes)))?;
        let mut tags = Reader::new(fixed.into_rest(), api_key.request_header_version(version) >= 2);
        tags.skip_tags()?;
        Ok((Self { api_key, version, correlation_id, client_id }, frame.len() - tags.into_rest().len()))
    }

    /// Takes the header off `frame`, which leaves the body.
    pub fn take(frame: &mut BytesMut) -> Result<Self, WireError> {
        let (header, len) = Self::parse(frame)?;
        frame.advance(len);
        Ok(header)
    }
}

/// Decodes the body of a request. Bytes after its last field are ignored, as Kafka ignores them.
///
/// The strings and bytes of the result share `body`'s buffer: copy those that are kept.
pub fn decode<T: Decodable>(body: Bytes, version: i16) -> Result<T, WireError> {
    if body.len() > MAX_MESSAGE_BYTES {
        return Err(WireError::TooMany("bytes", MAX_MESSAGE_BYTES));
    }
    let mut input = Metered::new(body, MAX_FIELDS);
    T::decode(&mut input, version).map_err(|error| match input.is_limiting() {
        true => WireError::Undecodable(format!("{error}; a request may hold at most {MAX_FIELDS} fields")),
        false => WireError::Undecodable(error.to_string()),
    })
}

/// A whole frame: the length, the response header of the right version, and `response`.
pub fn encode_response<T: Encodable + HeaderVersion>(
    correlation_id: i32,
    version: i16,
    response: &T,
) -> Result<Bytes, WireError> {
    /// The correlation id, and an empty list of tagged fields.
    const MAX_HEADER_LEN: usize = 5;
    let header = ResponseHeader::default().with_correlation_id(correlation_id);
    let encoded = response.compute_size(version).and_then(|size| {
        let mut frame = Vec::with_capacity(LENGTH_PREFIX + MAX_HEADER_LEN + size);
        frame.resize(LENGTH_PREFIX, 0);
        header.encode(&mut frame, T::header_version(version))?;
        response.encode(&mut frame, version)?;
        Ok(frame)
    });
    let mut frame = encoded.map_err(|error| WireError::Unencodable(error.to_string()))?;
    set_frame_length(&mut frame, 0)?;
    Ok(frame.into())
}

/// Fills in the length of `frame`, which goes out with `payload_bytes` more that it does not hold.
pub(super) fn set_frame_length(frame: &mut [u8], payload_bytes: usize) -> Result<(), WireError> {
    let len = i32::try_from((frame.len() - LENGTH_PREFIX).saturating_add(payload_bytes));
    let len = len.map_err(|_| WireError::TooMany("bytes", i32::MAX as usize))?;
    frame[..LENGTH_PREFIX].copy_from_slice(&len.to_be_bytes());
    Ok(())
}
