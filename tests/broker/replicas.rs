//! What a client gets from a node that follows a partition, and what the followers take from their leader.

use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, DescribeConfigsRequest, DescribeProducersRequest, FetchRequest,
    InitProducerIdRequest, OffsetForLeaderEpochRequest, ProduceRequest,
};
use penstock::types::{ProducerId, Timestamp};
use penstock::wire::{BatchBuilder, Codec, Scratch, set_producer};
use rustix::process::Signal;

use crate::commands::ok;
use crate::harness::cluster::{Cluster, others};
use crate::harness::requests::{batch, fetch, fetched, name, offsets, outcome, produce, text};
use crate::harness::{Connection, ErrorCode, wait_for, wait_until};

/// Makes the topic `t` with three records in its one partition, and returns its leader.
fn filled(cluster: &Cluster) -> i32 {
    cluster[1].connect().create_topic("t", 1, &[]);
    let leader = cluster[1].connect().metadata().topics[0].partitions[0].leader_id.0;
    for offset in 0..3 {
        assert_eq!(cluster[leader].connect().produce("t", 0, batch("value")), Ok(offset));
    }
    leader
}

#[test]
fn a_follower_refuses_clients_and_names_the_leader() {
    let cluster = Cluster::new();
    let leader = filled(&cluster);
    let mut follower = cluster[others(leader)[0]].connect();
    assert_eq!(follower.produce("t", 0, batch("value")), Err(ErrorCode::NotLeaderOrFollower));
    let refused = follower.call(&fetch("t", [(0, 0)])).responses.remove(0).partitions.remove(0);
    assert_eq!(refused.error_code, ErrorCode::NotLeaderOrFollower.code());
    assert_eq!((refused.current_leader.leader_id.0, refused.current_leader.leader_epoch), (leader, 0));
}

/// Leaves a node frozen and fenced, with nobody to tell it.
fn depose(cluster: &mut Cluster, old: i32) {
    cluster[old].signal(Signal::STOP);
    others(old).into_iter().for_each(|id| cluster.await_brokers(id, others(old)));
    others(old).into_iter().for_each(|id| cluster[id].kill());
}

#[test]
fn only_a_coordinator_that_knows_that_it_leads_fences_a_producer() {
    let mut cluster = Cluster::with(&["transaction.state.log.num.partitions=1"]);
    let init = InitProducerIdRequest::default()
        .with_transactional_id(Some(text("app").into()))
        .with_transaction_timeout_ms(60_000);
    let (old, given) = wait_for("a node coordinates", || {
        (1..=3).map(|id| (id, cluster[id].connect().call(&init))).find(|(_, reply)| reply.error_code == 0)
    });
    let ahead = init.with_producer_id(given.producer_id).with_producer_epoch(given.producer_epoch + 5);
    let mut connection = cluster[old].connect();
    wait_until("it fences", || connection.call(&ahead).error_code == ErrorCode::ProducerFenced.code());

    depose(&mut cluster, old);
    connection.send(&ahead).unwrap();
    cluster[old].signal(Signal::CONT);
    let refused = connection.receive::<InitProducerIdRequest>().unwrap();
    assert_eq!(refused.error_code, ErrorCode::NotCoordinator.code());
}

#[test]
fn only_a_leader_that_knows_that_it_leads_calls_a_position_or_a_sequence_wrong() {
    let mut cluster = Cluster::new();
    let old = filled(&cluster);
    let sequenced = |sequence| {
        let mut batch = batch("value");
        set_producer(&mut batch, ProducerId(7), 0, sequence);
        produce("t", -1, [(0, batch)])
    };
    let of_epoch = OffsetForLeaderPartition::default().with_leader_epoch(9).with_current_leader_epoch(-1);
    let of_epoch = OffsetForLeaderEpochRequest::default().with_topics(vec![
        OffsetForLeaderTopic::default().with_topic(name("t")).with_partitions(vec![of_epoch]),
    ]);
    let ask = |connection: &mut Connection| {
        connection.send(&sequenced(5)).unwrap();
        connection.send(&fetch("t", [(0, 99)])).unwrap();
        connection.send(&of_epoch).unwrap();
    };
    let verdicts = |connection: &mut Connection| {
        let produced = offsets(&connection.receive::<ProduceRequest>().unwrap()).remove(0);
        let read = fetched(connection.receive::<FetchRequest>().unwrap()).remove(0);
        let end = &connection.receive::<OffsetForLeaderEpochRequest>().unwrap().topics[0].partitions[0];
        (produced.err(), read.err(), outcome(end.error_code, end.end_offset))
    };
    let mut connection = cluster[old].connect();
    assert_eq!(offsets(&connection.call(&sequenced(0))), [Ok(3)]);
    wait_until("the leader gives its verdicts", || {
        ask(&mut connection);
        verdicts(&mut connection)
            == (Some(ErrorCode::OutOfOrderSequenceNumber), Some(ErrorCode::OffsetOutOfRange), Ok(-1))
    });

    depose(&mut cluster, old);
    ask(&mut connection);
    cluster[old].signal(Signal::CONT);
    let elsewhere = ErrorCode::NotLeaderOrFollower;
    let withheld = (Some(elsewhere), Some(elsewhere), Err(elsewhere));
    assert_eq!(verdicts(&mut connection), withheld);

    // These answer its beats before they have applied the record that fenced it.
    others(old).into_iter().for_each(|id| cluster[id].spawn());
    let is_deposed = |connection: &mut Connection| {
        connection
            .metadata()
            .topics
            .iter()
            .any(|it| it.name == Some(name("t")) && it.partitions[0].leader_epoch > 0)
    };
    wait_until("it learns that it was replaced", || {
        ask(&mut connection);
        let (given, knows) = (verdicts(&mut connection), is_deposed(&mut connection));
        assert!(knows || given == withheld, "{given:?}");
        knows
    });
}

