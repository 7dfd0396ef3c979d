//! The command line, with one file for each command.

mod acl;
mod bench;
mod cluster;
mod consume;
mod doctor;
mod group;
mod lines;
mod logging;
mod moves;
mod options;
mod output;
mod produce;
mod security;
mod serve;
mod topic;
mod transaction;
mod tune;
mod user;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

use self::output::{Stop, printable};
use crate::types::Failure;

/// A Kafka-compatible event-streaming broker, and a client for it and for Kafka
#[derive(Parser)]
#[command(name = "penstock", version, max_term_width = 110)]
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
    /// Measure a broker's throughput and latency
    Bench(bench::Args),
    /// Check whether this machine suits a broker
    Doctor(doctor::Args),
    /// Apply and revert profiles of kernel settings
    Tune(tune::Args),
}

pub fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve(args) => block_on(args.run()),
        Command::Produce(args) => block_on(args.run()),
        Command::Consume(args) => block_on(args.run()),
        Command::Topic(args) => block_on(args.run()),
        Command::Group(args) => block_on(args.run()),
        Command::Cluster(args) => block_on(args.run()),
        Command::User(args) => block_on(args.run()),
        Command::Acl(args) => block_on(args.run()),
        Command::Transaction(args) => block_on(args.run()),
        Command::Bench(args) => block_on(args.run()),
        Command::Doctor(args) => block_on(async { args.run() }),
        Command::Tune(args) => block_on(async { args.run() }),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            // The cause may quote a broker. If standard error is closed too, only the status is left to tell.
            let lines: Vec<_> = failure.to_string().lines().map(|line| printable(line.as_bytes())).collect();
            writeln!(io::stderr(), "{}", lines.join("\n")).ok();
            ExitCode::FAILURE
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

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_flags_conflict() {
        super::Command::command().debug_assert();
    }
}
