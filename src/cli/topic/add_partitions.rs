//! `penstock topic add-partitions`.

use clap::value_parser;

use super::Summary;
use crate::cli::output::{Stop, print, print_json};
use crate::client::Client;

#[derive(clap::Args)]
pub struct Args {
    /// The topic
    name: String,
    /// How many partitions the topic is to have
    #[arg(long, value_name = "PARTITIONS", value_parser = value_parser!(i32).range(1..))]
    total: i32,
}

impl Args {
    pub async fn run(self, client: &Client, json: bool) -> Result<(), Stop> {
        let topic = client.add_partitions(&self.name, self.total).await?;
        if json {
            return print_json(&Summary::from(&topic));
        }
        print(format!("Topic {:?} now has {} partitions.", topic.name, topic.partitions.len()))
    }
}
