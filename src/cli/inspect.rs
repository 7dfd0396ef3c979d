//! `penstock inspect`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use bytesize::ByteSize;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::output::{Stop, cell, counted, named_values, print, print_json, print_table};
use crate::metadata::Image;
use crate::quorum::{self, StoredMetadata};
use crate::storage::{self, InspectedLog, InspectedSegment, ReadOnlyDisk, StoppedDirectory};
use crate::types::{Failure, FailureKind, NodeId, Offset, PartitionId, TopicId, format_time};

#[derive(clap::Args)]
#[command(after_help = "It changes nothing, and exits with 6 if it finds damage.")]
pub struct Args {
    /// The node's data directories
    #[arg(value_name = "DIR", default_value = "./penstock-data", value_delimiter = ',')]
    directories: Vec<PathBuf>,
    /// Verify and list only the partitions of these topics
    #[arg(short, long = "topic", value_name = "TOPIC,...", value_delimiter = ',')]
    topics: Vec<String>,
    /// List each segment in place of each partition
    #[arg(short, long)]
    segments: bool,
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    path: String,
    cluster_id: Option<String>,
    node_id: Option<NodeId>,
    directory_id: Option<String>,
    clean_stop: bool,
    metadata: Option<Metadata>,
    checkpoints: usize,
    journal_files: usize,
    journal_entries: usize,
    partitions: Vec<Partition>,
    damage: Vec<String>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Metadata {
    topics: usize,
    brokers: Vec<NodeId>,
    voters: Vec<NodeId>,
    snapshot_entry: Option<u64>,
    last_entry: Option<u64>,
}

#[derive(Serialize)]
struct Partition {
    /// None if the metadata is not at hand, or the topic has been deleted.
    topic: Option<String>,
    topic_id: String,
    partition: i32,
    start: Offset,
    end: Offset,
    bytes: u64,
    sound: bool,
    segments: Vec<InspectedSegment>,
}

type MetadataOutcome = Result<Option<StoredMetadata>, Failure>;

impl Args {
    pub async fn run(self) -> Result<(), Stop> {
        let directories = self.directories.iter().map(|path| StoppedDirectory::open(path));
        let directories = directories.collect::<Result<Vec<_>, _>>()?;
        let metadata = Vec::from_iter(directories.iter().map(|directory| match directory.identity {
            Ok(identity) => quorum::inspect(&directory.path, identity),
            Err(_) => Ok(None),
        }));
        let mut failures = metadata.iter().filter_map(|outcome| outcome.as_ref().err());
        if let Some(failure) = failures.find(|failure| failure.kind != FailureKind::Damaged) {
            return Err(failure.clone().into());
        }
        let image = metadata.iter().flatten().flatten().next().map(|stored| &stored.image);
        let chosen = self.chosen_topics(image)?;

        let mut reports = Vec::new();
        for (directory, metadata) in directories.iter().zip(&metadata) {
            let wanted = |id: PartitionId| chosen.is_empty() || chosen.contains(&id.topic);
            reports.push(Report::of(directory, metadata, image, wanted).await?);
        }
        let faults = reports.iter().map(|report| report.damage.len() as u64).sum();
        let printed = if self.json { print_json(&reports) } else { self.print(&reports, faults) };
        if faults == 0 {
            return printed;
        }
        let failure = Failure::new(format!("found damage in {}", counted(faults, "place")));
        Err(failure.help("\"Damage\" in docs/storage.md says what to do").kind(FailureKind::Damaged).into())
    }

    fn chosen_topics(&self, image: Option<&Image>) -> Result<BTreeSet<TopicId>, Failure> {
        let id = |name: &String| {
            let topic = image.and_then(|image| image.topic_named(name)).ok_or_else(|| {
                Failure::new(format!("the metadata in these directories has no topic {name:?}"))
                    .help("leave out --topic, or also name the node's first directory")
                    .kind(FailureKind::Missing)
            });
            Ok(topic?.id)
        };
        self.topics.iter().map(id).collect()
    }

