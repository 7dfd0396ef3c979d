//! `penstock topic list`.

use super::Summary;
use crate::cli::output::{Stop, print_json, print_table};
use crate::client::Client;

#[derive(clap::Args)]
pub struct Args {
    /// Include the broker's internal topics
    #[arg(short, long)]
    all: bool,
}

impl Args {
    pub async fn run(self, client: &Client, json: bool) -> Result<(), Stop> {
        let topics = client.topics().await?;
        let shown = topics.iter().filter(|topic| self.all || !topic.internal).map(Summary::from);
        if json {
            return print_json(&shown.collect::<Vec<_>>());
        }
        let rows = shown
            .map(|topic| [topic.name.to_owned(), topic.partitions.to_string(), topic.replicas.to_string()]);
        print_table(["NAME", "PARTITIONS", "REPLICAS"], rows)
    }
}
