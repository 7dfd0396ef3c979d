//! Writes and reads a topic through librdkafka while a test breaks things, and then checks every record.
//!
//! A record's value is its number within its partition. The producer is idempotent and never gives up, so that number
//! must also be its offset: in each acknowledgement, for a reader that follows along, and when all is read back.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message, Offset};

use super::cluster::Cluster;
use super::librdkafka::{config, positions, value};
use super::{DEADLINE, wait_until};

const TOPIC: &str = "ledger";
const PARTITIONS: usize = 6;
const MAX_UNACKNOWLEDGED: i64 = 200;
const PACE: Duration = Duration::from_millis(5);

/// What librdkafka reports for a batch that timed out, once a later one's acknowledgement shows that it was written.
const NO_OFFSET: i64 = -1001;

type Counts = [AtomicI64; PARTITIONS];

#[derive(Default)]
struct Books {
    sent: Counts,
    acknowledged: Counts,
    read: Counts,
    faults: Mutex<Vec<String>>,
    closed: AtomicBool,
}

impl Books {
    /// Notes a fault unless the record is the next of its partition.
    fn count(&self, counts: &Counts, act: &str, record: &impl Message) {
        let (partition, offset, number) = (record.partition(), record.offset(), value(record));
        let expected = counts[partition as usize].fetch_add(1, SeqCst);
        if ![expected, NO_OFFSET].contains(&offset) || number != expected.to_string() {
            let fault =
                format!("partition {partition}: {act} {number} at {offset}, where {expected} was due");
            self.faults.lock().unwrap().push(fault);
        }
    }

    fn read_from(&self, consumer: &BaseConsumer, counts: &Counts) {
        // Errors are broken connections. A cut log shows as records that are out of place, or never come.
        for record in std::iter::from_fn(|| consumer.poll(Duration::ZERO)).flatten() {
            self.count(counts, "read", &record);
        }
    }

    #[track_caller]
    fn await_counts(&self, what: &str, counts: &Counts, goal: [i64; PARTITIONS], mut work: impl FnMut()) {
        wait_until(what, || {
            work();
            assert_eq!(self.faults.lock().unwrap().first().cloned(), None);
            counts.iter().zip(goal).all(|(count, goal)| count.load(SeqCst) >= goal)
        });
    }
}

struct Clerk(Arc<Books>);

impl ClientContext for Clerk {}

impl ProducerContext for Clerk {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult, (): ()) {
        match result {
            Ok(record) => self.0.count(&self.0.acknowledged, "acknowledged", record),
            Err((error, _)) => self.0.faults.lock().unwrap().push(error.to_string()),
        }
    }
}

pub struct Ledger {
    books: Arc<Books>,
    client: ClientConfig,
    worker: Option<JoinHandle<()>>,
}

impl Ledger {
    /// Makes the topic, and returns once records flow. Each setting is the topic's `KEY=VALUE`.
    pub fn open(cluster: &Cluster, settings: &[&str]) -> Self {
        cluster[1].connect().create_topic(TOPIC, PARTITIONS as i32, settings);
        // A frozen node leaves its connections open, so only these make the client look elsewhere.
        let impatient = ["socket.timeout.ms=3000", "socket.connection.setup.timeout.ms=3000"];
        let mut client = config(&cluster[1], &impatient);
        client.set("bootstrap.servers", cluster.addresses());
        client.set("topic.metadata.refresh.interval.ms", "500").set("metadata.max.age.ms", "600000");
        let books = Arc::new(Books::default());
        let mut producer = client.clone();
        producer.set("enable.idempotence", "true").set("request.timeout.ms", "3000");
        let (producer, consumer) =
            (producer.create_with_context(Clerk(books.clone())).unwrap(), reader(&client));
        let ledger = Self { books, client, worker: Some(thread::spawn(move || work(&producer, &consumer))) };
        ledger.await_progress();
        ledger
    }

    /// Waits until every partition has acknowledged and served records that were sent after this call.
    #[track_caller]
    pub fn await_progress(&self) {
        let books = &self.books;
        let goal = books.sent.each_ref().map(|sent| sent.load(SeqCst) + 5);
        books.await_counts("every partition takes writes", &books.acknowledged, goal, || ());
        books.await_counts("every partition serves reads", &books.read, goal, || ());
    }

    #[track_caller]
    pub fn check(mut self) {
        self.await_progress();
        self.books.closed.store(true, SeqCst);
        self.worker.take().unwrap().join().unwrap();
        let (books, consumer, read_back) = (&self.books, reader(&self.client), Counts::default());
        let sent = books.sent.each_ref().map(|sent| sent.load(SeqCst));
        books.await_counts("all is acknowledged", &books.acknowledged, sent, || ());
        books.await_counts("all is read back", &read_back, sent, || books.read_from(&consumer, &read_back));
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.books.closed.store(true, SeqCst);
    }
}

fn reader(client: &ClientConfig) -> BaseConsumer {
    let mut client = client.clone();
    client.set("group.id", "ledger").set("enable.auto.commit", "false").set("auto.offset.reset", "error");
    let consumer: BaseConsumer =
        client.set("check.crcs", "true").set("fetch.error.backoff.ms", "20").create().unwrap();
    consumer
        .assign(&positions(TOPIC, (0..PARTITIONS as i32).map(|index| (index, Offset::Offset(0)))))
        .unwrap();
    consumer
}

fn work(producer: &BaseProducer<Clerk>, consumer: &BaseConsumer) {
    let books = &producer.context().0;
    while !books.closed.load(SeqCst) {
        for (partition, (sent, acknowledged)) in books.sent.iter().zip(&books.acknowledged).enumerate() {
            if sent.load(SeqCst) - acknowledged.load(SeqCst) < MAX_UNACKNOWLEDGED {
                let number = sent.fetch_add(1, SeqCst).to_string();
                let record = BaseRecord::<str, str>::to(TOPIC).partition(partition as i32).payload(&number);
                producer.send(record).map_err(|(error, _)| error).unwrap();
            }
        }
        producer.poll(PACE);
        books.read_from(consumer, &books.read);
    }
    producer.flush(DEADLINE).unwrap();
}
