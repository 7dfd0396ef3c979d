//! `penstock topic trim`.

use crate::cli::moves::print_moves;
use crate::cli::output::Stop;
use crate::client::{Client, Place};

#[derive(clap::Args)]
pub struct Args {
    /// The topic
    name: String,
    /// The first record to keep: end (none), an offset, -COUNT before the end, an age (7days),
    /// a time (2026-01-31 09:00, yesterday; UTC unless it names a zone) or @MILLISECONDS
    #[arg(long, value_name = "PLACE", allow_hyphen_values = true)]
    before: Place,
    /// Trim only these partitions
    #[arg(short, long = "partition", value_name = "PARTITION,...", value_delimiter = ',')]
    partitions: Vec<i32>,
    /// Show where the partitions would start, and delete nothing
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub async fn run(self, client: &Client, json: bool) -> Result<(), Stop> {
        let topic = client.topic(&self.name).await?;
        let moves = client.trim(&topic, &topic.select(&self.partitions)?, self.before, self.dry_run).await?;
        print_moves(moves, self.dry_run, json)
    }
}
