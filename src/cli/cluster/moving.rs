//! Carries out a plan: shows it, sets its throttle, starts its moves, and tidies up after them.
//!
//! The cluster does the moving, so it goes on if the command is interrupted.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use serde_json::json;

use super::plan::Move;
use super::progress::{Sizes, follow};
use super::survey::Survey;
use crate::cli::output::{Stop, cell, counted, print, print_json, print_table};
use crate::client::{self, Client, Error, Throttled};
use crate::types::{ErrorCode, Failure, Refusal};

#[derive(clap::Args)]
pub struct MoveOptions {
    /// Print the plan, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The most bytes a second that a node sends, and receives, for the moves, such as 50MB
    #[arg(long, value_name = "RATE", value_parser = rate)]
    throttle: Option<u64>,
}

fn rate(text: &str) -> Result<u64, String> {
    match text.trim_end_matches("/s").parse::<ByteSize>()?.as_u64() {
        rate @ 1000..=0x7fff_ffff_ffff_ffff => Ok(rate),
        _ => Err("it must be from 1kB to 9EB, with a unit such as 50MB".into()),
    }
}

impl MoveOptions {
    pub async fn carry_out(
        &self,
        client: &Client,
        survey: &Survey,
        moves: &[Move],
        json: bool,
    ) -> Result<(), Stop> {
        check_sources(survey, moves)?;
        // Going on unseen beats stopping with success and nothing done.
        if let Err(stop @ Stop::Failed(_)) = show(client, survey, moves, json).await {
            return Err(stop);
        }
        if self.dry_run || moves.is_empty() {
            return Ok(());
        }
        if let Some(rate) = self.throttle {
            client.throttle_nodes(&survey.up(), Some(rate)).await?;
            client.throttle_topics(&throttled(moves)).await?;
        }
        let targets = Vec::from_iter(moves.iter().map(|it| (&it.name, Some(&it.to[..]))));
        client.reassign(&targets).await.map_err(|error| {
            Failure::from(error).help("other moves may have begun: `penstock cluster cancel` stops them")
        })?;
        follow(client, moves.len()).await?;
        if self.throttle.is_some() {
            lift_throttles(client, moves.iter().map(|it| it.name.topic.as_str()).collect()).await?;
        }
        client.retrying(|| confirm(client, moves)).await?;
        client.elect_preferred(&Vec::from_iter(moves.iter().map(|it| &it.name))).await?;
        match report(format!("Moved {}.", counted(moves.len() as u64, "partition")), json) {
            Err(Stop::Enough) => Ok(()),
            outcome => outcome,
        }
    }
}

pub async fn wait(client: &Client, json: bool) -> Result<(), Stop> {
    let count = client.moving().await?.len();
    follow(client, count).await?;
    end(client, "ended", count, json).await
}

pub async fn cancel(client: &Client, json: bool) -> Result<(), Stop> {
    let moving = client.moving().await?;
    client.reassign(&Vec::from_iter(moving.keys().map(|name| (name, None)))).await?;
    end(client, "cancelled", moving.len(), json).await
}

async fn end(client: &Client, how: &str, count: usize, json: bool) -> Result<(), Stop> {
    lift_throttles(client, client.topics().await?.iter().map(|topic| topic.name.as_str()).collect()).await?;
    match json {
        true => print_json(&json!({ how: count })),
        false => print(format!("{} {how}. No throttle is left.", counted(count as u64, "move"))),
    }
}

fn report(text: String, json: bool) -> Result<(), Stop> {
    if json { Ok(()) } else { print(text) }
}

/// A move copies from the leader, so without one it would never end.
fn check_sources(survey: &Survey, moves: &[Move]) -> Result<(), Failure> {
    let stuck = moves.iter().find(|it| survey.partition(&it.name).is_some_and(|now| now.leader.is_none()));
    stuck.map_or(Ok(()), |it| {
        Err(Failure::new(format!("{} is offline, so it cannot be copied", it.name))
            .help("start the nodes that hold it, or see \"Offline partitions\" in docs/cluster.md"))
    })
}

async fn show(client: &Client, survey: &Survey, moves: &[Move], json: bool) -> Result<(), Stop> {
    let copies = Vec::from_iter(moves.iter().flat_map(|it| it.adding().map(|node| (&it.name, node))));
    let bytes = Sizes::measure(client, &survey.up(), &copies).await.left(&copies);
    if json {
        return print_json(&json!({ "moves": moves, "copies": copies.len(), "bytes": bytes }));
    }
    if moves.is_empty() {
        return print("No partition needs to move.");
    }
    let rows = moves
        .iter()
        .map(|it| [it.name.topic.clone(), it.name.partition.to_string(), cell(&it.from), cell(&it.to)]);
    print_table(["TOPIC", "PARTITION", "FROM", "TO"], rows)?;
    let (partitions, replicas) =
        (counted(moves.len() as u64, "partition"), counted(copies.len() as u64, "new replica"));
    print(format!(
        "\n{partitions} to change, with {replicas} and {} to copy.",
        ByteSize(bytes).display().si()
    ))
}

fn throttled(moves: &[Move]) -> Vec<(&str, Option<Throttled>)> {
    let mut topics = BTreeMap::<&str, Throttled>::new();
    for each in moves.iter().filter(|each| each.adding().next().is_some()) {
        let (topic, index) = (topics.entry(&each.name.topic).or_default(), each.name.partition);
        topic.senders.extend(each.from.iter().map(|&node| (index, node)));
        topic.receivers.extend(each.adding().map(|node| (index, node)));
    }
    topics.into_iter().map(|(name, replicas)| (name, Some(replicas))).collect()
}

/// A node that is down keeps its rate, which limits nothing once no topic lists a replica.
async fn lift_throttles(client: &Client, mut topics: Vec<&str>) -> client::Result<()> {
    topics.dedup();
    client.throttle_topics(&Vec::from_iter(topics.into_iter().map(|name| (name, None)))).await?;
    let up = client.describe_cluster().await?.1.into_iter().filter(|node| node.is_up).map(|node| node.id);
    client.throttle_nodes(&Vec::from_iter(up), None).await
}

/// A move also leaves the list when it is cancelled. The error may pass, since a broker's view can lag.
async fn confirm(client: &Client, moves: &[Move]) -> client::Result<()> {
    let survey = Survey::take(client).await?;
    let astray = moves.iter().find(|it| survey.partition(&it.name).is_some_and(|now| now.replicas != it.to));
    astray.map_or(Ok(()), |it| {
        let refusal = Refusal::new(ErrorCode::ReplicaNotAvailable, "its move was cancelled or replaced");
        Err(Error::Refused { subject: it.name.to_string(), refusal })
    })
}
