//! Changing the settings of a topic, of a broker, or the cluster's defaults. A resource changes wholly or not at all.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{Controller, Outcomes, check_topic_name};
use crate::config::{Overrides, Scope, items};
use crate::metadata::{POLICY_SETTINGS, Record, followed};
use crate::types::{ErrorCode, NodeId, Refusal};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ConfigResource {
    Topic(String),
    Broker(NodeId),
    /// The defaults of all brokers.
    Cluster,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alteration {
    pub resource: ConfigResource,
    /// Whether the edits start from nothing (AlterConfigs), and not from what is set (IncrementalAlterConfigs).
    pub replace: bool,
    pub edits: Vec<Edit>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit {
    pub name: String,
    pub operation: Operation,
    pub value: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Set,
    Delete,
    Append,
    Subtract,
}

impl Controller {
    pub fn alter_configs(&mut self, alterations: Vec<Alteration>, validate_only: bool) -> Outcomes<()> {
        self.each(alterations, validate_only, |alteration| alteration.resource.clone(), Self::alter)
    }

    fn alter(&mut self, alteration: Alteration) -> Result<(), Refusal> {
        match &alteration.resource {
            ConfigResource::Topic(name) => self.alter_topic(name, &alteration),
            ConfigResource::Broker(node) if self.image.broker(*node).is_none() => {
                Err(invalid_request(format!("broker {node} is not registered")))
            }
            ConfigResource::Broker(node) => self.alter_broker(Some(*node), &alteration),
            ConfigResource::Cluster => self.alter_broker(None, &alteration),
        }
    }

    fn alter_topic(&mut self, name: &str, alteration: &Alteration) -> Result<(), Refusal> {
        if name.is_empty() {
            return Err(invalid_request(
                "topics have no default resource: alter the cluster's defaults".into(),
            ));
        }
        check_topic_name(name)?;
        let topic = self.topic_named(name)?;
        let configs = alteration.applied_to(&topic.configs, Scope::Topic, &mut self.hints)?;
        self.settings.check_together(&configs)?;
        if followed(&configs).ne(followed(&topic.configs)) {
            self.refuse_mirrored(&topic, "its settings")?;
        }
        if configs != topic.configs {
            self.emit(Record::TopicConfigured { topic: topic.id, configs });
        }
        Ok(())
    }

    fn alter_broker(&mut self, node: Option<NodeId>, alteration: &Alteration) -> Result<(), Refusal> {
        let configs =
            alteration.applied_to(self.image.broker_configs(node), Scope::Broker, &mut self.hints)?;
        let old = self.image.broker_configs(node);
        let newly_set = |name: &&str| configs.get(*name).is_some_and(|value| old.get(*name) != Some(value));
        if let Some(name) = POLICY_SETTINGS.into_iter().find(newly_set)
            && node.is_some()
            && self.image.brokers().len() > 1
        {
            let message =
                format!("{name} must be the same on all brokers: set it on a topic or for the cluster");
            return Err(Refusal::new(ErrorCode::InvalidConfig, message));
        }
        if configs != *old {
            let record = Record::BrokerConfigured { node, configs };
            let mut trial = self.image.clone();
            trial.apply(&record);
            trial.settings(&self.settings).check_together(&Overrides::new())?;
            self.emit(record);
        }
        Ok(())
    }
}

impl Alteration {
    fn applied_to(&self, current: &Overrides, scope: Scope, hints: &mut usize) -> Result<Overrides, Refusal> {
        let mut configs = if self.replace { Overrides::new() } else { current.clone() };
        let mut edited = HashSet::new();
        for Edit { name, operation, value } in &self.edits {
            scope.check_name(name, hints)?;
            if !edited.insert(name) {
                return Err(invalid_request(format!("{name} is given more than once")));
            }
            let list =
                || scope.default_list(name).map(|default| configs.get(name).map_or(default, String::as_str));
            let value = match (operation, value) {
                (Operation::Delete, _) => {
                    configs.remove(name);
                    continue;
                }
                (_, None) => return Err(invalid_request(format!("{name} has a null value"))),
                (Operation::Set, Some(value)) => value.clone(),
                (Operation::Append, Some(value)) => {
                    Vec::from_iter(items(list()?).chain(items(value))).join(",")
                }
                (Operation::Subtract, Some(value)) => {
                    let unwanted: HashSet<_> = items(value).collect();
                    Vec::from_iter(items(list()?).filter(|item| !unwanted.contains(item))).join(",")
                }
            };
            configs.insert(name.clone(), scope.parse(name, &value)?);
        }
        Ok(configs)
    }
}

fn invalid_request(message: String) -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, message)
}
