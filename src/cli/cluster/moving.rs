//! Carries out a plan: shows it, sets its throttle, starts its moves, and tidies up after them.
//!
//! The cluster does the moving, so it goes on if the command is interrupted.

use bytesize::ByteSize;
use serde_json::json;

use super::progress::follow;
use crate::cli::output::{Stop, cell, counted, print, print_json, print_table};
use crate::client::{Client, Relocation, Sizes, Survey, throttle_rate};
use crate::types::Failure;

#[derive(clap::Args)]
pub struct MoveOptions {
    /// Print the plan, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The most bytes a second that a node sends, and receives, for the moves, such as 50MB
    #[arg(long, value_name = "RATE", value_parser = throttle_rate)]
    throttle: Option<u64>,
}

impl MoveOptions {
    pub async fn carry_out(
        &self,
        client: &Client,
        survey: &Survey,
        moves: &[Relocation],
        json: bool,
    ) -> Result<(), Stop> {
        survey.check_sources(moves)?;
        // Going on unseen beats stopping with success and nothing done.
        if let Err(stop @ Stop::Failed(_)) = show(client, survey, moves, json).await {
            return Err(stop);
        }
        if self.dry_run || moves.is_empty() {
            return Ok(());
        }
        client.start_moves(survey, moves, self.throttle).await.map_err(|error| {
            Failure::from(error).help("other moves may have begun: `penstock cluster cancel` stops them")
        })?;
        follow(client, moves.len()).await?;
        client.finish_moves(moves, self.throttle.is_some()).await?;
        match report(format!("Moved {}.", counted(moves.len() as u64, "partition")), json) {
            Err(Stop::Enough) => Ok(()),
            outcome => outcome,
        }
    }
}

pub async fn wait(client: &Client, json: bool) -> Result<(), Stop> {
    let count = client.moving().await?.len();
    follow(client, count).await?;
    client.lift_all_throttles().await?;
    end("ended", count, json)
}

pub async fn cancel(client: &Client, json: bool) -> Result<(), Stop> {
    end("cancelled", client.cancel_moves().await?, json)
}

fn end(how: &str, count: usize, json: bool) -> Result<(), Stop> {
    match json {
        true => print_json(&json!({ how: count })),
        false => print(format!("{} {how}. No throttle is left.", counted(count as u64, "move"))),
    }
}

fn report(text: String, json: bool) -> Result<(), Stop> {
    if json { Ok(()) } else { print(text) }
}

async fn show(client: &Client, survey: &Survey, moves: &[Relocation], json: bool) -> Result<(), Stop> {
    let (copies, bytes) = Sizes::to_copy(client, survey, moves).await;
    if json {
        return print_json(&json!({ "moves": moves, "copies": copies, "bytes": bytes }));
    }
    if moves.is_empty() {
        return print("No partition needs to move.");
    }
    let rows = moves
        .iter()
        .map(|it| [it.name.topic.clone(), it.name.partition.to_string(), cell(&it.from), cell(&it.to)]);
    print_table(["TOPIC", "PARTITION", "FROM", "TO"], rows)?;
    let (partitions, replicas) =
        (counted(moves.len() as u64, "partition"), counted(copies as u64, "new replica"));
    print(format!(
        "\n{partitions} to change, with {replicas} and {} to copy.",
        ByteSize(bytes).display().si()
    ))
}
