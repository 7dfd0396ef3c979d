//! `penstock group reset`.

use crate::cli::moves::print_moves;
use crate::cli::output::Stop;
use crate::client::{Client, Place, Reset, Target};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("target").required(true)))]
pub struct Args {
    /// The group
    name: String,
    /// Where to resume: start, end, an offset, -COUNT before the end, an age (15m),
    /// a time (2026-01-31 09:00, yesterday; UTC unless it names a zone) or @MILLISECONDS
    #[arg(long, value_name = "PLACE", allow_hyphen_values = true, group = "target")]
    to: Option<Place>,
    /// Move each committed offset by this much, back if it is negative
    #[arg(long, value_name = "RECORDS", allow_negative_numbers = true, group = "target")]
    shift: Option<i64>,
    /// Move only in these topics [default: all that the group has offsets in]
    #[arg(short, long = "topic", value_name = "TOPIC,...", value_delimiter = ',')]
    topics: Vec<String>,
    /// Move only in these partitions of each named topic
    #[arg(
        short,
        long = "partition",
        value_name = "PARTITION,...",
        value_delimiter = ',',
        requires = "topics"
    )]
    partitions: Vec<i32>,
    /// Show the new offsets, and commit none
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub async fn run(self, client: &Client, json: bool) -> Result<(), Stop> {
        let Self { name, to, shift, topics, partitions, dry_run } = self;
        let target = to.map_or(Target::Shift(shift.unwrap_or(0)), Target::Place);
        let moves = client.reset_group(&name, &Reset { topics, partitions, target, dry_run }).await?;
        print_moves(moves, dry_run, json)
    }
}
