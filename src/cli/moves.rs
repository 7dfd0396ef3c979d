//! The output of commands that move offsets.

use super::output::{Stop, cell, print, print_json, print_table};
use crate::client::Move;

pub fn print_moves(moves: Vec<Move>, dry_run: bool, json: bool) -> Result<(), Stop> {
    if json {
        return print_json(&serde_json::json!({ "dry_run": dry_run, "partitions": moves }));
    }
    let row =
        |Move { topic, partition, from, to }| [topic, partition.to_string(), cell(from), to.to_string()];
    print_table(["TOPIC", "PARTITION", "FROM", "TO"], moves.into_iter().map(row))?;
    if dry_run { print("\nNothing was changed: this was a dry run.") } else { Ok(()) }
}