#[test]
fn a_follower_describes_its_producers_since_kafkas_tools_ask_every_replica() {
    let cluster = Cluster::new();
    let follower = others(filled(&cluster))[0];
    let topic = TopicRequest::default().with_name(name("t")).with_partition_indexes(vec![0]);
    let reply =
        cluster[follower].connect().call(&DescribeProducersRequest::default().with_topics(vec![topic]));
    assert_eq!(reply.topics[0].partitions[0].error_code, 0);
}

#[test]
fn a_consumer_is_sent_to_the_replica_in_its_rack_and_reads_there() {
    let selector = "replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector";
    let mut cluster = Cluster::unstarted(3, 3, &[selector]);
    for id in 1..=3 {
        cluster[id].flags.insert("rack", format!("rack-{id}"));
    }
    cluster.start(1..=3);
    let leader = filled(&cluster);
    let nearby = others(leader)[0];
    let request = fetch("t", [(0, 0)]).with_rack_id(text(&format!("rack-{nearby}")));
    let sent_on = cluster[leader].connect().call(&request).responses.remove(0).partitions.remove(0);
    assert_eq!((sent_on.preferred_read_replica.0, sent_on.records.unwrap().len()), (nearby, 0));
    let all = cluster[leader].connect().fetch("t", 0, 0);
    wait_until("the follower serves all three", || {
        fetched(cluster[nearby].connect().call(&request)) == [all.clone()]
    });
}

#[test]
fn deleted_records_stay_deleted_under_the_next_leader() {
    let mut cluster = Cluster::new();
    let leader = filled(&cluster);
    assert_eq!(cluster[leader].connect().delete_records("t", 0, 2), Ok(2));
    cluster[leader].kill();
    let start = |id: i32| cluster[id].connect().list_offset("t", 0, -2).ok();
    assert_eq!(wait_for("a new leader", || others(leader).into_iter().find_map(start)), 2);
    assert_eq!(ok(&cluster[others(leader)[0]], "consume t"), "value\n");
}

#[test]
fn the_described_minimum_in_sync_does_not_count_replicas_that_are_being_added() {
    let mut cluster = Cluster::new();
    ok(&cluster[1], "topic create t -p 1 -r 1");
    let leader = cluster[1].connect().metadata().topics[0].partitions[0].leader_id.0;
    let [stays, dies] = others(leader);
    cluster[dies].stop(Signal::TERM);
    let mut connection = cluster[leader].connect();
    let all =
        ReassignablePartition::default().with_replicas(Some([leader, stays, dies].map(Into::into).into()));
    let topic = ReassignableTopic::default().with_name(name("t")).with_partitions(vec![all]);
    connection.call(&AlterPartitionReassignmentsRequest::default().with_topics(vec![topic]));
    assert_eq!(connection.metadata().topics[0].partitions[0].replica_nodes.len(), 3);

    let topic = DescribeConfigsResource::default().with_resource_type(2).with_resource_name(text("t"));
    let topic = topic.with_configuration_keys(Some(vec![text("min.insync.replicas")]));
    let described = connection.call(&DescribeConfigsRequest::default().with_resources(vec![topic]));
    assert_eq!(described.results[0].configs[0].value, Some(text("1")));
}

#[test]
fn a_batch_that_is_stored_larger_than_any_request_reaches_the_followers() {
    let cluster = Cluster::with(&["socket.request.max.bytes=1000000"]);
    cluster[1].connect().create_topic(
        "t",
        1,
        &["compression.type=uncompressed", "max.message.bytes=9000000"],
    );
    let leader = cluster[1].connect().metadata().topics[0].partitions[0].leader_id.0;
    let mut builder = BatchBuilder::new();
    builder.push(Timestamp::now(), None, Some(&vec![0; 6_000_000]), &[]);
    let compressed = builder.finish(Codec::Zstd, None, &mut Scratch::new()).unwrap();
    assert_eq!(cluster[leader].connect().produce("t", 0, compressed), Ok(0));
}
