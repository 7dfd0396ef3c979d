//! The command line, with one file for each command.

mod acl;
mod bench;
mod cluster;
mod completions;
mod consume;
mod doctor;
mod examples;
mod format;
mod group;
mod inspect;
mod json_record;
mod lines;
mod logging;
mod man;
mod mirror;
mod moves;
mod options;
mod output;
mod produce;
mod security;
mod serve;
mod signals;
mod status;
mod topic;
mod transaction;
mod tune;
mod user;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use self::output::Stop;
use crate::types::Failure;

const PROGRAM: &str = "penstock";

/// A Kafka-compatible event-streaming broker, and a client for it and for Kafka
#[derive(Parser)]
#[command(name = PROGRAM, version, max_term_width = 110)]
enum Command {
    /// Run a broker
    Serve(serve::Args),
    /// Write lines from standard input to a topic
    Produce(produce::Args),
    /// Print the records of a topic
    Consume(consume::Args),
    /// Create, inspect, change and delete topics
    Topic(topic::Args),
    /// Inspect, reset and delete consumer groups
    Group(group::Args),
    /// Check a cluster's health, and reshape it
    Cluster(cluster::Args),
    /// Create, list and delete users
    User(user::Args),
    /// Give, take and list rights
    Acl(acl::Args),
    /// Inspect transactions, and find those that hold readers back
    Transaction(transaction::Args),
    /// Copy topics from another cluster, and cut over to the copy
    Mirror(mirror::Args),
    /// Measure a broker's throughput and latency
    Bench(bench::Args),
    /// Read and verify the files of a stopped node
    Inspect(inspect::Args),
    /// Check whether this machine suits a broker
    Doctor(doctor::Args),
    /// Apply and revert profiles of kernel settings
    Tune(tune::Args),
    /// Print a shell's script for completing commands and flags
    Completions(completions::Args),
    /// Print or install the manual pages
    Man(man::Args),
}

/// The whole tree of commands, with their examples.
pub fn command() -> clap::Command {
    examples::add(Command::command(), PROGRAM)
}

pub fn main() -> ExitCode {
    let chosen = Command::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    block_on(chosen.run()).map_or_else(|failure| status::report(&failure), |()| ExitCode::SUCCESS)
}

impl Command {
    async fn run(self) -> Result<(), Stop> {
        match self {
            Self::Serve(args) => args.run().await,
            Self::Produce(args) => args.run().await,
            Self::Consume(args) => args.run().await,
            Self::Topic(args) => args.run().await,
            Self::Group(args) => args.run().await,
            Self::Cluster(args) => args.run().await,
            Self::User(args) => args.run().await,
            Self::Acl(args) => args.run().await,
            Self::Transaction(args) => args.run().await,
            Self::Mirror(args) => args.run().await,
            Self::Bench(args) => args.run().await,
            Self::Inspect(args) => args.run().await,
            Self::Doctor(args) => args.run(),
            Self::Tune(args) => args.run(),
            Self::Completions(args) => args.run(),
            Self::Man(args) => args.run(),
        }
    }
}

/// Runs a command on this thread.
fn block_on(command: impl Future<Output = Result<(), Stop>>) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Failure::new(format!("cannot start: {error}")))?;
    let outcome = runtime.block_on(command);
    // A read of standard input cannot be cancelled, so it is not waited for.
    runtime.shutdown_background();
    match outcome {
        Ok(()) | Err(Stop::Enough) => Ok(()),
        Err(Stop::Failed(failure)) => Err(failure),
    }
}
