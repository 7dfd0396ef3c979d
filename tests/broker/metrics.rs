//! What `/metrics` says, on one node and on three.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;

use kafka_protocol::messages::{DeleteGroupsRequest, GroupId};
use regex::Regex;

use crate::harness::cluster::{Cluster, others};
use crate::harness::requests::{batch, text};
use crate::harness::scrape::{Scraped, get};
use crate::harness::{Broker, ErrorCode, MIB, wait_for, wait_until};

/// Says whether the broker, as the group's coordinator, took offsets for the first partitions of `t`.
fn commit(broker: &Broker, group: &str, offsets: &[i64]) -> bool {
    broker.connect().commit(group, "t", offsets)
}

#[test]
fn requests_errors_bytes_and_syncs_are_counted_exactly() {
    let broker = Broker::new();
    broker.connect().create_topic("t", 2, &[]);
    assert_eq!(Scraped::of(&broker).get(r#"penstock_topic_received_bytes_total{topic="t"}"#), Some(0.0));
    // Connections go to both shards, and so do the partitions.
    let (mut connections, size) = ([broker.connect(), broker.connect()], batch("x").len() as f64);
    for (connection, partition) in [(0, 0), (0, 1), (1, 0), (1, 1), (1, 1)] {
        connections[connection].produce("t", partition, batch("x")).unwrap();
    }
    let [connection, _] = &mut connections;
    assert_eq!(connection.produce("t", 2, batch("x")), Err(ErrorCode::UnknownTopicOrPartition));
    assert_eq!(connection.fetch("t", 0, 9), Err(ErrorCode::OffsetOutOfRange));
    assert!(connection.list_offset("none", 0, -1).is_err() && connection.fetch("t", 1, 0).is_ok());
    connection.delete_records("t", 1, 1).unwrap();

    let scraped = wait_for("the last reply is counted", || {
        Some(Scraped::of(&broker)).filter(|it| {
            it.get(r#"penstock_request_duration_seconds_count{request="DeleteRecords"}"#) == Some(1.0)
        })
    });
    for (series, value) in [
        (r#"penstock_requests_total{request="Produce"}"#, 6.0),
        (r#"penstock_requests_total{request="Fetch"}"#, 2.0),
        (r#"penstock_request_duration_seconds_count{request="Produce"}"#, 6.0),
        (r#"penstock_request_errors_total{request="Produce",error="UnknownTopicOrPartition"}"#, 1.0),
        (r#"penstock_request_errors_total{request="Fetch",error="OffsetOutOfRange"}"#, 1.0),
        (r#"penstock_request_errors_total{request="ListOffsets",error="UnknownTopicOrPartition"}"#, 1.0),
        (r#"penstock_topic_received_records_total{topic="t"}"#, 5.0),
        (r#"penstock_topic_received_bytes_total{topic="t"}"#, 5.0 * size),
        (r#"penstock_topic_sent_bytes_total{topic="t"}"#, 3.0 * size),
        (r#"penstock_topic_size_bytes{topic="t"}"#, 5.0 * size),
        (r#"kafka_topic_partition_current_offset{topic="t",partition="1"}"#, 3.0),
        (r#"kafka_topic_partition_oldest_offset{topic="t",partition="1"}"#, 1.0),
        (r#"kafka_topic_partitions{topic="t"}"#, 2.0),
        ("penstock_leader_partitions", 2.0),
        ("kafka_brokers", 1.0),
    ] {
        assert_eq!(scraped.get(series), Some(value), "{series}");
    }
    assert_eq!(scraped.all("penstock_request_errors_total").len(), 3);
    assert!(scraped.all("penstock_sync_duration_seconds_count")[0] >= 5.0);
    assert_eq!([scraped.all("penstock_disk_online"), scraped.all("penstock_disk_full")], [[1.0], [0.0]]);
    for start in [
        "process_",
        "penstock_shard_cpu_seconds_total",
        "penstock_disk_free_bytes",
        "penstock_sync_duration_seconds_sum",
        "penstock_request_duration_seconds_sum",
    ] {
        let values = scraped.all(start);
        assert!(!values.is_empty() && values.iter().all(|&value| value > 0.0), "{start}: {values:?}");
    }
}

#[test]
fn names_stay_text_and_go_with_what_they_name() {
    let (broker, group) = (Broker::new(), "a\"} 1\nfake{b=\"\\ é");
    broker.connect().create_topic("t", 1, &[]);
    broker.connect().produce("t", 0, batch("x")).unwrap();
    wait_until("the offsets are taken", || commit(&broker, group, &[0]) && commit(&broker, "other", &[1]));
    let scraped = Scraped::of(&broker);
    let series = r#"kafka_consumergroup_lag{consumergroup="a\"} 1\nfake{b=\"\\ é",topic="t",partition="0"}"#;
    assert_eq!((scraped.get(series), scraped.all("fake")), (Some(1.0), vec![]));

    broker.connect().call(&DeleteGroupsRequest::default().with_groups_names(vec![GroupId(text(group))]));
    let scraped = Scraped::of(&broker);
    assert!(!scraped.mentions("fake") && scraped.mentions("\"other\""));
    broker.connect().delete_topic("t");
    assert!(!Scraped::of(&broker).mentions("\"t\""));
}

#[test]
fn a_cluster_reports_each_partition_and_group_once_also_after_a_failure() {
    let mut cluster = Cluster::with(&["offsets.topic.num.partitions=1"]);
    cluster[1].connect().create_topic("t", 3, &[]);
    for partition in [0, 0, 0, 1, 1, 2] {
        let produce = |id| cluster[id].connect().produce("t", partition, batch("x")).is_ok();
        wait_until("the leader takes the record", || (1..=3).any(produce));
    }
    let coordinator =
        wait_for("the offsets are taken", || (1..=3).find(|&id| commit(&cluster[id], "g", &[1, 1, 1])));
    let await_sums = |cluster: &Cluster, ids: &[i32], under_replicated: f64| {
        let expected = [
            (r#"kafka_consumergroup_lag{consumergroup="g",topic="t","#, 3, 3.0),
            (r#"kafka_consumergroup_lag_sum{consumergroup="g",topic="t"}"#, 1, 3.0),
            (r#"kafka_consumergroup_current_offset_sum{consumergroup="g",topic="t"}"#, 1, 3.0),
            (r#"kafka_topic_partition_current_offset{topic="t","#, 3, 6.0),
            (r#"kafka_topic_partition_in_sync_replica{topic="t","#, 3, 3.0 * ids.len() as f64),
            ("kafka_brokers", 1, ids.len() as f64),
            ("penstock_broker_up", 3, ids.len() as f64),
            ("penstock_controller", ids.len(), 1.0),
            ("penstock_under_replicated_partitions", ids.len(), under_replicated),
            ("penstock_under_min_isr_partitions", ids.len(), 0.0),
        ];
        wait_until("the nodes' series add up", || {
            let scrapes = Vec::from_iter(ids.iter().map(|&id| Scraped::of(&cluster[id])));
            expected.iter().all(|&(start, count, sum)| {
                let values = Vec::from_iter(scrapes.iter().flat_map(|scraped| scraped.all(start)));
                (values.len(), values.iter().sum()) == (count, sum)
            })
        });
    };
    await_sums(&cluster, &[1, 2, 3], 0.0);
    cluster[coordinator].kill();
    let [second, last] = others(coordinator);
    await_sums(&cluster, &[second, last], 4.0);

    cluster[second].kill();
    wait_until("a node that is cut off speaks only of itself", || {
        let scraped = Scraped::of(&cluster[last]);
        scraped.get("penstock_in_touch") == Some(0.0) && scraped.all("kafka_").is_empty()
    });
}

#[test]
fn a_long_page_is_whole_and_a_reader_that_stalls_holds_up_nobody() {
    const PARTITIONS: usize = 50_000;
    let (broker, topic) = (Broker::new(), "t".repeat(200));
    broker.connect().create_topic(&topic, PARTITIONS as i32, &[]);
    let before = broker.peak_memory();
    let mut stalled = TcpStream::connect(broker.http()).unwrap();
    stalled.write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    stalled.read_exact(&mut [0]).unwrap();

    broker.connect().produce(&topic, 0, batch("x")).unwrap();
    let (_, page) = get(broker.http(), "/metrics").unwrap();
    assert_eq!(
        page.lines().filter(|line| line.starts_with("kafka_topic_partition_")).count(),
        7 * PARTITIONS
    );
    assert!(page.len() > 80 * MIB);
    broker.assert_peak_memory_below(before + page.len() * 3 / 4);
    let (_, brief) = get(broker.http(), "/metrics?partitions=false").unwrap();
    assert!(brief.len() < MIB && brief.contains(&format!("penstock_leader_partitions {PARTITIONS}\n")));
}

#[test]
fn the_docs_list_every_metric_and_the_alerts_use_no_other() {
    let names = |pattern: &str, text: &str| -> BTreeSet<String> {
        Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
    };
    let served = names(r"(?m)^# TYPE (\w+)", &get(Broker::new().http(), "/metrics").unwrap().1);
    assert_eq!(
        served,
        names(r"(?m)^\| `((?:penstock|kafka|process)_\w+)`", include_str!("../../docs/metrics.md"))
    );
    let rules = include_str!("../../monitoring/alerts.yml");
    let used = names(r"\b((?:penstock|kafka|process)_\w+?)(?:_bucket)?\b", rules);
    assert!(!used.is_empty() && used.is_subset(&served), "{:?}", used.difference(&served));
    let explained = names(r"(?m)^\| `(Penstock\w+)`", include_str!("../../docs/operations.md"));
    assert_eq!(names(r"alert: (\w+)", rules), explained);
    assert_eq!(names(r"alertname: (\w+)", include_str!("../../monitoring/alerts.test.yml")), explained);
}
