//! An unmodified Kafka client.

use std::sync::Mutex;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{DeliveryResult, OwnedMessage};
use rdkafka::producer::{BaseRecord, Producer as _, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};

use super::{Broker, DEADLINE, wait_until};

/// Each setting is `KEY=VALUE`.
pub fn config(broker: &Broker, settings: &[&str]) -> ClientConfig {
    let quick = ["reconnect.backoff.ms=10", "reconnect.backoff.max.ms=100", "retry.backoff.ms=10"];
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", broker.address.to_string());
    for (key, value) in quick.iter().chain(settings).map(|setting| setting.split_once('=').unwrap()) {
        config.set(key, value);
    }
    config
}

#[derive(Default)]
struct Failures(Mutex<Vec<KafkaError>>);

impl ClientContext for Failures {}

impl ProducerContext for Failures {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult, (): ()) {
        self.0.lock().unwrap().extend(result.as_ref().err().map(|(error, _)| error.clone()));
    }
}

pub struct Producer(ThreadedProducer<Failures>);

impl Producer {
    pub fn new(broker: &Broker, settings: &[&str]) -> Self {
        Self(config(broker, settings).create_with_context(Failures::default()).unwrap())
    }

    pub fn send(&self, record: BaseRecord<str, str>) {
        self.0.send(record).map_err(|(error, _)| error).unwrap();
    }

    pub fn send_value(&self, topic: &str, partition: i32, value: &str) {
        self.send(BaseRecord::to(topic).partition(partition).payload(value));
    }

    /// Waits for all that was sent, none of which may fail.
    pub fn flush(&self) {
        self.0.flush(DEADLINE).unwrap();
        assert_eq!(*self.0.context().0.lock().unwrap(), []);
    }
}

pub fn consumer(broker: &Broker, group: &str) -> BaseConsumer {
    let settings = ["enable.auto.commit=false", "check.crcs=true", "fetch.wait.max.ms=50"];
    config(broker, &settings).set("group.id", group).create().unwrap()
}

pub fn positions(topic: &str, offsets: impl IntoIterator<Item = (i32, Offset)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    offsets.into_iter().for_each(|(index, offset)| list.add_partition_offset(topic, index, offset).unwrap());
    list
}

/// The first `count` records of a topic's first partitions, by partition and then as they arrived.
pub fn consume(broker: &Broker, topic: &str, partitions: i32, count: usize) -> Vec<OwnedMessage> {
    let (consumer, mut messages) = (consumer(broker, "reader"), Vec::new());
    consumer.assign(&positions(topic, (0..partitions).map(|index| (index, Offset::Beginning)))).unwrap();
    wait_until("the records arrive", || {
        messages.extend(std::iter::from_fn(|| Some(consumer.poll(Duration::ZERO)?.unwrap().detach())));
        messages.len() >= count
    });
    messages.sort_by_key(Message::partition);
    messages
}

pub fn value(message: &impl Message) -> &str {
    message.payload_view().unwrap().unwrap()
}

pub fn commit(broker: &Broker, group: &str, topic: &str, offset: i64) {
    consumer(broker, group)
        .commit(&positions(topic, [(0, Offset::Offset(offset))]), CommitMode::Sync)
        .unwrap();
}

pub fn committed(broker: &Broker, group: &str, topic: &str) -> Offset {
    let asked = positions(topic, [(0, Offset::Invalid)]);
    consumer(broker, group).committed_offsets(asked, DEADLINE).unwrap().elements()[0].offset()
}
