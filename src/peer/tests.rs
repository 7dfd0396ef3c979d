use std::io::{self, ErrorKind};

use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};
use uuid::Uuid;

use super::handshake::{Handshake, VERSIONS};
use super::*;
use crate::types::{ClusterId, DirectoryId};

const SECRET: &[u8] = b"sixteen bytes or more";

#[derive(Clone)]
struct End {
    hello: Hello,
    secret: Secret,
    versions: (u16, u16),
}

fn end(node: i32) -> End {
    let hello = Hello {
        cluster: Some(ClusterId(Uuid::from_u128(1))),
        node: NodeId(node),
        directory: DirectoryId::random(),
        run: Uuid::new_v4(),
        epoch: None,
        address: None,
    };
    End { hello, secret: Secret::new(SECRET), versions: VERSIONS }
}

impl End {
    async fn dial(&self, mut stream: tokio::io::DuplexStream) -> io::Result<(u16, Hello)> {
        let mut handshake = Handshake::greet(&mut stream, &self.secret, self.versions).await?;
        Ok((handshake.version, handshake.as_dialler(&self.hello, Purpose::Control).await?))
    }

    async fn accept(&self, mut stream: tokio::io::DuplexStream) -> io::Result<(u16, Hello)> {
        let mut handshake = Handshake::greet(&mut stream, &self.secret, self.versions).await?;
        Ok((handshake.version, handshake.as_acceptor(&self.hello).await?.0))
    }
}

async fn shake(dialler: &End, acceptor: &End) -> [io::Result<(u16, Hello)>; 2] {
    let (near, far) = duplex(4096);
    tokio::join!(dialler.dial(near), acceptor.accept(far)).into()
}

#[tokio::test]
async fn both_ends_learn_who_the_other_is_and_the_newest_common_version() {
    let (mut dialler, acceptor) = (End { versions: (1, 3), ..end(1) }, End { versions: (2, 5), ..end(2) });
    dialler.hello.cluster = None;
    let outcomes = shake(&dialler, &acceptor).await.map(Result::unwrap);
    assert_eq!(outcomes, [(3, acceptor.hello), (3, dialler.hello)]);
}

#[tokio::test]
async fn both_ends_of_a_refused_handshake_know_why() {
    let mut foreign = end(2);
    foreign.hello.cluster = Some(ClusterId::random());
    for (other, cause) in [
        (foreign, "belongs to cluster"),
        (End { secret: Secret::new(b"another secret, as long"), ..end(2) }, "another secret"),
        (End { secret: Secret::new(b""), ..end(2) }, "peer.secret.file, and this node has"),
        (End { versions: (7, 8), ..end(2) }, "7 to 8"),
    ] {
        for outcome in [shake(&end(1), &other).await, shake(&other, &end(1)).await].into_iter().flatten() {
            let error = outcome.unwrap_err();
            assert!(
                error.kind() == ErrorKind::PermissionDenied && error.to_string().contains(cause),
                "{error}"
            );
        }
    }
}

#[tokio::test]
async fn a_recorded_handshake_does_not_work_again_in_either_direction() {
    let (dialler, acceptor) = (end(1), end(2));
    let ((near, mut left), (mut right, far)) = (duplex(4096), duplex(4096));
    let relay = async {
        let (mut there, mut back) = (Vec::new(), Vec::new());
        for _ in 0..2 {
            there.extend(pass_frame(&mut left, &mut right).await);
            back.extend(pass_frame(&mut right, &mut left).await);
        }
        (there, back)
    };
    let (dialled, accepted, (there, back)) = tokio::join!(dialler.dial(near), acceptor.accept(far), relay);
    assert!(dialled.is_ok() && accepted.is_ok());

    let ((mut replay_there, far), (near, mut replay_back)) = (duplex(4096), duplex(4096));
    replay_there.write_all(&there).await.unwrap();
    replay_back.write_all(&back).await.unwrap();
    for outcome in [acceptor.accept(far).await, dialler.dial(near).await] {
        assert!(outcome.unwrap_err().to_string().contains("another secret"));
    }
}

async fn pass_frame(from: &mut tokio::io::DuplexStream, to: &mut tokio::io::DuplexStream) -> Vec<u8> {
    let length = from.read_u32().await.unwrap();
    let mut frame = length.to_be_bytes().to_vec();
    from.take(length.into()).read_to_end(&mut frame).await.unwrap();
    to.write_all(&frame).await.unwrap();
    frame
}

#[tokio::test]
async fn another_protocol_is_refused_from_its_first_bytes() {
    for bytes in [&b"GET / HTTP/1.1\r\n"[..], b"\0\0\0\x02hi", &[0xff; 4]] {
        let (mut near, far) = duplex(4096);
        near.write_all(bytes).await.unwrap();
        assert!(end(1).accept(far).await.unwrap_err().to_string().contains("does not speak"));
    }
}

#[test]
fn a_secret_reads_the_same_however_it_was_saved() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let load = |bytes: &[u8]| std::fs::write(&file, bytes).map(|()| Secret::load(Some(file.path()))).unwrap();
    let proof = Secret::new(SECRET).prove(b"challenge");
    for (before, after) in [("", ""), ("", "\n"), ("\u{feff}", "\r\n")] {
        let secret = load(&[before.as_bytes(), SECRET, after.as_bytes()].concat()).unwrap();
        assert!(secret.is_proved(b"challenge", &proof));
    }
    for bytes in [&b"short\n"[..], &[b' '; 100], &[b'x'; 5000]] {
        assert!(load(bytes).unwrap_err().cause.contains("16 to 4096 bytes"));
    }
}

#[tokio::test]
async fn a_slow_call_holds_up_no_other_and_fails_with_its_connection() {
    let (near, far) = duplex(4096);
    tokio::spawn(answer_calls(far, |number: u32| async move {
        match number {
            0 => std::future::pending().await,
            _ => number.checked_add(1),
        }
    }));
    let (caller, work) = Caller::<u32, u32>::new(near);
    tokio::spawn(work);
    let later = async { (caller.call(&1).await, caller.call(&u32::MAX).await) };
    let outcomes = tokio::join!(biased; caller.call(&0), later);
    assert_eq!(outcomes, (Err(CallError::Unanswered), (Ok(2), Err(CallError::Unanswered))));
    assert_eq!(caller.call(&1).await, Err(CallError::Unsent));
}

#[tokio::test]
async fn an_oversized_frame_ends_its_connection_before_its_body_comes() {
    let (mut near, far) = duplex(4096);
    near.write_u32(MAX_MESSAGE_BYTES as u32 + 1).await.unwrap();
    let error = answer_calls(far, |(): ()| async { Some(()) }).await.unwrap_err();
    assert!(error.to_string().contains("the limit is"), "{error}");
}
