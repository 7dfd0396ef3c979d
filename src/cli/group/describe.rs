//! `penstock group describe`.

use crate::cli::output::{Stop, cell, named_values, print, print_json, print_table};
use crate::client::{Client, GroupLag, MemberInfo, PartitionLag};

#[derive(clap::Args)]
pub struct Args {
    /// The group
    name: String,
}

impl Args {
    pub async fn run(self, client: &Client, json: bool) -> Result<(), Stop> {
        let described = client.group_lag(&self.name).await?;
        if json {
            return print_json(&described);
        }
        let GroupLag { group, lag, partitions } = described;
        let facts = [
            ("name", group.name),
            ("protocol", group.protocol.name().to_owned()),
            ("state", group.state),
            ("assignor", cell(group.assignor)),
            ("lag", lag.to_string()),
        ];
        print(named_values(facts) + "\n")?;
        if !group.members.is_empty() {
            let header = ["MEMBER", "INSTANCE", "CLIENT", "HOST", "PARTITIONS"];
            print_table(header, group.members.into_iter().map(member_row))?;
            print("")?;
        }
        let header = ["TOPIC", "PARTITION", "OFFSET", "END", "LAG", "OWNER"];
        print_table(header, partitions.into_iter().map(partition_row))
    }
}

fn member_row(MemberInfo { id, instance, client, host, partitions }: MemberInfo) -> [String; 5] {
    [id, cell(instance), cell([client]), cell([host]), partitions.values().flatten().count().to_string()]
}

fn partition_row(PartitionLag { topic, partition, offset, end, lag, owner }: PartitionLag) -> [String; 6] {
    [topic, partition.to_string(), cell(offset), cell(end), cell(lag), cell(owner)]
}
