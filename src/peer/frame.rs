//! A frame is a big-endian `u32` length, and so many bytes of postcard.

use std::io::{self, ErrorKind};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;

/// Above the largest request that a client can have forwarded, with the default limit on requests.
pub const MAX_MESSAGE_BYTES: usize = 128 << 20;

/// How long the rest of a frame may take once its length has come.
const BODY_TIME: Duration = Duration::from_secs(60);

pub(super) const LENGTH_BYTES: usize = 4;

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let frame = append(message, 0, Vec::new())?;
    within(frame.len() - LENGTH_BYTES, MAX_MESSAGE_BYTES).and(Ok(frame))
}

/// Adds a frame to `into`, but for the `payload` bytes that follow its message.
pub(super) fn append(message: &impl Serialize, payload: usize, mut into: Vec<u8>) -> io::Result<Vec<u8>> {
    let start = into.len();
    into.extend([0; LENGTH_BYTES]);
    let mut into = postcard::to_extend(message, into).map_err(invalid)?;
    let length = u32::try_from(into.len() - start - LENGTH_BYTES + payload).map_err(invalid)?;
    into[start..][..LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
    Ok(into)
}

/// Reads nothing past the frame. Memory grows with the bytes that come, not with those that are announced.
pub async fn read<T: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin), limit: usize) -> io::Result<T> {
    let length = within(stream.read_u32().await? as usize, limit)?;
    let mut body = Vec::with_capacity(length.min(4096));
    if timeout(BODY_TIME, stream.take(length as u64).read_to_end(&mut body)).await?? < length {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    decode(&body)
}

pub fn decode<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    postcard::from_bytes(body).map_err(|error| invalid(format!("a malformed message: {error}")))
}

fn within(length: usize, limit: usize) -> io::Result<usize> {
    if length > limit {
        return Err(invalid(format!("a message of {length} bytes, where the limit is {limit}")));
    }
    Ok(length)
}

pub(super) fn invalid(problem: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, problem.to_string())
}
