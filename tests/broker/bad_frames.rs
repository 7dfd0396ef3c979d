//! A client that misbehaves costs its own connection, and bounded memory.

use std::io::{ErrorKind, Write};
use std::net::{Shutdown, TcpStream};

use kafka_protocol::messages::{ApiVersionsRequest, FetchRequest, MetadataRequest, ProduceRequest};

use crate::harness::requests::{batch, fetch, fetched, long_poll, offsets, produce};
use crate::harness::{Broker, Connection, MIB, wait_until};

/// Both shards' budgets, with room for the allocator.
const MEMORY_BOUND: usize = 400 * MIB;

/// A broker with the topic `t`, and a client that behaves.
fn with_bystander() -> (Broker, Connection) {
    let broker = Broker::new();
    let mut bystander = broker.connect();
    bystander.create_topic("t", 2, &[]);
    (broker, bystander)
}

#[track_caller]
fn assert_unharmed(broker: &Broker, bystander: &mut Connection) {
    assert_served(bystander);
    broker.assert_peak_memory_below(MEMORY_BOUND);
}

#[track_caller]
fn assert_served(bystander: &mut Connection) {
    let offset = bystander.produce("t", 1, batch(vec![0; 500_000])).unwrap();
    assert!(bystander.fetch("t", 1, offset).unwrap().len() > 500_000);
}

/// Offers each connection `bytes`, until the broker takes no more from any, however often it serves the bystander.
fn offer(connections: &mut [Connection], bytes: &[u8], bystander: &mut Connection) {
    let (mut left, mut fruitless) = (vec![bytes; connections.len()], 0);
    connections.iter().for_each(|connection| connection.stream.set_nonblocking(true).unwrap());
    while fruitless < 200 {
        fruitless += 1;
        for (connection, left) in connections.iter_mut().zip(&mut left).filter(|(_, left)| !left.is_empty()) {
            match connection.stream.write(left) {
                Ok(taken) => (*left, fruitless) = (&left[taken..], 0),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(_) => *left = &[],
            }
        }
        bystander.end("t", 0);
        bystander.end("t", 1);
    }
    connections.iter().for_each(|connection| connection.stream.set_nonblocking(false).unwrap());
}

/// The same request with zeros after its last field, which a broker skips.
fn padded(mut frame: Vec<u8>, length: usize) -> Vec<u8> {
    frame[..4].copy_from_slice(&(length as u32).to_be_bytes());
    let mut padded = vec![0; 4 + length];
    padded[..frame.len()].copy_from_slice(&frame);
    padded
}

#[test]
fn a_frame_that_stalls_loses_its_connection() {
    let (broker, mut bystander) = with_bystander();
    let mut stalled = [&[0, 0][..], &[0, 0, 0, 100, 0, 3]].map(|start| {
        let mut connection = broker.connect();
        connection.stream.write_all(start).unwrap();
        connection
    });
    assert_unharmed(&broker, &mut bystander);
    assert!(stalled.iter_mut().all(Connection::is_closed_unanswered));
    assert_unharmed(&broker, &mut bystander);
}

#[test]
fn a_frame_may_come_a_byte_at_a_time() {
    let (broker, mut bystander) = with_bystander();
    let mut slow = broker.connect();
    for byte in slow.frame(&produce("t", -1, [(0, batch("x"))])) {
        slow.stream.write_all(&[byte]).unwrap();
        bystander.metadata();
    }
    assert_eq!(offsets(&slow.receive::<ProduceRequest>().unwrap()), [Ok(0)]);
}

#[test]
fn a_malformed_frame_closes_only_its_connection() {
    let (broker, mut bystander) = with_bystander();
    let frames: [(&str, &[u8]); 9] = [
        ("empty", &[0, 0, 0, 0]),
        ("shorter than a header", &[0, 0, 0, 2, 0, 3]),
        ("a negative length", &[0xff; 4]),
        ("a byte over the limit", &(100 * MIB as u32 + 1).to_be_bytes()),
        ("HTTP", b"GET / HTTP/1.1\r\n\r\n"),
        ("an unknown request", &[0, 0, 0, 10, 0x7f, 0, 0, 0, 0, 0, 0, 1, 0xff, 0xff]),
        ("an unknown version", &[0, 0, 0, 11, 0, 3, 0, 99, 0, 0, 0, 1, 0xff, 0xff, 0]),
        ("a client id past the end", &[0, 0, 0, 10, 0, 3, 0, 1, 0, 0, 0, 1, 0x7f, 0xff]),
        ("two billion topics", &[0, 0, 0, 14, 0, 3, 0, 1, 0, 0, 0, 1, 0xff, 0xff, 0x7f, 0xff, 0xff, 0xff]),
    ];
    for (fault, frame) in frames {
        let mut connection = broker.connect();
        connection.stream.write_all(frame).unwrap();
        assert!(connection.is_closed_unanswered(), "{fault}");
    }
    assert_unharmed(&broker, &mut bystander);
}

#[test]
fn a_produce_that_is_cut_anywhere_stores_nothing() {
    let (broker, mut bystander) = with_bystander();
    let frame = broker.connect().frame(&produce("t", -1, [(0, batch("x"))]));
    for cut in 0..frame.len() {
        let mut connection = broker.connect();
        connection.stream.write_all(&frame[..cut]).unwrap();
        connection.stream.shutdown(Shutdown::Write).unwrap();
        assert!(connection.is_closed_unanswered(), "cut at {cut}");
    }
    assert_eq!(bystander.end("t", 0), 0);
}

