use std::time::Duration;

use bytes::Bytes;
use clap::ValueEnum;
use indicatif::ProgressBar;
use kafka_protocol::messages::ProduceRequest;
use kafka_protocol::protocol::{Decodable, Message, decode_request_header_from_buffer};

use super::template::Template;
use super::*;
use crate::client::Identity;
use crate::client::fake_broker::FakeCluster;
use crate::types::{ErrorCode, Failure, ProducerId};
use crate::wire::Batch;

const PATIENT: Duration = Duration::from_secs(60);

fn small() -> Shape {
    Shape { partitions: 7, connections: 4, batches: 2, batch_records: 3, ..Workload::Keyed.shape() }
}

async fn run(
    cluster: &FakeCluster,
    shape: Shape,
    timeout: Duration,
    kind: impl AsyncFnOnce(Bench<'_>) -> Result<Report, Failure>,
) -> Result<Report, Failure> {
    let (client, topic) = cluster.connect(timeout).await;
    let limits = Limits { records: Some(600), ..Limits::default() };
    kind(Bench { client: &client, topic: &topic, shape, limits, progress: &ProgressBar::hidden() }).await
}

#[test]
fn values_are_json_of_exactly_the_asked_size() {
    let mut rng = fastrand::Rng::with_seed(1);
    for size in 0..1200 {
        let line = values::log_line(&mut rng, size);
        assert_eq!(line.len(), size);
        assert!(size < 80 || serde_json::from_slice::<serde_json::Value>(&line).is_ok(), "{size}");
    }
}

#[test]
fn named_shapes_are_within_the_limits_and_huge_ones_are_refused() {
    assert!(Workload::value_variants().iter().all(|workload| workload.shape().check().is_ok()));
    let huge = Shape { batch_records: u32::MAX, record_bytes: u32::MAX, ..small() };
    assert!(huge.check().unwrap_err().cause.contains("bytes in a request"));
}

#[test]
fn a_rebalance_is_over_only_when_every_partition_has_one_owner_and_shares_are_even() {
    let is_even = |shares: &[&[i32]]| {
        rebalance::is_even(
            &Vec::from_iter(shares.iter().map(|share| Some(share.iter().copied().collect()))),
            3,
        )
    };
    assert!(is_even(&[&[0, 2], &[1]]) && is_even(&[&[0], &[], &[1], &[2]]));
    assert!(!is_even(&[&[0, 1, 2], &[]]) && !is_even(&[&[0, 1], &[1]]) && !is_even(&[&[0], &[1]]));
    assert!(!rebalance::is_even(&[Some([0].into()), None], 1));
}

#[tokio::test]
async fn patches_land_in_the_right_fields_in_every_version() {
    let (client, topic) = FakeCluster::start(1).await.connect(PATIENT).await;
    for version in ProduceRequest::VERSIONS.min..=ProduceRequest::VERSIONS.max {
        // The batches' sizes cross those where their length takes another byte.
        for record_bytes in (50..64).chain(16_305..16_316) {
            let shape = Shape { batch_records: 1, record_bytes, ..small() };
            let mut template = Template::new(&client, &topic, &shape, version, 0, None).unwrap();
            for slot in 0..2 {
                template.set_partition(slot, 0x0102_0304 + slot as i32);
                template.renew(slot, Some(Identity { id: ProducerId(9), epoch: 0 }), 70 + slot as i32);
            }
            let mut body = Bytes::from(template.frame).slice(4..);
            decode_request_header_from_buffer(&mut body).unwrap();
            let request = ProduceRequest::decode(&mut body, version).unwrap();
            let found = request.topic_data[0].partition_data.iter().map(|data| {
                let batch = Batch::parse(data.records.as_ref().unwrap()).unwrap();
                (data.index, batch.header().base_sequence(), batch.crc_matches())
            });
            assert!(found.eq([(0x0102_0304, 70, true), (0x0102_0305, 71, true)]), "{version} {record_bytes}");
        }
    }
}

#[tokio::test]
async fn a_run_reports_what_the_broker_stored_and_delivered() {
    let cluster = FakeCluster::start(7).await;
    let shape = Shape { consumers: 2, ..small() };
    let report = run(&cluster, shape, PATIENT, async |bench| bench.produce().await).await.unwrap();
    assert_eq!((report.records, report.consumed), (600, 1200));
    let ends: Vec<i64> = cluster.state().logs.iter().map(|log| log.end().0).collect();
    assert!(ends.iter().sum::<i64>() == 600 && !ends.contains(&0), "{ends:?}");
    assert_eq!(cluster.state().duplicates, 0);

    let once = async |bench: Bench<'_>| Bench { limits: Limits::default(), ..bench }.consume().await;
    assert_eq!(run(&cluster, shape, PATIENT, once).await.unwrap().records, 1200);

    for consumers in [3, 9] {
        let group = Shape { consumers, shared: true, ..shape };
        assert_eq!(run(&cluster, group, PATIENT, once).await.unwrap().records, 600);
    }

    let paced = Shape { rate: Some(6000), ..shape };
    let report = run(&cluster, paced, PATIENT, async |mut bench| bench.latency().await).await.unwrap();
    assert!(report.consumed == 600 && report.latency_ms.is_some());
    assert!(report.seconds >= 0.099, "the last of 100 requests is not due before 99 ms");
}

#[tokio::test]
async fn a_broker_that_refuses_or_drops_records_gets_no_result() {
    let cluster = FakeCluster::start(7).await;
    cluster.state().forgetful = true;
    let failure = run(&cluster, small(), PATIENT, async |bench| bench.produce().await).await.unwrap_err();
    assert!(failure.cause.contains("it gave offset 0"), "{failure}");

    let one_each = Shape { batches: 4, batch_records: 150, connections: 2, ..small() };
    let outcome = run(&cluster, one_each, Duration::from_secs(1), async |bench| bench.produce().await).await;
    assert!(outcome.unwrap_err().cause.ends_with("the topic grew by 0"));

    cluster.state().logs[3].refusal = Some(ErrorCode::TopicAuthorizationFailed);
    let failure = run(&cluster, small(), PATIENT, async |bench| bench.produce().await).await.unwrap_err();
    assert!(failure.cause.ends_with("TopicAuthorizationFailed"), "{failure}");
}
