//! `penstock transaction`.

mod blockers;
mod describe;
mod list;

use std::time::Duration;

use super::options::ClientCommand;
use super::output::{Stop, cell};
use crate::client::Transaction;
use crate::types::Timestamp;

pub type Args = ClientCommand<Command>;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the open transactions
    List(list::Args),
    /// Show a transaction, and where it begins in each of its partitions
    Describe(describe::Args),
    /// Show which transaction holds back each partition's readers of committed records
    Blockers(blockers::Args),
}

impl Args {
    pub async fn run(self) -> Result<(), Stop> {
        let (client, json) = (self.client.connect().await?, self.client.json);
        match self.command {
            Command::List(args) => args.run(&client, json).await,
            Command::Describe(args) => args.run(&client, json).await,
            Command::Blockers(args) => args.run(&client, json).await,
        }
    }
}

/// Without spaces, so that columns can be counted.
fn span(span: Duration) -> String {
    let rounded = if span.as_secs() > 0 { Duration::from_secs(span.as_secs()) } else { span };
    humantime::format_duration(rounded).to_string().replace(' ', "")
}

fn age(transaction: &Transaction) -> String {
    cell(transaction.started.map(|started| span(Timestamp::now().since(started))))
}

fn timeout(transaction: &Transaction) -> String {
    span(Duration::from_millis(transaction.timeout_ms.unsigned_abs().into()))
}
