//! `penstock transaction describe`.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{age, timeout};
use crate::cli::output::{Stop, cell, named_values, print, print_json, print_table};
use crate::client::{Client, Error, OpenInPartition, Transaction};

#[derive(clap::Args)]
pub struct Args {
    /// A producer's transactional.id
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    id: String,
}

#[derive(Serialize)]
struct Described {
    #[serde(flatten)]
    transaction: Transaction,
    /// The partitions that it has records in.
    open: Vec<OpenInPartition>,
}

impl Args {
    pub async fn run(self, client: &Client, json: bool) -> Result<(), Stop> {
        let (transaction, mut open) = (client.transaction(&self.id).await?, Vec::new());
        for (name, indexes) in &transaction.partitions {
            let topic = match client.topic(name).await {
                Err(Error::NoSuchTopic(_)) => continue,
                topic => topic?,
            };
            let led = topic.led(indexes.iter().copied());
            open.extend(client.open_in_partitions(&topic, &led).await?);
        }
        open.retain(|it| it.producer_id == transaction.producer_id);
        let described = Described { transaction, open };
        if json { print_json(&described) } else { described.print() }
    }
}

impl Described {
    fn print(&self) -> Result<(), Stop> {
        let it = &self.transaction;
        let facts = [
            ("id", it.id.clone()),
            ("state", it.state.clone()),
            ("producer", format!("{}, epoch {}", it.producer_id, it.producer_epoch)),
            ("age", age(it)),
            ("timeout", timeout(it)),
            ("coordinator", it.coordinator.to_string()),
        ];
        print(named_values(facts))?;
        if it.partitions.is_empty() {
            return Ok(());
        }
        let open: BTreeMap<_, _> = self.open.iter().map(|it| ((&it.topic, it.partition), it)).collect();
        let row = |(topic, index): (&String, i32)| {
            let open = open.get(&(topic, index));
            let holds_back = if open.is_some_and(|it| it.holds_back) { "yes" } else { "no" };
            [topic.clone(), index.to_string(), cell(open.map(|it| it.first_offset)), holds_back.to_owned()]
        };
        let partitions =
            it.partitions.iter().flat_map(|(topic, all)| all.iter().map(move |index| (topic, *index)));
        print("")?;
        print_table(["TOPIC", "PARTITION", "FIRST-OFFSET", "HOLDS-BACK"], partitions.map(row))
    }
}
