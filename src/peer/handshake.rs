//! How two nodes agree on a protocol version, prove the secret to each other and say who they are.
//!
//! ```text
//! dialler ── greeting ─►   ◄─ greeting ── acceptor      versions and a random challenge
//! dialler ── purpose and hello, with a proof ─►
//!                          ◄─ hello, with a proof; or none
//! ```
//!
//! A proof is an HMAC of the sender's side, both greetings and the message. The dialler proves itself first, so a
//! stranger who connects gets nothing to guess the secret from. Errors of kind `PermissionDenied` last until an
//! operator acts, and their text speaks of the other end as "it".

use std::io::{self, ErrorKind};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use uuid::Uuid;

use super::{Purpose, Secret, frame, tls};
use crate::config::Address;
use crate::types::{BrokerEpoch, ClusterId, DirectoryId, NodeId};

const MAGIC: [u8; 8] = *b"PENSTOCK";
const MAX_FRAME_BYTES: usize = 1024;

/// The oldest and the newest version that this release speaks.
pub(super) const VERSIONS: (u16, u16) = (1, MIRRORS_SINCE);

/// This version adds the records, the command and the errands of mirrors, and changes nothing else.
pub const MIRRORS_SINCE: u16 = 2;

/// Who one end of a connection is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    /// None until the node has founded or joined one.
    pub cluster: Option<ClusterId>,
    pub node: NodeId,
    /// The directory that holds its metadata.
    pub directory: DirectoryId,
    /// Random for each process, which tells a restart from a second copy of a directory.
    pub run: Uuid,
    /// None until this run has registered.
    pub epoch: Option<BrokerEpoch>,
    /// Of its peer listener.
    pub address: Option<Address>,
}

/// Every release must read this, so it never changes.
#[derive(Serialize, Deserialize)]
struct Greeting {
    magic: [u8; 8],
    versions: (u16, u16),
    has_secret: bool,
    challenge: Uuid,
}

#[derive(Serialize, Deserialize)]
struct Proved {
    message: Vec<u8>,
    proof: Vec<u8>,
}

#[derive(Clone, Copy, Serialize)]
enum Side {
    Dialler,
    Acceptor,
}

pub(super) struct Handshake<'a, S> {
    stream: &'a mut S,
    secret: &'a Secret,
    /// Ours and theirs.
    greetings: (Greeting, Greeting),
    /// The newest that both ends speak.
    pub version: u16,
}

impl<'a, S: AsyncRead + AsyncWrite + Unpin> Handshake<'a, S> {
    pub async fn greet(stream: &'a mut S, secret: &'a Secret, versions: (u16, u16)) -> io::Result<Self> {
        let own = Greeting { magic: MAGIC, versions, has_secret: secret.is_set(), challenge: Uuid::new_v4() };
        send(stream, &own).await?;
        let other = match frame::read::<Greeting>(stream, MAX_FRAME_BYTES).await.map_err(tls::explain) {
            Ok(other) if other.magic == MAGIC => other,
            Err(error) if error.kind() != ErrorKind::InvalidData => return Err(error),
            _ => {
                return Err(refusal("it does not speak Penstock's peer protocol, or only it uses TLS"));
            }
        };
        let (oldest, newest) = other.versions;
        let version = newest.min(versions.1);
        if version < oldest.max(versions.0) {
            return Err(refusal(format!(
                "it speaks versions {oldest} to {newest} of the peer protocol, and this release {} to {}",
                versions.0, versions.1
            )));
        }
        match (own.has_secret, other.has_secret) {
            (true, false) => Err(refusal("it has no peer.secret.file, and this node has one")),
            (false, true) => Err(refusal("it has a peer.secret.file, and this node has none")),
            _ => Ok(Self { stream, secret, greetings: (own, other), version }),
        }
    }

    pub async fn as_dialler(&mut self, own: &Hello, purpose: Purpose) -> io::Result<Hello> {
        let proved = self.prove(Side::Dialler, &(purpose, own))?;
        send(self.stream, &proved).await?;
        let answer: Option<Proved> = frame::read(self.stream, MAX_FRAME_BYTES).await?;
        let other = self.check(Side::Acceptor, answer.ok_or_else(other_secret)?)?;
        same_cluster(own, other)
    }

    pub async fn as_acceptor(&mut self, own: &Hello) -> io::Result<(Hello, Purpose)> {
        let proved = frame::read(self.stream, MAX_FRAME_BYTES).await?;
        let checked = self.check(Side::Dialler, proved);
        let answer = checked.is_ok().then(|| self.prove(Side::Acceptor, own)).transpose()?;
        send(self.stream, &answer).await?;
        let (purpose, other) = checked?;
        Ok((same_cluster(own, other)?, purpose))
    }

    fn prove(&self, side: Side, message: &impl Serialize) -> io::Result<Proved> {
        let (own, other) = &self.greetings;
        let message = postcard::to_stdvec(message).map_err(io::Error::other)?;
        Ok(Proved { proof: self.secret.prove(&frame::encode(&(side, own, other, &message))?), message })
    }

    fn check<T: DeserializeOwned>(&self, side: Side, Proved { message, proof }: Proved) -> io::Result<T> {
        let (own, other) = &self.greetings;
        if !self.secret.is_proved(&frame::encode(&(side, other, own, &message))?, &proof) {
            return Err(other_secret());
        }
        frame::decode(&message)
    }
}

async fn send(stream: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&frame::encode(message)?).await?;
    stream.flush().await
}

fn same_cluster(own: &Hello, other: Hello) -> io::Result<Hello> {
    match (own.cluster, other.cluster) {
        (Some(ours), Some(theirs)) if ours != theirs => Err(refusal(format!(
            "it belongs to cluster {theirs}, and this node's data directory to cluster {ours}"
        ))),
        _ => Ok(other),
    }
}

fn other_secret() -> io::Error {
    refusal("its peer.secret.file holds another secret")
}

pub(super) fn refusal(cause: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, cause.into())
}
