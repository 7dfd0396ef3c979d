//! `penstock bench`: sets up a topic, runs a load on it, and prints what was measured.

use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::RangedI64ValueParser;
use clap::value_parser;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use serde::Serialize;

use super::options::{ClientOptions, duration};
use super::output::{Stop, counted, named_values, print, print_json};
use crate::bench::{Bench, Kind, Latency, Limits, Report, Shape, Workload, scratch_name};
use crate::client::{Acks, Client, Error, NewTopic, Topic};
use crate::types::Failure;
use crate::wire::Codec;

const DEFAULT_DURATION: Duration = Duration::from_secs(10);
/// With no limit given, a fast broker must not fill the disk.
const DEFAULT_MAX_BYTES: u64 = 8 << 30;
/// What `bench replay` first writes to a topic that it has made.
const FILL_BYTES: u64 = 512 << 20;

#[derive(clap::Args)]
pub struct Args {
    workload: Workload,
    /// A topic to use and keep, created if it is missing [default: a new one, deleted afterwards]
    #[arg(short, long)]
    topic: Option<String>,
    /// Copies of each partition, for a topic that is created
    #[arg(long, value_parser = value_parser!(i16).range(1..))]
    replicas: Option<i16>,
    #[command(flatten)]
    shape: ShapeFlags,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    client: ClientOptions,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Shape (each flag overrides the workload's value)")]
struct ShapeFlags {
    /// Partitions of the topic
    #[arg(short, long, value_parser = positive())]
    partitions: Option<u32>,
    /// Producers, committers or members, each with one connection
    #[arg(short, long, value_parser = positive())]
    connections: Option<u32>,
    /// Partitions in each request, each with a batch or an offset
    #[arg(long, value_parser = positive())]
    batches: Option<u32>,
    /// Records in each batch
    #[arg(long, value_name = "RECORDS", value_parser = positive())]
    batch_records: Option<u32>,
    /// Bytes in each record's value
    #[arg(long, value_name = "BYTES")]
    record_bytes: Option<u32>,
    /// Give each record one of this many keys, at random
    #[arg(long)]
    keys: Option<u32>,
    /// With `all`, producers are idempotent
    #[arg(long)]
    acks: Option<Acks>,
    /// none, gzip, snappy, lz4 or zstd
    #[arg(short = 'z', long, value_name = "CODEC")]
    compression: Option<Codec>,
    /// Consumers, each of which reads every partition
    #[arg(long)]
    consumers: Option<u32>,
    /// The consumers divide the partitions among them, as the members of one group do
    #[arg(long)]
    shared: bool,
    /// Records or commits a second; latency then counts from when a request was due
    #[arg(long, value_parser = positive())]
    rate: Option<u32>,
    /// Threads for the connections that write or commit, and as many for the consumers [default: 1]
    #[arg(long, value_parser = positive())]
    threads: Option<u32>,
}

#[derive(clap::Args)]
#[command(
    next_help_heading = "Limits (the first one ends the run; with none: 10s or 8GiB, or one pass for replay)"
)]
struct LimitFlags {
    /// A time, such as 30s
    #[arg(short, long, value_parser = duration)]
    duration: Option<Duration>,
    /// Records, rounded up to whole requests; or commits, transactions or rebalances
    #[arg(short = 'n', long, value_parser = value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Bytes on the wire, such as 2GiB
    #[arg(long, value_name = "SIZE")]
    max_bytes: Option<ByteSize>,
}

fn positive() -> RangedI64ValueParser<u32> {
    value_parser!(u32).range(1..=i64::from(i32::MAX))
}

#[derive(Serialize)]
struct Outcome {
    shape: Shape,
    #[serde(flatten)]
    report: Report,
}

impl Args {
    pub async fn run(self) -> Result<(), Stop> {
        let shape = self.shape.over(self.workload.shape());
        shape.check()?;
        let client = self.client.connect().await?;
        let (topic, is_new) = self.find_or_create_topic(&client, &shape).await?;
        let progress = ProgressBar::no_length();
        progress.set_style(
            ProgressStyle::with_template("{wide_bar} {elapsed} {msg}").expect("the template is valid"),
        );
        let outcome = tokio::select! {
            outcome = self.measure(&client, &topic, is_new, shape, &progress) => outcome,
            Ok(()) = tokio::signal::ctrl_c() => Err(Failure::new("interrupted")),
        };
        progress.finish_and_clear();
        let deleted = if self.topic.is_none() { client.delete_topic(&topic.name).await } else { Ok(()) };
        let outcome = outcome?;
        if self.client.json { print_json(&outcome) } else { print(outcome.table(self.workload.kind())) }?;
        Ok(deleted?)
    }

