//! `penstock topic create`.

use clap::value_parser;

use super::Summary;
use crate::cli::options::setting;
use crate::cli::output::{Stop, counted, print, print_json};
use crate::client::{Client, NewTopic};
use crate::types::ErrorCode;

#[derive(clap::Args)]
pub struct Args {
    /// The new topic: up to 249 of a-z, A-Z, 0-9, '.', '_' and '-'
    name: String,
    /// How many partitions [default: the broker's num.partitions]
    #[arg(short, long, value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// Copies of each partition [default: the broker's default.replication.factor]
    #[arg(short, long, value_parser = value_parser!(i16).range(1..))]
    replicas: Option<i16>,
    /// A setting of the topic, such as retention.ms=7d or retention.bytes=10GiB; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = setting)]
    settings: Vec<(String, String)>,
    /// Succeed, and change nothing, if the topic exists
    #[arg(long)]
    if_missing: bool,
}

impl Args {
    pub async fn run(self, client: &Client, json: bool) -> Result<(), Stop> {
        let Self { name, partitions, replicas, settings, if_missing } = self;
        let new = NewTopic { name, partitions, replicas, settings };
        let (topic, verb) = match client.create_topic(&new).await {
            Err(error) if if_missing && error.code() == Some(ErrorCode::TopicAlreadyExists) => {
                (client.topic(&new.name).await?, "Found")
            }
            created => (created?, "Created"),
        };
        let summary = Summary::from(&topic);
        if json {
            return print_json(&summary);
        }
        let partitions = counted(summary.partitions as u64, "partition");
        print(format!(
            "{verb} topic {:?}: {partitions}, {}.",
            new.name,
            counted(summary.replicas as u64, "replica")
        ))
    }
}
