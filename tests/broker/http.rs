//! The HTTP port, its probes and its limits, and the log in JSON.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::cluster::Cluster;
use crate::harness::scrape::get;
use crate::harness::{Broker, DEADLINE, reserve_port, wait_for, wait_until};

fn leave_http_unset(broker: &mut Broker) {
    broker.program.splice(..0, ["env", "--unset=PENSTOCK_HTTP_LISTEN"].map(Into::into));
}

fn is_closed(stream: &mut TcpStream) -> bool {
    stream.set_read_timeout(Some(DEADLINE)).unwrap();
    let outcome = stream.read_to_end(&mut Vec::new());
    outcome.map_or_else(|error| error.kind() == std::io::ErrorKind::ConnectionReset, |_| true)
}

#[test]
fn a_node_is_live_from_its_start_and_ready_only_while_it_serves() {
    let (mut cluster, (address, _reservation)) = (Cluster::unstarted(2, 2, &[]), reserve_port());
    let status = |path| get(address, path).map(|(status, _)| status);
    cluster[1].flags.insert("http", address.to_string());
    cluster[1].spawn();
    wait_until("the node is live while it waits for its peer", || status("/health/live") == Some(200));
    assert_eq!(["/health/ready", "/metrics"].map(status), [Some(503); 2]);

    cluster[2].start();
    cluster[1].await_start().unwrap();
    wait_until("the node is ready", || status("/health/ready") == Some(200));

    cluster[2].kill();
    wait_until("a node without a majority is not ready", || status("/health/ready") == Some(503));
    assert_eq!(["/health/live", "/metrics"].map(status), [Some(200); 2]);
}

#[test]
fn a_port_that_was_named_must_be_free() {
    let (first, mut second) = (Broker::new(), Broker::unstarted(&[]));
    second.flags.insert("http", first.http().to_string());
    second.assert_refuses(&format!("HTTP on {}: the address is in use", first.http()), "--http off");
    second.flags.insert("http", "9095".into());
    second.assert_refuses("is not HOST:PORT", "127.0.0.1:9095, or off");
    assert!(!second.data_dir.exists());

    second.flags.insert("http", "off".into());
    second.start();
    assert!(!second.output("stdout").contains("http://") && !second.log().contains("WARN"));
}

#[test]
fn a_node_starts_without_the_default_port_if_that_is_taken() {
    // If this fails, something else has it.
    let _taken = TcpListener::bind("127.0.0.1:9095");
    let mut broker = Broker::unstarted(&[]);
    leave_http_unset(&mut broker);
    broker.start();
    broker.connect().create_topic("t", 1, &[]);
    assert!(broker.log().contains("127.0.0.1:9095: the address is in use, so this node has no console"));

    broker.stop(Signal::TERM);
    let host = format!("127.{}.{}.{}", fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
    broker.flags.insert("peer-listen", format!("{host}:9095"));
    broker.start();
    assert!(broker.log().contains("the port is a node's for its peers"));
}

#[test]
fn idle_connections_keep_no_probe_out_and_are_closed() {
    let broker = Broker::new();
    let connect = || TcpStream::connect(broker.http()).unwrap();
    let mut idle = Vec::from_iter((0..300).map(|_| connect()));
    assert_eq!(get(broker.http(), "/health/ready"), Some((200, "ready\n".into())));
    idle[299].write_all(b"GET /metrics HTTP/1.1\r\nHost: loc").unwrap();
    assert!(idle.iter_mut().all(is_closed));
}

#[test]
fn what_is_not_a_sound_request_costs_only_its_connection() {
    let broker = Broker::new();
    let huge = format!("GET /health/live HTTP/1.1\r\nHost: localhost\r\nX: {}\r\n\r\n", "x".repeat(1 << 20));
    for request in [huge.as_bytes(), b"\0\0\0\x0a\0\x12\0\0\0\0\0\x01\xff\xff"] {
        let (mut stream, mut answer) = (TcpStream::connect(broker.http()).unwrap(), [0; 12]);
        // The broker may close the connection before all is written.
        drop(stream.write_all(request).and_then(|()| stream.read_exact(&mut answer)));
        assert!(&answer != b"HTTP/1.1 200" && is_closed(&mut stream));
    }
    assert_eq!(get(broker.http(), "/metrics?partitions=maybe").unwrap().0, 400);
    assert_eq!(get(broker.http(), "/metrics").unwrap().0, 200);
}

#[test]
fn every_line_of_a_json_log_is_an_object() {
    let lines = |broker: &Broker| -> Vec<Value> {
        let log = broker.log();
        let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).expect(line)).collect()
    };
    let mut broker = Broker::unstarted(&["logging.format=json"]);
    broker.spawn();
    let serving =
        wait_for("the node serves", || lines(&broker).into_iter().find(|it| it["message"] == "serving"));
    assert_eq!(
        (&serving["level"], &serving["listeners"]),
        (&"INFO".into(), &broker.address.to_string().into())
    );
    assert!(serving["timestamp"].is_string() && serving["http"].is_string());

    let mut second = Broker::unstarted(&["logging.format=json"]);
    second.data_dir = broker.data_dir.clone();
    second.spawn();
    assert_eq!(second.await_end().code(), Some(1));
    let [failure] = &lines(&second)[..] else { panic!("not one line: {}", second.log()) };
    assert!(failure["level"] == "ERROR" && failure["help"].as_str().unwrap().contains("--data-dir"));

    broker.stop(Signal::TERM);
    assert!(lines(&broker).iter().any(|line| line["message"] == "stopping"));
    assert_eq!(broker.output("stdout"), "");
}
