//! Flags that several commands share.

use std::time::Duration;

use crate::client::{Address, Client, Result};

/// Far below where adding it to the clock would overflow.
const LONGEST_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(clap::Args)]
#[command(next_help_heading = "Client options")]
pub struct ClientOptions {
    /// Brokers to find the cluster through
    #[arg(short, long, global = true, value_name = "HOST:PORT,...", value_delimiter = ',')]
    #[arg(env = "PENSTOCK_BROKERS", default_value = "127.0.0.1:9092")]
    brokers: Vec<Address>,
    /// How long to wait for a reply, and to keep trying after a failure
    #[arg(long, global = true, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    timeout: Duration,
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub json: bool,
}

impl ClientOptions {
    pub async fn connect(&self) -> Result<Client> {
        Client::connect(&self.brokers, self.timeout).await
    }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text).map_err(|error| error.to_string())? {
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

/// `\t` stands for a tab, which is hard to type in a shell.
pub fn separator(text: &str) -> Result<String, String> {
    if text.is_empty() { Err("it must not be empty".into()) } else { Ok(text.replace("\\t", "\t")) }
}
