//! `penstock cluster voter`.

use clap::value_parser;

use crate::cli::output::{Stop, cell, print, print_json};
use crate::client::Client;
use crate::types::NodeId;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give a running node a vote
    Add {
        #[arg(value_parser = value_parser!(i32).range(0..))]
        node: i32,
    },
    /// Take a node's vote away. It stays a broker
    Remove {
        #[arg(value_parser = value_parser!(i32).range(0..))]
        node: i32,
    },
}

impl Command {
    pub async fn run(self, client: &Client, json: bool) -> Result<(), Stop> {
        match self {
            Self::Add { node } => client.add_voter(NodeId(node)).await?,
            Self::Remove { node } => client.remove_voter(NodeId(node)).await?,
        }
        let voters = client.quorum().await?.voters;
        match json {
            true => print_json(&serde_json::json!({ "voters": voters })),
            false => print(format!("The voters are {}.", cell(voters))),
        }
    }
}
