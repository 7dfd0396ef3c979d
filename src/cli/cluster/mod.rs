//! `penstock cluster`.

mod balance;
mod moving;
mod progress;
mod retire;
mod status;
mod voter;

use super::options::ClientCommand;
use super::output::Stop;

pub type Args = ClientCommand<Command>;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the nodes and any partitions in trouble, and exit with 1 unless all is well
    Status,
    /// Even out replicas and leaders over the nodes, or change a replication factor
    Balance(balance::Args),
    /// Move all replicas off nodes, and take those out of the cluster
    Retire(retire::Args),
    /// Follow the moves under way to their end, and lift all throttles
    Wait,
    /// Cancel the moves under way, and lift all throttles
    Cancel,
    /// Change which nodes vote in the metadata quorum
    #[command(subcommand)]
    Voter(voter::Command),
}

impl Args {
    pub async fn run(self) -> Result<(), Stop> {
        let (client, json) = (self.client.connect().await?, self.client.json);
        match self.command {
            Command::Status => status::run(&client, json).await,
            Command::Balance(args) => args.run(&client, json).await,
            Command::Retire(args) => args.run(&client, json).await,
            Command::Wait => moving::wait(&client, json).await,
            Command::Cancel => moving::cancel(&client, json).await,
            Command::Voter(command) => command.run(&client, json).await,
        }
    }
}
