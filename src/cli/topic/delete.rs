//! `penstock topic delete`.

use std::collections::BTreeSet;

use crate::cli::output::{Stop, print_deleted};
use crate::client::{Client, Error};

#[derive(clap::Args)]
pub struct Args {
    /// The topics
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    /// Pass over topics that do not exist
    #[arg(long)]
    if_exists: bool,
}

impl Args {
    pub async fn run(self, client: &Client, json: bool) -> Result<(), Stop> {
        // All are looked up first, so that a command with a mistyped name deletes nothing.
        let mut found = BTreeSet::new();
        for name in &self.names {
            match client.topic(name).await {
                Err(Error::NoSuchTopic(_)) if self.if_exists => {}
                topic => drop(found.insert(topic?.name)),
            }
        }
        for name in &found {
            client.delete_topic(name).await?;
        }
        print_deleted("topic", &found, json)
    }
}
