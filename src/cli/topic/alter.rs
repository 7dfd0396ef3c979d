//! `penstock topic alter`.

use std::collections::BTreeMap;

use crate::cli::options::setting;
use crate::cli::output::{Stop, print, print_json};
use crate::client::Client;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("changes").required(true).multiple(true)))]
pub struct Args {
    /// The topic
    name: String,
    /// A setting to change, such as retention.ms=7d or retention.bytes=10GiB; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting, group = "changes")]
    set: Vec<(String, String)>,
    /// A setting that goes back to the broker's default; may be repeated
    #[arg(long, value_name = "KEY", group = "changes")]
    unset: Vec<String>,
}

impl Args {
    pub async fn run(self, client: &Client, json: bool) -> Result<(), Stop> {
        let Self { name, set, unset } = self;
        let set = set.into_iter().map(|(key, value)| (key, Some(value)));
        let changes: Vec<_> = set.chain(unset.into_iter().map(|key| (key, None))).collect();
        client.alter_topic(&name, &changes).await?;
        if json {
            return print_json(
                &serde_json::json!({ "name": name, "settings": BTreeMap::from_iter(changes) }),
            );
        }
        changes.iter().try_for_each(|(key, value)| match value {
            Some(value) => print(format!("Set {key} to {value:?} on topic {name:?}.")),
            None => print(format!("Unset {key} on topic {name:?}.")),
        })
    }
}
