//! `penstock transaction list`.

use super::{age, timeout};
use crate::cli::output::{Stop, print_json, print_table};
use crate::client::{Client, Transaction};

#[derive(clap::Args)]
pub struct Args {
    /// Also list the transactional ids that have no transaction open
    #[arg(short, long)]
    all: bool,
}

impl Args {
    pub async fn run(self, client: &Client, json: bool) -> Result<(), Stop> {
        let transactions = client.transactions(self.all).await?;
        if json {
            return print_json(&transactions);
        }
        let row = |it: &Transaction| {
            let partitions = it.partitions.values().map(Vec::len).sum::<usize>().to_string();
            [it.id.clone(), it.state.clone(), age(it), timeout(it), partitions, it.coordinator.to_string()]
        };
        print_table(
            ["ID", "STATE", "AGE", "TIMEOUT", "PARTITIONS", "COORDINATOR"],
            transactions.iter().map(row),
        )
    }
}
