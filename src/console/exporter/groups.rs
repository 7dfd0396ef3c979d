//! The groups that this node coordinates, under kafka_exporter's names.

use std::fmt;

use super::Scrape;
use crate::metrics::Page;
use crate::types::{Offset, PartitionId};

pub fn write(Scrape { lags, by_partition, .. }: &Scrape, page: &mut Page) -> fmt::Result {
    let members = lags.groups.iter().map(|it| ([("consumergroup", it.group.as_str())], it.members));
    page.gauges("kafka_consumergroup_members", "The group's members.", members)?;

    let topics = || {
        lags.groups.iter().flat_map(|it| {
            it.offsets.chunk_by(|one, next| one.0.topic == next.0.topic).filter_map(|offsets| {
                let topic = lags.image.topic(offsets[0].0.topic)?;
                Some(([("consumergroup", it.group.as_str()), ("topic", &*topic.name)], offsets))
            })
        })
    };
    let sum =
        |offsets: &[(PartitionId, Offset)]| offsets.iter().map(|(_, it)| it.0).fold(0, i64::saturating_add);
    let sums = topics().map(|(labels, offsets)| (labels, sum(offsets)));
    page.gauges("kafka_consumergroup_current_offset_sum", "The sum of the committed offsets.", sums)?;
    let sums = topics().filter_map(|(labels, offsets)| Some((labels, lags.behind(offsets)?)));
    page.gauges("kafka_consumergroup_lag_sum", "Records past the committed offsets.", sums)?;
    if !by_partition {
        return Ok(());
    }

    let partitions = || {
        topics().flat_map(|(labels, offsets)| {
            offsets.iter().map(move |it| ((labels, [("partition", it.0.index)]), *it))
        })
    };
    let offsets = partitions().map(|(labels, (_, offset))| (labels, offset.0));
    page.gauges("kafka_consumergroup_current_offset", "The committed offset.", offsets)?;
    let behind = partitions().filter_map(|(labels, commit)| Some((labels, lags.behind(&[commit])?)));
    page.gauges("kafka_consumergroup_lag", "Records past the committed offset.", behind)
}
