//! The series about the node itself: its process, requests, shards and disks.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::Ordering;

use kafka_protocol::messages::ApiKey;

use super::Scrape;
use crate::metrics::{Counters, Histogram, Page, Volume};
use crate::shard::{ShardState, StoreState};
use crate::types::ErrorCode;

pub fn write(scrape: &Scrape, page: &mut Page) -> fmt::Result {
    let mut counters = Counters::default();
    scrape.shards.iter().for_each(|shard| counters += &shard.counters);
    process(scrape, page)?;
    requests(&counters, page)?;
    topics(scrape, &counters, page)?;
    shards(scrape, page)?;
    disks(scrape, page)
}

fn process(scrape: &Scrape, page: &mut Page) -> fmt::Result {
    let Scrape { process, site, image, .. } = scrape;
    let identity = [
        ("node", scrape.node().to_string()),
        ("cluster_id", image.cluster_id().to_string()),
        ("version", env!("CARGO_PKG_VERSION").into()),
    ];
    page.gauges("penstock_node_info", "The node's id, cluster and version.", [(identity, 1)])?;
    let started = site.watch.started.0 / 1000;
    page.gauge("process_start_time_seconds", "When the node began to serve.", Some(started))?;
    page.counter("process_cpu_seconds", "CPU time of all threads.", process.cpu.as_secs_f64())?;
    page.gauge("process_resident_memory_bytes", "Resident memory.", process.resident_bytes)?;
    page.gauge("process_open_fds", "Open file descriptors.", process.open_files)?;
    page.gauge("process_max_fds", "The limit on open file descriptors.", process.max_files)
}

fn requests(counters: &Counters, page: &mut Page) -> fmt::Result {
    let by_kind = || counters.requests().map(|(key, it)| ([("request", format!("{key:?}"))], it));
    page.counters(
        "penstock_requests",
        "Requests of clients.",
        by_kind().map(|(kind, it)| (kind, it.started)),
    )?;
    page.histograms(
        "penstock_request_duration_seconds",
        "From reading a request to sending its reply.",
        by_kind().map(|(kind, it)| (kind, it.answered)),
    )?;
    let errors = counters.errors.iter().filter_map(|(&(key, code), &count)| {
        let (key, error) = (ApiKey::try_from(key).ok()?, ErrorCode::try_from_code(code)?);
        Some(([("request", format!("{key:?}")), ("error", format!("{error:?}"))], count))
    });
    page.counters("penstock_request_errors", "Error codes in replies, one for each item that failed.", errors)
}

/// A topic's counters are there from when it has a replica here, so that a rate sees its first records.
fn topics(scrape: &Scrape, counters: &Counters, page: &mut Page) -> fmt::Result {
    let mut sizes = BTreeMap::from_iter(counters.topics.keys().map(|&topic| (topic, 0)));
    scrape.replicas.iter().for_each(|(id, extent)| *sizes.entry(id.topic).or_default() += extent.bytes);
    let topics = || {
        let here = scrape.image.topics().filter_map(|topic| Some((topic, *sizes.get(&topic.id)?)));
        here.map(|(topic, size)| ([("topic", &*topic.name)], topic.id, size))
    };
    let volumes = |part: fn(&Volume) -> u64| {
        topics().map(move |(topic, id, _)| (topic, counters.topics.get(&id).map_or(0, part)))
    };
    page.counters(
        "penstock_topic_received_bytes",
        "Bytes of batches from producers.",
        volumes(|it| it.bytes_in),
    )?;
    page.counters("penstock_topic_received_records", "Records from producers.", volumes(|it| it.records_in))?;
    page.counters("penstock_topic_sent_bytes", "Bytes of batches to consumers.", volumes(|it| it.bytes_out))?;
    let sizes = topics().map(|(topic, _, size)| (topic, size));
    page.gauges("penstock_topic_size_bytes", "The size of the topic's replicas on this node.", sizes)
}

fn shards(scrape: &Scrape, page: &mut Page) -> fmt::Result {
    let shards = || scrape.shards.iter().enumerate().map(|(index, state)| ([("shard", index)], state));
    let cpu = shards().map(|(shard, state)| (shard, state.cpu.as_secs_f64()));
    page.counters("penstock_shard_cpu_seconds", "CPU time of the shard's thread.", cpu)?;
    let connections = shards().zip(&scrape.site.commons.connections);
    let connections = connections.map(|((shard, _), count)| (shard, count.load(Ordering::Relaxed)));
    page.gauges("penstock_shard_connections", "Open connections of clients.", connections)?;
    let limit = scrape.shards.first().map(|state| state.connection_limit as u64);
    page.gauge("penstock_connections_limit", "How many connections of clients the node takes.", limit)?;
    let memory = shards().flat_map(|(shard, ShardState { request_bytes, reply_bytes, stores, .. })| {
        let tails = stores.iter().map(|store| store.tail_bytes).sum();
        let uses = [("requests", *request_bytes as u64), ("replies", *reply_bytes as u64), ("tails", tails)];
        uses.map(|(purpose, bytes)| ((shard, [("use", purpose)]), bytes))
    });
    page.gauges("penstock_shard_memory_bytes", "Memory that counts against the shard's budget.", memory)
}

fn disks(scrape: &Scrape, page: &mut Page) -> fmt::Result {
    let all = || scrape.disks.iter().map(|disk| ([("directory", &*disk.path)], disk));
    let online = || all().filter(|(_, disk)| disk.online);
    let states = all().map(|(directory, disk)| (directory, u32::from(disk.online)));
    page.gauges("penstock_disk_online", "Whether the data directory works.", states)?;
    let sizes = online().map(|(directory, disk)| (directory, disk.total_bytes));
    page.gauges("penstock_disk_size_bytes", "The size of the directory's file system.", sizes)?;
    let free = online().map(|(directory, disk)| (directory, disk.free_bytes));
    page.gauges("penstock_disk_free_bytes", "Free space on the directory's file system.", free)?;

    let mut stores = BTreeMap::<String, (u64, Histogram)>::new();
    for StoreState { directory, syncs, reserve_bytes, .. } in
        scrape.shards.iter().flat_map(|shard| &shard.stores)
    {
        let Some(directory) = scrape.site.commons.directories.iter().find(|it| it.id == *directory) else {
            continue;
        };
        let sum = stores.entry(directory.listed.display().to_string()).or_default();
        sum.0 = *reserve_bytes;
        sum.1 += syncs;
    }
    let full = online().filter_map(|(directory, disk)| {
        stores.get(&disk.path).map(|&(reserve, _)| (directory, u32::from(disk.free_bytes < reserve)))
    });
    page.gauges("penstock_disk_full", "Whether produces are refused for lack of space.", full)?;
    let syncs = stores.iter().map(|(path, &(_, syncs))| ([("directory", path)], syncs));
    page.histograms("penstock_sync_duration_seconds", "Syncs that acknowledgements wait for.", syncs)
}