#[test]
fn no_body_of_any_advertised_request_ends_the_broker() {
    let (broker, mut bystander) = with_bystander();
    let mut rng = fastrand::Rng::with_seed(3);
    for api in bystander.call(&ApiVersionsRequest::default()).api_keys {
        for version in (api.min_version..=api.max_version).flat_map(|version| [version; 6]) {
            // Mostly zeros and ones, which are valid lengths in both encodings, so that many bodies reach a handler.
            let usual = rng.u8(0..=1);
            let body = (0..120)
                .map(|_| if rng.u8(..8) > 0 { usual } else { rng.choice([0, 1, 2, 0x7f, 0xff]).unwrap() });
            let header =
                [[0; 2], [0; 2], api.api_key.to_be_bytes(), version.to_be_bytes(), [0; 2], [0; 2], [0xff; 2]];
            let frame: Vec<u8> = header.into_iter().flatten().chain([0]).chain(body).collect();
            let mut connection = broker.connect();
            connection.stream.write_all(&padded(frame, 200)).unwrap();
            drop(connection.stream.shutdown(Shutdown::Write));
            drop(std::io::copy(&mut connection.stream, &mut std::io::sink()));
        }
    }
    assert_unharmed(&broker, &mut bystander);
}

#[test]
fn claimed_lengths_reserve_nothing() {
    let (broker, mut bystander) = with_bystander();
    let mut claimants: Vec<_> = (0..200).map(|_| broker.connect()).collect();
    let frame = padded(broker.connect().frame(&MetadataRequest::default()), 100 * MIB);
    offer(&mut claimants, &frame[..1000], &mut bystander);
    assert_unharmed(&broker, &mut bystander);
}

#[test]
fn unfinished_large_frames_hold_bounded_memory() {
    let (broker, mut bystander) = with_bystander();
    let mut senders: Vec<_> = (0..24).map(|_| broker.connect()).collect();
    let frame = padded(broker.connect().frame(&MetadataRequest::default()), 100 * MIB);
    offer(&mut senders, &frame[..90 * MIB], &mut bystander);
    assert_served(&mut bystander);
    // On each shard, one frame may spend the last of the budget, and one more go past it.
    broker.assert_peak_memory_below(MEMORY_BOUND + 4 * 100 * MIB);
}

#[test]
fn frames_that_stop_halfway_make_way_for_others() {
    let (broker, mut bystander) = with_bystander();
    let mut senders: Vec<_> = (0..200).map(|_| broker.connect()).collect();
    let frame = padded(broker.connect().frame(&MetadataRequest::default()), MIB);
    offer(&mut senders, &frame[..MIB / 2], &mut bystander);
    assert_unharmed(&broker, &mut bystander);
    assert!(broker.log().contains("stopped halfway"));
}

#[test]
fn frames_that_trickle_make_way_for_others() {
    let (broker, mut bystander) = with_bystander();
    let mut senders: Vec<_> = (0..120).map(|_| TcpStream::connect(broker.address).unwrap()).collect();
    senders.iter_mut().for_each(|sender| sender.write_all(&(MIB as u32).to_be_bytes()).unwrap());
    wait_until("a sender is closed", || senders.iter_mut().any(|sender| sender.write_all(&[0]).is_err()));
    wait_until("the broker says why", || broker.log().contains("stopped halfway"));
    drop(senders);
    assert_unharmed(&broker, &mut bystander);
}

#[test]
fn large_requests_behind_long_polls_hold_no_memory() {
    let (broker, mut bystander) = with_bystander();
    let poll = long_poll("t", [(0, 0)]);
    let frames = [
        broker.connect().frame(&MetadataRequest::default()),
        broker.connect().frame(&produce("t", 1, [(1, batch("x"))])),
    ];
    for frame in frames {
        let mut senders: Vec<_> = (0..24).map(|_| broker.connect()).collect();
        senders.iter_mut().for_each(|sender| sender.send(&poll).unwrap());
        offer(&mut senders, &padded(frame, 50 * MIB), &mut bystander);
        assert_unharmed(&broker, &mut bystander);
    }
}

#[test]
fn clients_that_never_read_hold_bounded_memory() {
    let (broker, mut bystander) = with_bystander();
    bystander.create_topic("wide", 100, &[]);
    for _ in 0..8 {
        bystander.call(&produce("wide", 1, (0..100).map(|index| (index, batch([0; 8000])))));
    }
    let request = fetch("wide", (0..100).map(|index| (index, 0)));
    let mut deaf: Vec<_> = (0..200).map(|_| broker.connect()).collect();
    for connection in &mut deaf {
        let frames: Vec<_> = (0..10).flat_map(|_| connection.frame(&request)).collect();
        connection.stream.write_all(&frames).unwrap();
    }
    wait_until("each has the start of a reply", || deaf.iter().all(|connection| !connection.is_silent()));
    assert_unharmed(&broker, &mut bystander);
    bystander.send(&request).unwrap();
    let reply = fetched(bystander.receive::<FetchRequest>().unwrap());
    assert!(reply.iter().all(|records| records.as_ref().unwrap().len() > 64_000));
}

#[test]
fn long_polls_that_wake_together_hold_bounded_memory() {
    let (broker, mut bystander) = with_bystander();
    bystander.create_topic("wide", 500, &[]);
    let request = long_poll("wide", (0..500).map(|index| (index, 0)));
    let mut deaf: Vec<_> = (0..300).map(|_| broker.connect()).collect();
    deaf.iter_mut().for_each(|connection| connection.send(&request).unwrap());
    (0..2).for_each(|index| assert_eq!(bystander.end("wide", index), 0));
    bystander.call(&produce("wide", -1, (0..500).map(|index| (index, batch([0; 15_000])))));
    wait_until("each has the start of a reply", || deaf.iter().all(|connection| !connection.is_silent()));
    drop(deaf);
    assert_unharmed(&broker, &mut bystander);
}
