//! Listeners, and how connections begin and end.

use std::io::{Read, Write};
use std::net::Shutdown;

use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};

use crate::harness::requests::{batch, long_poll};
use crate::harness::{Broker, Connection, ErrorCode, wait_until};

fn is_served(broker: &Broker) -> bool {
    let mut connection = broker.connect();
    connection.send(&ApiVersionsRequest::default()).is_ok() && !connection.is_closed_unanswered()
}

#[test]
fn each_listener_gives_its_own_advertised_address() {
    let mut broker = Broker::unstarted(&[
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,OUTSIDE:PLAINTEXT",
        "advertised.listeners=OUTSIDE://outside.invalid:1234",
    ]);
    broker.more_listeners.push("OUTSIDE://127.0.0.1:0".into());
    broker.start();
    let advertised = broker.addresses().into_iter().map(|address| {
        let node = Connection::open(address).unwrap().metadata().brokers.remove(0);
        format!("{}:{}", node.host, node.port)
    });
    assert_eq!(Vec::from_iter(advertised), [broker.address.to_string(), "outside.invalid:1234".into()]);
}

#[test]
fn api_versions_of_an_unknown_version_gets_the_range_in_version_0() {
    let broker = Broker::new();
    let mut connection = broker.connect();
    // The key 18, the version 99, a correlation id, a null client id, and no tags.
    connection.stream.write_all(&[0, 0, 0, 11, 0, 18, 0, 99, 0, 0, 0, 7, 255, 255, 0]).unwrap();
    let mut reply = [0; 20];
    connection.stream.read_exact(&mut reply).unwrap();
    let words = reply.as_chunks().0.iter().map(|&word| i16::from_be_bytes(word));
    let (error, key) = (ErrorCode::UnsupportedVersion.code(), ApiKey::ApiVersions as i16);
    assert_eq!(Vec::from_iter(words), [0, 16, 0, 7, error, 0, 1, key, 0, 5]);
    assert_eq!(connection.call(&ApiVersionsRequest::default()).error_code, 0);
}

#[test]
fn a_long_poll_ends_with_its_connection_and_frees_its_place() {
    let broker = Broker::with(&["max.connections=1"]);
    let mut only = broker.connect();
    only.create_topic("t", 2, &[]);
    only.send(&long_poll("t", [(0, 0), (1, 0)])).unwrap();
    assert!(!is_served(&broker));
    only.stream.shutdown(Shutdown::Both).unwrap();
    wait_until("another client is served", || is_served(&broker));
}

#[test]
fn an_idle_connection_is_closed_but_a_waiting_one_is_not() {
    let mut broker = Broker::new();
    broker.connect().create_topic("t", 1, &[]);
    broker.kill();
    broker.set("connections.max.idle.ms=1000");
    broker.start();
    let mut waiting = broker.connect();
    waiting.send(&long_poll("t", [(0, 0)])).unwrap();
    for _ in 0..2 {
        assert!(broker.connect().is_closed_unanswered());
    }
    assert!(waiting.is_silent());
    broker.connect().produce("t", 0, batch("x")).unwrap();
    assert!(!waiting.is_closed_unanswered());
}