    fn print(&self, reports: &[Report], faults: u64) -> Result<(), Stop> {
        for report in reports {
            print(report.facts() + "\n")?;
            if self.segments { report.print_segments() } else { report.print_partitions() }?;
            print("")?;
        }
        let damage = reports.iter().flat_map(|report| &report.damage).map(|text| ("damage", text));
        let notes = reports.iter().flat_map(|report| &report.notes).map(|text| ("note", text));
        notes.chain(damage).try_for_each(|(label, text)| print(format!("{label}: {text}")))?;
        if faults == 0 { print("No damage found.") } else { Ok(()) }
    }
}

impl Report {
    async fn of(
        directory: &StoppedDirectory,
        metadata: &MetadataOutcome,
        image: Option<&Image>,
        wanted: impl Fn(PartitionId) -> bool,
    ) -> Result<Self, Failure> {
        let path = &directory.path;
        let mut found = storage::inspect(&ReadOnlyDisk(path.clone()), wanted).await.map_err(|error| {
            Failure::new(format!("cannot inspect {path:?}: {error}")).help("run this as the broker's user")
        })?;
        let failures = [directory.identity.as_ref().err(), metadata.as_ref().err()].into_iter().flatten();
        let damage: Vec<_> = failures.map(|failure| failure.cause.clone()).chain(found.damage).collect();
        if image.is_none() && damage.is_empty() {
            found.notes.push(format!("{path:?} holds no metadata, which a node's first directory must"));
        }
        let mut partitions = Vec::from_iter(found.logs.into_iter().map(|log| Partition::of(log, image)));
        partitions.sort_by(|a, b| (a.name(), a.partition).cmp(&(b.name(), b.partition)));
        let identity = directory.identity.as_ref().ok();
        Ok(Self {
            path: path.to_string_lossy().into_owned(),
            cluster_id: identity.and_then(|it| it.cluster).map(|id| id.to_string()),
            node_id: identity.map(|it| it.node),
            directory_id: identity.map(|it| it.directory.to_string()),
            clean_stop: directory.stopped_cleanly,
            metadata: metadata.iter().flatten().next().map(|stored| Metadata {
                topics: stored.image.topics().len(),
                brokers: stored.image.brokers().map(|broker| broker.id).collect(),
                voters: stored.voters.clone(),
                snapshot_entry: stored.snapshot_entry,
                last_entry: stored.last_entry,
            }),
            checkpoints: found.checkpoints,
            journal_files: found.journal_files,
            journal_entries: found.journal_entries,
            partitions,
            damage,
            notes: found.notes,
        })
    }

    fn facts(&self) -> String {
        let metadata = self.metadata.as_ref().map(|it| {
            let topics = counted(it.topics as u64, "topic");
            let (brokers, voters, last) = (cell(&it.brokers), cell(&it.voters), cell(it.last_entry));
            format!("{topics}; brokers {brokers}; voters {voters}; last entry {last}")
        });
        let journal_files = counted(self.journal_files as u64, "file");
        let facts = [
            ("path", self.path.clone()),
            ("cluster", cell(&self.cluster_id)),
            ("node", cell(self.node_id)),
            ("directory", cell(&self.directory_id)),
            ("stop", if self.clean_stop { "clean" } else { "not clean" }.to_owned()),
            ("metadata", cell(metadata)),
            ("checkpoints", self.checkpoints.to_string()),
            ("journal", format!("{journal_files}; entries to replay: {}", self.journal_entries)),
        ];
        named_values(facts)
    }

    fn print_partitions(&self) -> Result<(), Stop> {
        let row = |it: &Partition| {
            let (start, end, segments) =
                (it.start.to_string(), it.end.to_string(), it.segments.len().to_string());
            let state = if it.sound { "ok" } else { "damaged" };
            [it.name().into(), it.partition.to_string(), start, end, segments, size(it.bytes), state.into()]
        };
        let header = ["TOPIC", "PARTITION", "START", "END", "SEGMENTS", "SIZE", "STATE"];
        print_table(header, self.partitions.iter().map(row))
    }

    fn print_segments(&self) -> Result<(), Stop> {
        let rows = self.partitions.iter().flat_map(|partition| {
            partition.segments.iter().map(|it| {
                let (name, index) = (partition.name().into(), partition.partition.to_string());
                let latest = format_time(it.latest_timestamp.0, &TimeZone::UTC);
                [
                    name,
                    index,
                    it.start.to_string(),
                    it.end.to_string(),
                    size(it.bytes.into()),
                    latest,
                    it.file.clone(),
                ]
            })
        });
        print_table(["TOPIC", "PARTITION", "START", "END", "SIZE", "LATEST", "FILE"], rows)
    }
}

impl Partition {
    fn of(InspectedLog { id, start, end, is_sound, segments }: InspectedLog, image: Option<&Image>) -> Self {
        Self {
            topic: image.and_then(|image| image.topic(id.topic)).map(|topic| topic.name.to_string()),
            topic_id: id.topic.to_string(),
            partition: id.index,
            start,
            end,
            bytes: segments.iter().map(|segment| u64::from(segment.bytes)).sum(),
            sound: is_sound,
            segments,
        }
    }

    fn name(&self) -> &str {
        self.topic.as_ref().unwrap_or(&self.topic_id)
    }
}

/// Without a space, so that columns can be counted.
fn size(bytes: u64) -> String {
    ByteSize(bytes).to_string().replace(' ', "")
}
