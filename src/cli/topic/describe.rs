//! `penstock topic describe`.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::cli::output::{Stop, cell, print, print_json, print_table, table};
use crate::client::Client;
use crate::config::with_unit;
use crate::types::{NodeId, Offset};

#[derive(clap::Args)]
pub struct Args {
    /// The topic
    name: String,
    /// Include the settings that the topic inherits from the broker
    #[arg(short, long)]
    all: bool,
}

#[derive(Serialize)]
struct Description {
    name: String,
    id: String,
    settings: BTreeMap<String, Option<String>>,
    partitions: Vec<PartitionState>,
}

/// A partition without a leader has no offsets to show.
#[derive(Serialize)]
struct PartitionState {
    partition: i32,
    leader: Option<NodeId>,
    replicas: Vec<NodeId>,
    in_sync: Vec<NodeId>,
    start: Option<Offset>,
    end: Option<Offset>,
}

impl Args {
    pub async fn run(self, client: &Client, json: bool) -> Result<(), Stop> {
        let topic = client.topic(&self.name).await?;
        let settings = client.topic_settings(&self.name).await?.into_iter();
        let settings = settings.filter(|setting| self.all || setting.is_own);
        let extents = client.extents(&topic, &topic.led(topic.indexes())).await?;
        let partitions = topic.partitions.into_iter().map(|partition| PartitionState {
            partition: partition.index,
            leader: partition.leader,
            replicas: partition.replicas,
            in_sync: partition.in_sync,
            start: extents.get(&partition.index).map(|&(start, _)| start),
            end: extents.get(&partition.index).map(|&(_, end)| end),
        });
        let description = Description {
            name: topic.name,
            id: topic.id.to_string(),
            settings: settings.map(|setting| (setting.name, setting.value)).collect(),
            partitions: partitions.collect(),
        };
        if json { print_json(&description) } else { description.print() }
    }
}

impl Description {
    fn print(self) -> Result<(), Stop> {
        let identity = [["name".to_owned(), self.name], ["id".to_owned(), self.id]];
        let settings = self.settings.into_iter().map(|(name, value)| {
            let value = cell(value);
            let gloss = with_unit(&name, &value).map(|text| format!(" ({text})")).unwrap_or_default();
            [name, value + &gloss]
        });
        print(table(identity.into_iter().chain(settings)) + "\n")?;
        let rows = self.partitions.into_iter().map(|state| {
            let PartitionState { partition, leader, replicas, in_sync, start, end } = state;
            [partition.to_string(), cell(leader), cell(replicas), cell(in_sync), cell(start), cell(end)]
        });
        print_table(["PARTITION", "LEADER", "REPLICAS", "IN-SYNC", "START", "END"], rows)
    }
}
