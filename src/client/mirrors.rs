//! Setting up and watching a Penstock cluster's mirrors.
//!
//! Kafka has no requests for this, so they travel as the settings of a resource type of our own, with one value in JSON.

use std::fmt;
use std::time::Duration;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest};
use kafka_protocol::protocol::StrBytes;
use serde::{Deserialize, Serialize};

use super::admin::only;
use super::{Client, Error, Result};
use crate::metadata::{MirrorPhase, MirrorPlan};
use crate::types::{ErrorCode, Offset, Refusal, Timestamp};

/// Kafka's types are powers of two.
pub const MIRROR_RESOURCE: i8 = 112;

#[derive(Debug, Serialize, Deserialize)]
pub enum MirrorOrder {
    Start {
        plan: Box<MirrorPlan>,
        replace: bool,
    },
    Pause,
    Resume,
    /// Unless it is forced, it is refused with `OFFSET_NOT_AVAILABLE` while the copy lacks anything.
    Promote {
        force: bool,
    },
    Delete,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MirrorStatus {
    pub name: String,
    pub state: MirrorPhase,
    pub from: Vec<String>,
    pub pattern: String,
    pub rate: Option<u64>,
    /// In offsets, over the topics that are not stopped. `None` while any of them is unknown.
    pub lag: Option<i64>,
    /// When the controller last heard from the source.
    pub source_seen: Option<Timestamp>,
    pub trouble: Option<String>,
    /// Those that have members or commits of their own here, and so do not follow the source.
    pub groups_in_use: Vec<String>,
    pub topics: Vec<TopicCopy>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TopicCopy {
    pub name: String,
    pub stopped: bool,
    /// Why it is stopped, or what is being retried.
    pub reason: Option<String>,
    pub lag: Option<i64>,
    pub partitions: Vec<PartitionCopy>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartitionCopy {
    pub index: i32,
    pub end: Option<Offset>,
    pub source_end: Option<Offset>,
    pub lag: Option<i64>,
}

impl fmt::Display for MirrorPhase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Copying => "copying",
            Self::Paused => "paused",
            Self::Promoting => "promoting",
            Self::Promoted => "promoted",
        })
    }
}

impl MirrorStatus {
    pub fn state_of(&self, topic: &TopicCopy) -> String {
        match (topic.stopped, &topic.reason, self.state) {
            (true, ..) => "stopped".into(),
            (_, Some(_), MirrorPhase::Copying) => "retrying".into(),
            (.., phase) => phase.to_string(),
        }
    }

    /// Such as "1m 5s ago".
    pub fn source_seen_ago(&self) -> Option<String> {
        let silence = Duration::from_secs(Timestamp::now().since(self.source_seen?).as_secs());
        Some(format!("{} ago", humantime::format_duration(silence)))
    }
}

fn check(name: &str, code: i16, message: Option<&StrBytes>) -> Result<()> {
    let unknown = StrBytes::from_static_str("the cluster is Kafka, or its controller is from before mirrors");
    let message = if code == ErrorCode::InvalidRequest.code() { Some(&unknown) } else { message };
    Error::check(
        code,
        message,
        || if name.is_empty() { "mirrors".into() } else { format!("mirror {name:?}") },
    )
}

impl Client {
    pub async fn mirrors(&self) -> Result<Vec<MirrorStatus>> {
        self.describe_mirrors("").await
    }

    pub async fn mirror(&self, name: &str) -> Result<MirrorStatus> {
        let found = self.describe_mirrors(name).await?.into_iter().find(|mirror| mirror.name == name);
        let missing = Refusal::new(ErrorCode::ResourceNotFound, "there is no such mirror");
        found.ok_or_else(|| Error::Refused { subject: format!("mirror {name:?}"), refusal: missing })
    }

    async fn describe_mirrors(&self, name: &str) -> Result<Vec<MirrorStatus>> {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(MIRROR_RESOURCE)
            .with_resource_name(name.to_owned().into());
        let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
        self.retrying(|| async {
            let controller = self.controller().await?;
            let answer = only(controller.send(&request).await?.results, controller.peer())?;
            check(name, answer.error_code, answer.error_message.as_ref())?;
            let read =
                answer.configs.iter().map(|it| serde_json::from_str(it.value.as_deref().unwrap_or("")));
            read.collect::<Result<_, _>>().map_err(|error| controller.peer().violation(error.to_string()))
        })
        .await
    }

    /// A promotion is tried again until the copy has caught up, or the client's timeout is over.
    pub async fn order_mirror(&self, name: &str, order: &MirrorOrder) -> Result<()> {
        let json = serde_json::to_string(order).expect("an order has no map");
        let setting = AlterableConfig::default().with_name("order".into()).with_value(Some(json.into()));
        let resource = AlterConfigsResource::default()
            .with_resource_type(MIRROR_RESOURCE)
            .with_resource_name(name.to_owned().into())
            .with_configs(vec![setting]);
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        let send = || async {
            let controller = self.controller().await?;
            let answer = only(controller.send(&request).await?.responses, controller.peer())?;
            check(name, answer.error_code, answer.error_message.as_ref())
        };
        let is_deleted = |error: &Error| {
            matches!(order, MirrorOrder::Delete) && error.code() == Some(ErrorCode::ResourceNotFound)
        };
        self.changing(send, is_deleted).await
    }
}
