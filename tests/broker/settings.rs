//! Changes to topics and to the cluster take effect at once, and last.

use futures_executor::block_on;
use kafka_protocol::messages::DescribeConfigsRequest;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use penstock::wire::Codec;
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;

use crate::harness::librdkafka::config;
use crate::harness::requests::{batch, text};
use crate::harness::{Broker, DEADLINE, ErrorCode, MIB};

#[test]
fn a_new_compression_type_applies_to_the_next_batch() {
    let broker = Broker::new();
    let (mut admin, mut producer) = (broker.connect(), broker.connect());
    admin.create_topic("t", 2, &[]);
    let (names, value) = (["producer", "gzip", "snappy", "lz4", "zstd", "uncompressed"], "text ".repeat(100));
    for name in names {
        admin.alter(Some("t"), &format!("compression.type={name}")).unwrap();
        for index in 0..2 {
            producer.produce("t", index, batch(&value)).unwrap();
        }
    }
    for index in 0..2 {
        let codecs: Vec<_> = admin.records("t", index).iter().map(|record| record.codec).collect();
        assert_eq!(codecs, [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd, Codec::None]);
        assert_eq!(admin.values("t", index), [&*value; 6]);
    }
}

#[test]
fn a_cluster_default_reaches_every_topic_without_a_value_of_its_own() {
    let mut broker = Broker::new();
    broker.connect().create_topic("follows", 2, &[]);
    broker.connect().create_topic("own", 2, &["max.message.bytes=5000"]);
    let refusals = |broker: &Broker, topic| {
        [0, 1].map(|index| broker.connect().produce(topic, index, batch([0; 2000])).err())
    };
    assert_eq!(refusals(&broker, "follows"), [None; 2]);
    broker.connect().alter(None, "message.max.bytes=1000").unwrap();
    let check = |broker: &Broker| {
        assert_eq!(refusals(broker, "follows"), [Some(ErrorCode::MessageTooLarge); 2]);
        assert_eq!(refusals(broker, "own"), [None; 2]);
    };
    check(&broker);
    broker.kill_and_restart();
    check(&broker);
}

#[test]
fn a_wrong_setting_changes_nothing_and_names_the_cause() {
    let broker = Broker::new();
    let mut connection = broker.connect();
    connection.create_topic("t", 1, &["max.message.bytes=1000"]);
    for (setting, named) in
        [("max.message.bytes=lots", "lots"), ("max.mesage.bytes=5000", "max.message.bytes")]
    {
        let message = connection.alter(Some("t"), setting).unwrap_err();
        assert!(message.contains(named), "{message}");
    }
    assert_eq!(connection.produce("t", 0, batch([0; 2000])), Err(ErrorCode::MessageTooLarge));
}

#[test]
fn an_admin_client_makes_alters_grows_and_deletes_a_topic() {
    let mut broker = Broker::new();
    let admin: AdminClient<DefaultClientContext> = config(&broker, &[]).create().unwrap();
    let options = AdminOptions::new().request_timeout(Some(DEADLINE));
    let setting = |name| {
        let described = block_on(admin.describe_configs(&[ResourceSpecifier::Topic("t")], &options));
        described.unwrap().remove(0).unwrap().get(name).unwrap().value.clone().unwrap()
    };
    let topic = NewTopic::new("t", 1, TopicReplication::Fixed(1)).set("segment.ms", "5000");
    block_on(admin.create_topics(&[topic], &options)).unwrap().remove(0).unwrap();
    assert_eq!(setting("segment.ms"), "5000");

    let replacement = AlterConfig::new(ResourceSpecifier::Topic("t")).set("retention.ms", "3600000");
    block_on(admin.alter_configs(&[replacement], &options)).unwrap().remove(0).unwrap();
    assert_eq!([setting("segment.ms"), setting("retention.ms")], ["604800000", "3600000"]);

    block_on(admin.create_partitions(&[NewPartitions::new("t", 3)], &options)).unwrap().remove(0).unwrap();
    assert_eq!(broker.connect().produce("t", 2, batch("x")), Ok(0));

    block_on(admin.delete_topics(&["t"], &options)).unwrap().remove(0).unwrap();
    broker.kill_and_restart();
    assert_eq!(broker.connect().metadata().topics, []);
}

#[test]
fn asking_for_a_long_value_over_and_over_does_not_make_a_huge_reply() {
    const NAME: &str = "leader.replication.throttled.replicas";
    let (broker, replicas) = (Broker::new(), Vec::from_iter((0..30).map(|index| format!("{index:01000}:1"))));
    broker.connect().create_topic("t", 1, &[&format!("{NAME}={}", replicas.join(","))]);
    let resource = DescribeConfigsResource::default()
        .with_resource_type(2)
        .with_resource_name(text("t"))
        .with_configuration_keys(Some(vec![text(NAME)]));
    let request =
        DescribeConfigsRequest::default().with_resources(vec![resource; 4000]).with_include_synonyms(true);
    let results = broker.connect().call(&request).results;
    assert_eq!([results[0].error_code, results[3999].error_code], [0, ErrorCode::InvalidRequest.code()]);
    let values = results.iter().flat_map(|result| &result.configs).flat_map(|setting| &setting.value);
    assert!(values.map(|value| value.len()).sum::<usize>() < 64 * MIB);
}
