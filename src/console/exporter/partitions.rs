//! Replication and offsets. A partition is its leader's to report, or the controller's while it has none.

use std::fmt;

use super::Scrape;
use crate::metadata::{Partition, Topic};
use crate::metrics::Page;
use crate::types::{Offset, PartitionId};

struct Row<'a> {
    topic: &'a Topic,
    id: PartitionId,
    state: &'a Partition,
    min_in_sync: usize,
}

/// A series of kafka_exporter's: its name, its help, and its value from a partition's state and offsets.
type Series = (&'static str, &'static str, fn(&Partition, Option<(Offset, Offset)>) -> Option<i64>);

#[rustfmt::skip]
const BY_PARTITION: [Series; 7] = [
    ("kafka_topic_partition_current_offset", "The high watermark.", |_, offsets| Some(offsets?.1.0)),
    ("kafka_topic_partition_oldest_offset", "The log's start.", |_, offsets| Some(offsets?.0.0)),
    ("kafka_topic_partition_leader", "The leader's id, or -1.", |it, _| Some(it.leader.0.into())),
    ("kafka_topic_partition_leader_is_preferred", "Whether the first replica leads.",
        |it, _| Some((it.leader == it.preferred()).into())),
    ("kafka_topic_partition_replicas", "The partition's replicas.", |it, _| Some(it.replicas.len() as i64)),
    ("kafka_topic_partition_in_sync_replica", "The replicas that are in sync.", |it, _| Some(it.isr.len() as i64)),
    ("kafka_topic_partition_under_replicated_partition", "Whether any replica is out of sync.",
        |it, _| Some((it.isr.len() < it.replicas.len()).into())),
];

pub fn write(scrape: &Scrape, page: &mut Page) -> fmt::Result {
    let replicas = scrape.image.replicas_on(scrape.node());
    page.gauge("penstock_replicas", "Partitions with a replica on this node.", Some(replicas))?;
    let led = |holds: fn(&Row) -> bool| {
        Some(rows(scrape).filter(|row| row.state.has_leader() && holds(row)).count())
    };
    page.gauge("penstock_leader_partitions", "Partitions that this node leads.", led(|_| true))?;
    page.gauge(
        "penstock_under_replicated_partitions",
        "Of those, the ones with fewer replicas in sync than their replication factor.",
        led(|row| row.state.isr.len() < row.state.replication_factor()),
    )?;
    page.gauge(
        "penstock_under_min_isr_partitions",
        "Of those, the ones with fewer replicas in sync than min.insync.replicas.",
        led(|row| row.state.isr.len() < row.min_in_sync),
    )?;

    for (name, help, value) in BY_PARTITION.into_iter().filter(|_| scrape.by_partition) {
        let series = rows(scrape).filter_map(|Row { topic, id, state, .. }| {
            let offsets = scrape.replicas.get(&id).and_then(|extent| extent.offsets);
            Some((([("topic", &*topic.name)], [("partition", id.index)]), value(state, offsets)?))
        });
        page.gauges(name, help, series)?;
    }
    Ok(())
}

/// A node that is cut off has none, since it may have been replaced.
fn rows(scrape: &Scrape) -> impl Iterator<Item = Row<'_>> {
    let is_ours = |state: &Partition| {
        if state.has_leader() { state.leader == scrape.node() } else { scrape.is_controller }
    };
    scrape.image.topics().filter(|_| scrape.in_touch).flat_map(move |topic| {
        let policy = scrape.image.policy(topic);
        let ours = topic.partitions_by_id().filter(move |(_, state)| is_ours(state));
        ours.map(move |(id, state)| Row {
            topic,
            id,
            state,
            min_in_sync: policy.min_in_sync(state.replication_factor()),
        })
    })
}
