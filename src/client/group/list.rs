//! Listing and deleting groups.

use std::collections::BTreeMap;

use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{DeleteGroupsRequest, ListGroupsRequest};
use serde::Serialize;

use super::coordinator::Coordinator;
use super::{check_group, group_id};
use crate::client::admin::only;
use crate::client::{Client, Error, Result};
use crate::types::{ErrorCode, NodeId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct GroupSummary {
    pub name: String,
    /// `classic` or `consumer` or, on Kafka, `share` or `streams`.
    pub protocol: String,
    /// Empty if the broker is too old to tell.
    pub state: String,
    pub coordinator: NodeId,
}

impl GroupSummary {
    fn new(listed: ListedGroup, coordinator: NodeId) -> Self {
        let protocol = if listed.group_type.is_empty() { "classic" } else { &listed.group_type };
        Self {
            name: listed.group_id.to_string(),
            protocol: protocol.to_lowercase(),
            state: listed.group_state.to_string(),
            coordinator,
        }
    }
}

impl Client {
    /// All groups, by name. Each broker knows only its own, so all must answer.
    pub async fn groups(&self) -> Result<Vec<GroupSummary>> {
        // A group that is moving may be listed twice.
        let listed = self.on_every_broker(|node| self.groups_on(node)).await?.into_iter();
        Ok(listed
            .map(|group| (group.name.clone(), group))
            .collect::<BTreeMap<_, _>>()
            .into_values()
            .collect())
    }

    async fn groups_on(&self, node: NodeId) -> Result<Vec<GroupSummary>> {
        let reply = self.broker(node).await?.send(&ListGroupsRequest::default()).await?;
        Error::check(reply.error_code, None, || format!("the groups of broker {node}"))?;
        Ok(reply.groups.into_iter().map(|listed| GroupSummary::new(listed, node)).collect())
    }

    /// Deletes a group with its offsets. One that has members is refused.
    pub async fn delete_group(&self, name: &str) -> Result<()> {
        self.group(name).await?.check_idle()?;
        let request = |_| DeleteGroupsRequest::default().with_groups_names(vec![group_id(name)]);
        let mut coordinator = Coordinator::new(self, name);
        let deleted = coordinator.ask(request, |reply, peer| {
            let answer = only(reply.results, peer)?;
            check_group(name, answer.error_code, answer.error_message.as_ref())
        });
        match deleted.await {
            Err(error) if error.code() == Some(ErrorCode::NonEmptyGroup) => {
                self.group(name).await?.check_idle().and(Err(error))
            }
            // It was there just now, so an attempt whose reply was lost has deleted it.
            Err(Error::NoSuchGroup(_)) => Ok(()),
            outcome => outcome,
        }
    }
}
