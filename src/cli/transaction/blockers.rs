//! `penstock transaction blockers`.

use foldhash::HashMap;
use serde::Serialize;

use super::age;
use crate::cli::output::{Stop, cell, print_json, print_table};
use crate::client::{Client, OpenInPartition, Transaction};

#[derive(clap::Args)]
pub struct Args {
    /// Look only at this topic
    topic: Option<String>,
}

#[derive(Serialize)]
struct Blocker<'a> {
    #[serde(flatten)]
    open: OpenInPartition,
    /// None if no coordinator has it open: it has just ended, or it hangs.
    transaction: Option<&'a Transaction>,
}

impl Args {
    pub async fn run(self, client: &Client, json: bool) -> Result<(), Stop> {
        let topics = match &self.topic {
            Some(name) => vec![client.topic(name).await?],
            None => client.topics().await?,
        };
        let mut open = Vec::new();
        for topic in &topics {
            open.extend(client.open_in_partitions(topic, &topic.led(topic.indexes())).await?);
        }
        let transactions = client.transactions(false).await?;
        let by_producer: HashMap<_, _> = transactions.iter().map(|it| (it.producer_id, it)).collect();
        let blockers = open.into_iter().filter(|open| open.holds_back).map(|open| {
            let transaction = by_producer.get(&open.producer_id).copied().filter(|it| it.includes(&open));
            Blocker { open, transaction }
        });
        if json {
            return print_json(&blockers.collect::<Vec<_>>());
        }
        let row = |Blocker { open, transaction }| {
            [
                open.topic,
                open.partition.to_string(),
                open.first_offset.to_string(),
                open.end.to_string(),
                open.producer_id.to_string(),
                cell(transaction.map(|it| &it.id)),
                cell(transaction.map(age)),
            ]
        };
        print_table(
            ["TOPIC", "PARTITION", "STABLE", "END", "PRODUCER", "TRANSACTION", "AGE"],
            blockers.map(row),
        )
    }
}