    /// The topic, and whether it is new.
    async fn find_or_create_topic(&self, client: &Client, shape: &Shape) -> Result<(Topic, bool), Failure> {
        let name = self.topic.clone().unwrap_or_else(scratch_name);
        let topic = match client.topic(&name).await {
            Err(Error::NoSuchTopic(_)) => {
                let (partitions, settings) = (Some(shape.partitions as i32), self.workload.topic_settings());
                let new = NewTopic {
                    name,
                    partitions,
                    replicas: self.replicas.or(self.workload.replicas()),
                    settings,
                };
                return Ok((client.create_topic(&new).await?, true));
            }
            found => found?,
        };
        let (found, wanted) = (topic.partitions.len(), shape.partitions);
        if found != wanted as usize {
            return Err(Failure::new(format!(
                "topic {name:?} has {}, not {wanted}",
                counted(found as u64, "partition")
            ))
            .help(format!("pass --partitions {found}, or another topic")));
        }
        Ok((topic, false))
    }

    async fn measure(
        &self,
        client: &Client,
        topic: &Topic,
        is_new: bool,
        shape: Shape,
        progress: &ProgressBar,
    ) -> Result<Outcome, Failure> {
        let mut bench =
            Bench { client, topic, shape, limits: self.limits.of(self.workload.kind()), progress };
        let report = match self.workload.kind() {
            Kind::Produce => bench.produce().await?,
            Kind::Latency => bench.latency().await?,
            Kind::Transactions => bench.transactions().await?,
            Kind::Commits => bench.commits().await?,
            Kind::Rebalance(protocol) => bench.rebalance(protocol).await?,
            Kind::Probe => bench.probe().await?,
            Kind::Consume => {
                if is_new {
                    let limits = Limits { bytes: Some(FILL_BYTES), ..Limits::default() };
                    Bench { shape: Shape { consumers: 0, rate: None, ..shape }, limits, ..bench }
                        .produce()
                        .await?;
                }
                bench.shape.consumers = shape.consumers.max(1);
                bench.consume().await?
            }
        };
        Ok(Outcome { shape: bench.shape, report })
    }
}

impl ShapeFlags {
    fn over(&self, shape: Shape) -> Shape {
        Shape {
            partitions: self.partitions.unwrap_or(shape.partitions),
            connections: self.connections.unwrap_or(shape.connections),
            batches: self.batches.unwrap_or(shape.batches),
            batch_records: self.batch_records.unwrap_or(shape.batch_records),
            record_bytes: self.record_bytes.unwrap_or(shape.record_bytes),
            keys: self.keys.unwrap_or(shape.keys),
            acks: self.acks.unwrap_or(shape.acks),
            compression: self.compression.unwrap_or(shape.compression),
            consumers: self.consumers.unwrap_or(shape.consumers),
            shared: self.shared,
            rate: self.rate.or(shape.rate),
            threads: self.threads.unwrap_or(shape.threads),
        }
    }
}

impl LimitFlags {
    fn of(&self, kind: Kind) -> Limits {
        match *self {
            Self { duration: None, count: None, max_bytes: None } if kind != Kind::Consume => {
                Limits { duration: Some(DEFAULT_DURATION), records: None, bytes: Some(DEFAULT_MAX_BYTES) }
            }
            Self { duration, count, max_bytes } => {
                Limits { duration, records: count, bytes: max_bytes.map(|size| size.0) }
            }
        }
    }
}

impl Outcome {
    fn table(&self, kind: Kind) -> String {
        let Report { seconds, records, records_per_second, bytes_per_second, consumed, latency_ms, .. } =
            self.report;
        let (noun, verb, timed) = match kind {
            Kind::Produce => ("records", "written", "acknowledgement"),
            Kind::Consume => ("records", "read", ""),
            Kind::Latency => ("records", "written", "end to end"),
            Kind::Transactions => ("transactions", "committed", "write to commit"),
            Kind::Commits => ("commits", "acknowledged", "acknowledgement"),
            Kind::Rebalance(_) => ("rebalances", "completed", "until all own"),
            Kind::Probe => ("partitions", "written", "since the start"),
        };
        let mut rows = vec![(noun, format!("{} {verb} in {seconds:.2} s", HumanCount(records)))];
        if !matches!(kind, Kind::Rebalance(_) | Kind::Probe) {
            let (rate, megabytes) = (HumanCount(records_per_second as u64), bytes_per_second / 1e6);
            rows.push(("rate", format!("{rate} {noun}/s, {megabytes:.1} MB/s")));
        }
        if kind != Kind::Consume && consumed > 0 {
            rows.push(("consumed", format!("{} records", HumanCount(consumed))));
        }
        if let Some(Latency { p50, p90, p99, p999, max }) = latency_ms {
            let times = format!("p50 {p50:.3} ms, p90 {p90:.3}, p99 {p99:.3}, p99.9 {p999:.3}, max {max:.3}");
            rows.push((timed, times));
        }
        named_values(rows)
    }
}
