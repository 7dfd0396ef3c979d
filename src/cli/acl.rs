//! `penstock acl`.

use std::collections::BTreeSet;

use serde_json::json;

use super::options::ClientCommand;
use super::output::{Stop, counted, print, print_json, print_table};
use crate::client::Client;
use crate::client::acl_text::{host, operation, pattern, principal};
use crate::metadata::{Acl, Operation, ResourceType};
use crate::security::{AclFilter, CLUSTER_NAME};
use crate::types::{Failure, FailureKind};

pub type Args = ClientCommand<Command>;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Allow a user some operations
    Allow(Rule),
    /// Deny a user some operations, whatever else allows them
    Deny(Rule),
    /// List the ACLs that match all that is given
    List(Choice),
    /// Delete a user's ACLs that match all that is given
    #[command(mut_arg("principal", |principal| principal.required(true)))]
    Delete(Choice),
}

#[derive(clap::Args)]
pub struct Rule {
    /// A user's name, or '*' for everyone
    #[arg(value_name = "USER", value_parser = principal)]
    principal: String,
    /// Any of read, write, create, delete, alter, describe, describe-configs, alter-configs and all
    #[arg(value_name = "OPERATION,...", required = true, value_delimiter = ',', value_parser = operation)]
    operations: Vec<Operation>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Args)]
pub struct Choice {
    /// A user's name, or '*' for the ACLs that are for everyone
    #[arg(index = 1, value_name = "USER", value_parser = principal)]
    principal: Option<String>,
    /// Only the ACLs for these operations
    #[arg(index = 2, value_name = "OPERATION,...", value_delimiter = ',', value_parser = operation)]
    operations: Vec<Operation>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Args)]
struct Scope {
    /// A topic; a name that ends in * stands for all that begin so; may be repeated
    #[arg(long, value_name = "NAME")]
    topic: Vec<String>,
    /// A consumer group, likewise
    #[arg(long, value_name = "NAME")]
    group: Vec<String>,
    /// A transactional id, likewise
    #[arg(long, value_name = "NAME")]
    transactional_id: Vec<String>,
    /// The cluster: its settings, users, ACLs and nodes
    #[arg(long)]
    cluster: bool,
    /// Only from this IP address, or range such as 10.0.0.0/8
    #[arg(long, value_name = "ADDRESS", value_parser = host)]
    host: Option<String>,
}

impl Scope {
    /// Each with whether its name is a prefix.
    fn resources(&self) -> Vec<(ResourceType, bool, &str)> {
        use ResourceType::*;
        let lists = [(Topic, &self.topic), (Group, &self.group), (TransactionalId, &self.transactional_id)];
        let named = lists.into_iter().flat_map(|(kind, names)| {
            names.iter().map(|name| pattern(name)).map(move |(prefixed, name)| (kind, prefixed, name))
        });
        named.chain(self.cluster.then_some((Cluster, false, CLUSTER_NAME))).collect()
    }
}

impl Rule {
    fn acls(&self, allow: bool) -> Result<Vec<Acl>, Failure> {
        let resources = self.scope.resources();
        if resources.is_empty() {
            return Err(Failure::new("the ACL names no resource")
                .help("pass --topic, --group, --transactional-id or --cluster"));
        }
        let acls = resources.into_iter().flat_map(|(kind, prefixed, name)| {
            self.operations.iter().map(move |&operation| Acl {
                principal: self.principal.as_str().into(),
                kind,
                prefixed,
                name: name.into(),
                host: self.scope.host.as_deref().unwrap_or("*").into(),
                operation,
                allow,
            })
        });
        Ok(acls.collect::<BTreeSet<_>>().into_iter().collect())
    }
}

impl Choice {
    async fn acls(&self, client: &Client) -> Result<Vec<Acl>, Stop> {
        let filter = AclFilter {
            principal: self.principal.clone(),
            host: self.scope.host.clone(),
            ..AclFilter::default()
        };
        let (mut acls, resources) = (client.acls(&filter).await?, self.scope.resources());
        acls.retain(|acl| resources.is_empty() || resources.contains(&(acl.kind, acl.prefixed, &acl.name)));
        acls.retain(|acl| self.operations.is_empty() || self.operations.contains(&acl.operation));
        acls.sort();
        Ok(acls)
    }
}

impl Args {
    pub async fn run(self) -> Result<(), Stop> {
        let (acls, verb) = match &self.command {
            Command::Allow(rule) | Command::Deny(rule) => {
                let acls = rule.acls(matches!(self.command, Command::Allow(_)))?;
                self.client.connect().await?.create_acls(&acls).await?;
                (acls, Some("Added"))
            }
            Command::List(choice) => (choice.acls(&self.client.connect().await?).await?, None),
            Command::Delete(choice) => {
                let client = self.client.connect().await?;
                let acls = choice.acls(&client).await?;
                if acls.is_empty() {
                    return Err(Failure::new("no ACL matches")
                        .help("`penstock acl list` shows the ACLs")
                        .kind(FailureKind::Missing)
                        .into());
                }
                client.delete_acls(&acls).await?;
                (acls, Some("Deleted"))
            }
        };
        if self.client.json {
            return print_json(&Vec::from_iter(acls.iter().map(as_json)));
        }
        verb.map_or(Ok(()), |verb| print(format!("{verb} {}:", counted(acls.len() as u64, "ACL"))))?;
        print_table(
            ["PRINCIPAL", "PERMISSION", "OPERATION", "RESOURCE", "NAME", "HOST"],
            acls.iter().map(row),
        )
    }
}

fn row(Acl { principal, kind, prefixed, name, host, operation, allow }: &Acl) -> [String; 6] {
    let (permission, star) = (if *allow { "allow" } else { "deny" }, if *prefixed { "*" } else { "" });
    [
        principal.to_string(),
        permission.into(),
        format!("{operation:?}"),
        format!("{kind:?}"),
        format!("{name}{star}"),
        host.to_string(),
    ]
}

fn as_json(Acl { principal, kind, prefixed, name, host, operation, allow }: &Acl) -> serde_json::Value {
    json!({
        "principal": principal, "allow": allow, "operation": operation,
        "resource": kind, "name": name, "prefixed": prefixed, "host": host,
    })
}
