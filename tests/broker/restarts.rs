//! What survives the end of the process.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

use kafka_protocol::messages::ProduceRequest;
use rustix::process::Signal;

use crate::harness::librdkafka::{Producer, consume, value};
use crate::harness::requests::{batch, long_poll, offsets, produce};
use crate::harness::{Broker, Connection, ErrorCode, wait_until};

const PARTITIONS: usize = 4;
const IN_FLIGHT: usize = 5;

/// What the one writer of a partition has sent, and been promised. Its records are numbered as they are sent.
#[derive(Default)]
struct Ledger {
    partition: i32,
    sent: u64,
    /// Offsets and record numbers.
    acknowledged: Vec<(i64, u64)>,
}

/// Most records go through the journal, and some straight to their segment.
fn content(number: u64) -> Vec<u8> {
    let size = fastrand::Rng::with_seed(number).choice([8, 100, 100, 100, 5000, 70_000]).unwrap();
    number.to_be_bytes().repeat(size / 8)
}

impl Ledger {
    /// Writes until the connection breaks.
    fn write(&mut self, mut connection: Connection, progress: &AtomicUsize) -> io::Result<()> {
        let mut in_flight = VecDeque::new();
        loop {
            while in_flight.len() < IN_FLIGHT {
                self.sent += 1;
                in_flight.push_back(self.sent);
                let acks = if self.sent.is_multiple_of(3) { -1 } else { 1 };
                connection.send(&produce("t", acks, [(self.partition, batch(content(self.sent)))]))?;
            }
            let offset = offsets(&connection.receive::<ProduceRequest>()?)[0].unwrap();
            self.acknowledged.push((offset, in_flight.pop_front().unwrap()));
            progress.fetch_add(1, Ordering::Relaxed);
        }
    }

    fn audit(&self, broker: &Broker) {
        let mut numbers = Vec::new();
        for record in broker.connect().records("t", self.partition) {
            let value = record.value.unwrap();
            let number = u64::from_be_bytes(*value.first_chunk().unwrap());
            assert!(value == content(number), "record {number} has changed");
            assert_eq!(record.offset, numbers.len() as i64, "offsets have no gaps");
            assert!(numbers.last() < Some(&number), "record {number} is repeated or out of order");
            numbers.push(number);
        }
        for &(offset, number) in &self.acknowledged {
            assert_eq!(numbers.get(offset as usize), Some(&number), "offset {offset} of {}", self.partition);
        }
    }
}

/// For each count of cores: ends the broker under load, restarts it with that count, and audits every partition.
fn survives(cores: &[usize], mut end: impl FnMut(&mut Broker)) {
    let mut broker = Broker::new();
    broker.connect().create_topic("t", PARTITIONS as i32, &["segment.bytes=1048576"]);
    let mut ledgers: [_; PARTITIONS] =
        std::array::from_fn(|n| Ledger { partition: n as i32, ..Ledger::default() });
    let mut rng = fastrand::Rng::with_seed(7);
    for &cores in cores {
        let (progress, enough) = (AtomicUsize::new(0), rng.usize(100..600));
        broker = std::thread::scope(|scope| {
            // Should this fail, dropping the broker ends the writers.
            let mut broker = broker;
            for ledger in &mut ledgers {
                scope.spawn({
                    let (connection, progress) = (broker.connect(), &progress);
                    move || ledger.write(connection, progress)
                });
            }
            wait_until("the load is under way", || progress.load(Ordering::Relaxed) > enough);
            end(&mut broker);
            broker
        });
        broker.cores = cores;
        broker.start();
        ledgers.iter().for_each(|ledger| ledger.audit(&broker));
    }
}

#[test]
fn acknowledged_records_survive_kill_9_and_any_count_of_cores() {
    survives(&[2, 2, 1, 3, 4, 2], Broker::kill);
}

#[test]
fn sigterm_and_sigint_stop_cleanly_under_load() {
    let mut signals = [Signal::TERM, Signal::INT].into_iter();
    survives(&[3, 2], |broker| broker.stop(signals.next().unwrap()));
}

#[test]
fn a_stop_waits_for_no_long_poll_and_no_half_frame() {
    let mut broker = Broker::new();
    let (mut polling, mut stalled) = (broker.connect(), broker.connect());
    polling.create_topic("t", 1, &[]);
    polling.send(&long_poll("t", [(0, 0)])).unwrap();
    io::Write::write_all(&mut stalled.stream, &[0, 0, 1, 0, 0]).unwrap();
    broker.connect().metadata();
    broker.stop(Signal::TERM);
}

#[test]
fn a_killed_broker_restarts_on_its_port_at_once() {
    let mut broker = Broker::new();
    for _ in 0..10 {
        let mut connection = broker.connect();
        connection.metadata();
        broker.kill_and_restart();
    }
}

#[test]
fn an_idempotent_producer_writes_each_record_once_across_kill_9() {
    let mut broker = Broker::new();
    broker.connect().create_topic("t", 2, &[]);
    let producer =
        Producer::new(&broker, &["enable.idempotence=true", "batch.num.messages=5", "linger.ms=0"]);
    let sent: Vec<_> = (0..6000).map(|n| n.to_string()).collect();
    for round in sent.chunks(2000) {
        let before = broker.connect().end("t", 0);
        round.iter().for_each(|value| (0..2).for_each(|index| producer.send_value("t", index, value)));
        wait_until("some records are written", || broker.connect().end("t", 0) > before);
        broker.kill_and_restart();
    }
    producer.flush();
    let read = consume(&broker, "t", 2, 2 * sent.len());
    assert!(read.iter().map(value).eq(sent.iter().chain(&sent)));
    assert_eq!([0, 1].map(|index| broker.connect().end("t", index)), [6000; 2]);
}

#[test]
fn ids_survive_and_producer_ids_never_repeat() {
    let mut broker = Broker::new();
    let topic = broker.connect().create_topic("t", 1, &[]);
    let before = broker.connect().metadata();
    let mut producers = vec![broker.connect().new_producer_id()];
    for end in [Broker::kill, |broker: &mut Broker| broker.stop(Signal::TERM)] {
        end(&mut broker);
        broker.start();
        let after = broker.connect().metadata();
        assert_eq!((&after.cluster_id, after.topics[0].topic_id), (&before.cluster_id, topic.0));
        assert!(after.topics[0].partitions[0].leader_epoch > before.topics[0].partitions[0].leader_epoch);
        let producer = broker.connect().new_producer_id();
        assert!(!producers.contains(&producer));
        producers.push(producer);
    }
}

#[test]
fn a_damaged_segment_takes_only_its_partition_offline() {
    let mut broker = Broker::new();
    let topic = broker.connect().create_topic("t", 3, &[]);
    (0..3).for_each(|index| assert_eq!(broker.connect().produce("t", index, batch("kept")), Ok(0)));
    broker.stop(Signal::TERM);
    let segment = broker.segments(topic, 0).remove(0);
    std::fs::File::options().write(true).open(&segment).unwrap().set_len(30).unwrap();

    broker.start();
    let mut connection = broker.connect();
    assert_eq!(connection.fetch("t", 0, 0), Err(ErrorCode::KafkaStorageError));
    assert_eq!(connection.produce("t", 0, batch("refused")), Err(ErrorCode::KafkaStorageError));
    for index in [1, 2] {
        assert_eq!(connection.produce("t", index, batch("new")), Ok(1));
        assert_eq!(connection.values("t", index), ["kept", "new"]);
    }
    assert!(broker.log().contains(&format!("{segment:?} ends at position 30")));
    assert_eq!(segment.metadata().unwrap().len(), 30, "the file stays as it was found");
}
