//! `penstock group delete`.

use std::collections::BTreeSet;

use crate::cli::output::{Stop, print_deleted};
use crate::client::{Client, Error};

#[derive(clap::Args)]
pub struct Args {
    /// The groups
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    /// Pass over groups that do not exist
    #[arg(long)]
    if_exists: bool,
}

impl Args {
    pub async fn run(self, client: &Client, json: bool) -> Result<(), Stop> {
        // All are looked up first, so that a command that names a wrong or live group deletes nothing.
        let mut found = BTreeSet::new();
        for name in self.names {
            match client.group(&name).await {
                Err(Error::NoSuchGroup(_)) if self.if_exists => continue,
                group => group?.check_idle()?,
            }
            found.insert(name);
        }
        for name in &found {
            client.delete_group(name).await?;
        }
        print_deleted("group", &found, json)
    }
}
