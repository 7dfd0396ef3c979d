//! `penstock group list`.

use crate::cli::output::{Stop, cell, print_json, print_table};
use crate::client::{Client, GroupSummary};

pub async fn run(client: &Client, json: bool) -> Result<(), Stop> {
    let groups = client.groups().await?;
    if json {
        return print_json(&groups);
    }
    let row = |GroupSummary { name, protocol, state, coordinator }| {
        [cell([name]), protocol, cell([state]), coordinator.to_string()]
    };
    print_table(["NAME", "PROTOCOL", "STATE", "COORDINATOR"], groups.into_iter().map(row))
}
