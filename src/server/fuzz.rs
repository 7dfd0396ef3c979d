//! Sends bytes down a real socket, and holds the frames that come out to a plain reading of their lengths.

use std::net::{TcpListener, TcpStream};

use bytes::Bytes;
use futures_util::future::join;
use socket2::SockRef;

use super::closed::Closed;
use super::frames::{Allowance, Frames};
use crate::runtime::{Intake, Socket, start, yield_now};
use crate::wire::fuzz::{self, Parser, split};

/// An input's pieces are sent one at a time. Each begins with three bytes that say how much filler follows it.
pub const FRAMES: Parser = Parser { seeds, check };

const MAX_FRAME: usize = 3 << 20;
const MAX_FILLER: usize = 4 << 20;

/// Small, so that frames overdraw it.
const BUDGET: usize = 192 << 10;

fn seeds() -> Vec<Vec<u8>> {
    let frame = |size: u32| [&size.to_be_bytes()[1..], &size.to_be_bytes()].concat();
    let sizes: [&[u32]; 4] = [&[0, 1, 300], &[20_000, 5, 20_000], &[200_000, 9], &[7, 2_100_000, 7]];
    let whole = sizes.map(|sizes| fuzz::join(&Vec::from_iter(sizes.iter().copied().map(frame))));
    let torn = fuzz::join(&[&b"\0\0\0\0\0"[..], b"\0\0\0\0\x02a", b"\0\0\0b\0\0\0\x01c"]);
    whole.into_iter().chain([torn]).collect()
}

fn check(input: &[u8]) -> bool {
    let (mut pieces, mut filler_left) = (Vec::new(), MAX_FILLER);
    let mut rng = fastrand::Rng::with_seed(0);
    for (&[high, middle, low], literal) in split(input).into_iter().filter_map(<[u8]>::split_first_chunk) {
        let filler = (u32::from_be_bytes([0, high, middle, low]) as usize).min(filler_left);
        filler_left -= filler;
        let mut piece = literal.to_vec();
        piece.resize(literal.len() + filler, 0);
        rng.fill(&mut piece[literal.len()..]);
        pieces.push(Bytes::from(piece));
    }
    start("fuzz".into(), None, || exchange(pieces)).unwrap().join().unwrap().unwrap()
}

async fn exchange(pieces: Vec<Bytes>) -> bool {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let accepted = listener.accept().unwrap().0;
    // A reset leaves no port waiting, of which a long run would have too few.
    SockRef::from(&accepted).set_linger(Some(Default::default())).unwrap();
    let stream = pieces.concat();
    join(read(Socket::new(accepted).unwrap(), &stream), write(Socket::new(client).unwrap(), pieces)).await.0
}

async fn write(socket: Socket, pieces: Vec<Bytes>) {
    for piece in pieces.into_iter().filter(|piece| !piece.is_empty()) {
        let mut parts = vec![piece];
        while !parts.is_empty() {
            if socket.send(&mut parts, false).await.is_err() {
                return;
            }
        }
        yield_now().await;
    }
}

/// Says whether the stream was nothing but whole frames.
async fn read(socket: Socket, mut rest: &[u8]) -> bool {
    let (usual, huge) = (Intake::new(BUDGET), Intake::new(BUDGET));
    let spent = || usual.budget.spent() + huge.budget.spent();
    let allowance = Allowance { usual: usual.clone(), huge: huge.clone(), max_bytes: MAX_FRAME };
    let mut frames = Frames::new(&socket, allowance);
    loop {
        let claimed = rest.first_chunk().map(|&prefix| u32::from_be_bytes(prefix) as usize);
        let whole =
            claimed.filter(|&size| size <= MAX_FRAME).and_then(|size| rest[4..].split_at_checked(size));
        match (frames.next().await, whole) {
            (Ok(frame), Some((expected, later))) => {
                assert!(frame.bytes == expected, "a frame has other bytes than were sent");
                assert!(spent() >= expected.len(), "a frame is not charged for");
                rest = later;
            }
            (Err(Closed::Oversized { .. } | Closed::UnexpectedTls), None) if claimed > Some(MAX_FRAME) => {
                break;
            }
            (Err(Closed::ByPeer), None) if claimed <= Some(MAX_FRAME) => break,
            (read, _) => panic!("a claim of {claimed:?} gives {:?}", read.map(|frame| frame.bytes.len())),
        }
    }
    assert!(!rest.is_empty() || spent() == 0, "a connection between frames holds memory");
    drop(frames);
    assert_eq!(spent(), 0, "a closed connection holds memory");
    rest.is_empty()
}
