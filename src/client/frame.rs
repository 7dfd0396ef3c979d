//! Requests as bytes, and bytes as replies.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::wire::Metered;

/// Above the 100 MiB that brokers accept in one request, so that any stored batch can be fetched.
pub const MAX_REPLY_BYTES: usize = 128 << 20;
/// The metadata of half a million partitions fits. A node that mirrors must not take any count on its source's word.
const MAX_REPLY_FIELDS: usize = 1 << 23;
const LENGTH_BYTES: usize = 4;
const CORRELATION_AT: usize = 8;
const MIN_READ_BYTES: usize = 4096;

/// A whole frame, whose correlation id is left to [`set_correlation`].
pub fn encode<R: Request>(request: &R, version: i16) -> Result<Vec<u8>, String> {
    let header = RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_client_id(Some("penstock".into()));
    let header_version = R::header_version(version);
    let size = header.compute_size(header_version).and_then(|head| Ok(head + request.compute_size(version)?));
    let size = size.map_err(|error| error.to_string())?;
    let mut frame = Vec::with_capacity(LENGTH_BYTES + size);
    frame.extend(i32::try_from(size).map_err(|_| "the request is larger than 2 GiB")?.to_be_bytes());
    let encoded =
        header.encode(&mut frame, header_version).and_then(|()| request.encode(&mut frame, version));
    encoded.map(|()| frame).map_err(|error| error.to_string())
}

pub fn set_correlation(frame: &mut [u8], correlation: i32) {
    frame[CORRELATION_AT..][..4].copy_from_slice(&correlation.to_be_bytes());
}

/// Reads the reply to the request that was sent with `version` and `correlation`.
pub fn decode<R: Request>(frame: Bytes, version: i16, correlation: i32) -> Result<R::Response, String> {
    let mut frame = Metered::new(frame, MAX_REPLY_FIELDS);
    let limit = frame.is_limiting().then(|| format!("; a reply may hold at most {MAX_REPLY_FIELDS} fields"));
    let malformed =
        |error| format!("its reply is malformed: {error}{}", limit.as_deref().unwrap_or_default());
    let header =
        ResponseHeader::decode(&mut frame, R::Response::header_version(version)).map_err(malformed)?;
    if header.correlation_id != correlation {
        return Err(format!("it answered request {} in place of {correlation}", header.correlation_id));
    }
    R::Response::decode(&mut frame, version).map_err(malformed)
}

/// Cuts a stream into frames.
#[derive(Default)]
pub struct Frames {
    buffer: BytesMut,
}

impl Frames {
    /// The next frame, without its length. Cancelling loses nothing.
    ///
    /// A length past the limit is `InvalidData`.
    pub async fn next(&mut self, stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Bytes> {
        loop {
            let length = self.buffer.first_chunk().map_or(0, |length| u32::from_be_bytes(*length) as usize);
            if length > MAX_REPLY_BYTES {
                let cause = match self.buffer[..2] {
                    [0x15, 0x03] => "it speaks TLS".into(),
                    _ => format!("it announced a reply of {length} bytes; the limit is {MAX_REPLY_BYTES}"),
                };
                return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
            }
            let missing = (LENGTH_BYTES + length).saturating_sub(self.buffer.len());
            if missing == 0 {
                self.buffer.advance(LENGTH_BYTES);
                return Ok(self.buffer.split_to(length).freeze());
            }
            // Spare room lets a short read show that the socket is drained, which saves a system call.
            if self.buffer.capacity() - self.buffer.len() < missing + MIN_READ_BYTES / 8 {
                self.buffer.reserve(missing + MIN_READ_BYTES);
            }
            if stream.read_buf(&mut self.buffer).await? == 0 {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the broker closed it"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use bytes::BufMut;
    use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
    use kafka_protocol::messages::{FetchRequest, FetchResponse, ListGroupsRequest};

    use super::*;
    use crate::wire::encode_response;

    #[test]
    fn a_reply_is_limited_in_its_fields_and_not_in_its_records() {
        // A correlation id, an error code, and that many groups of two empty strings.
        let mut groups = vec![0; 6];
        groups.put_u32(MAX_REPLY_FIELDS as u32);
        groups.put_bytes(0, 4 * MAX_REPLY_FIELDS);
        let refusal = decode::<ListGroupsRequest>(groups.into(), 0, 0).map(drop).unwrap_err();
        assert!(refusal.contains("at most 8388608 fields"), "{refusal}");

        let partition = PartitionData::default().with_records(Some(vec![0; 2 * MAX_REPLY_FIELDS].into()));
        let topic = FetchableTopicResponse::default().with_partitions(vec![partition; 2]);
        let fetched = FetchResponse::default().with_responses(vec![topic]);
        let frame = encode_response(0, 12, &fetched).unwrap().slice(LENGTH_BYTES..);
        assert!(decode::<FetchRequest>(frame, 12, 0) == Ok(fetched));
    }
}
