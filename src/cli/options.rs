//! Flags that several commands share.

use std::time::Duration;

use super::output::cell;
use super::security::SecurityOptions;
use crate::client::{Address, Client};
use crate::config::without_unit;
use crate::types::{Failure, FailureKind};

/// Long enough to outlast a failover.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// Silence from the start is far more often a wrong address.
const FIRST_REPLY_TIMEOUT: Duration = Duration::from_secs(5);

/// Far below where adding it to the clock would overflow.
const LONGEST_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(clap::Args)]
#[command(next_help_heading = "Client options")]
pub struct ClientOptions {
    /// Brokers to find the cluster through [default: 127.0.0.1:9092]
    #[arg(short, long, global = true, value_name = "HOST:PORT,...", value_delimiter = ',')]
    #[arg(env = "PENSTOCK_BROKERS")]
    brokers: Vec<Address>,
    /// How long to wait for a reply, and to keep trying after a failure [default: 5s for the first reply, then 30s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten)]
    security: SecurityOptions,
}

// The subcommands `C`, which all take the client's flags. A doc comment here would be their help.
#[derive(clap::Args)]
pub struct ClientCommand<C: clap::Subcommand> {
    #[command(subcommand)]
    pub command: C,
    #[command(flatten)]
    pub client: ClientOptions,
}

impl ClientOptions {
    pub async fn connect(&self) -> Result<Client, Failure> {
        let (security, in_file) = self.security.resolve()?;
        let default = vec![Address { host: "127.0.0.1".into(), port: 9092 }];
        let brokers = [&self.brokers, &in_file].into_iter().find(|list| !list.is_empty()).unwrap_or(&default);
        let connecting = Client::connect_with(brokers, self.timeout.unwrap_or(DEFAULT_TIMEOUT), security);
        if self.timeout.is_some() {
            return Ok(connecting.await?);
        }
        let silent = |_| {
            let patience = humantime::format_duration(FIRST_REPLY_TIMEOUT);
            Failure::new(format!("cannot connect to {}: no answer in {patience}", cell(brokers)))
                .help("check --brokers, or wait longer with --timeout")
                .kind(FailureKind::Unavailable)
        };
        Ok(tokio::time::timeout(FIRST_REPLY_TIMEOUT, connecting).await.map_err(silent)??)
    }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    match crate::types::parse_duration(text).ok_or("expected a duration such as 500ms, 30s, 5m or 1h30m")? {
        duration if duration.is_zero() || duration > LONGEST_DURATION => {
            Err("it must be above 0 and at most a year".into())
        }
        duration => Ok(duration),
    }
}

pub fn key_value(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

/// A topic's setting, whose value may have a unit.
pub fn setting(text: &str) -> Result<(String, String), String> {
    let (name, value) = key_value(text)?;
    Ok((name.trim().to_owned(), without_unit(name.trim(), &value)))
}

/// `\t` stands for a tab, which is hard to type in a shell.
pub fn separator(text: &str) -> Result<String, String> {
    if text.is_empty() { Err("it must not be empty".into()) } else { Ok(text.replace("\\t", "\t")) }
}
