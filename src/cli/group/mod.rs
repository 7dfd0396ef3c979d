//! `penstock group`.

mod delete;
mod describe;
mod list;
mod reset;

use super::options::ClientCommand;
use super::output::Stop;

pub type Args = ClientCommand<Command>;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the groups
    List,
    /// Show a group's members, and each partition's offset, end, lag and owner
    Describe(describe::Args),
    /// Move the offsets of a group that has no members
    Reset(reset::Args),
    /// Delete groups that have no members, with their offsets
    Delete(delete::Args),
}

impl Args {
    pub async fn run(self) -> Result<(), Stop> {
        let (client, json) = (self.client.connect().await?, self.client.json);
        match self.command {
            Command::List => list::run(&client, json).await,
            Command::Describe(args) => args.run(&client, json).await,
            Command::Reset(args) => args.run(&client, json).await,
            Command::Delete(args) => args.run(&client, json).await,
        }
    }
}
