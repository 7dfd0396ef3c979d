//! Checks names and values that change at run time, and settings that must agree with each other.

use super::layers::Layers;
use super::setting::{Setting, ValueType, quoted};
use super::{Overrides, Settings, foreign, table};
use crate::types::{ErrorCode, Refusal};

/// Whose names: a topic's, or a broker's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Topic,
    Broker,
}

impl Scope {
    /// The standard spelling of a value that may be set while the node runs.
    pub fn parse(self, name: &str, value: &str) -> Result<String, Refusal> {
        // Kafka's codes for a bad value differ by scope.
        let code = if self == Self::Topic { ErrorCode::InvalidConfig } else { ErrorCode::InvalidRequest };
        self.changeable(name, &mut 0)?.parse(name, value).map_err(|message| Refusal::new(code, message))
    }

    /// Refuses a name that cannot be set or deleted while the node runs.
    /// An unknown one spends one of `hints` on a search for the nearest, while any are left.
    pub fn check_name(self, name: &str, hints: &mut usize) -> Result<(), Refusal> {
        self.changeable(name, hints).map(drop)
    }

    /// What appending and subtracting start from when the list `name` is not overridden.
    pub fn default_list(self, name: &str) -> Result<&'static str, Refusal> {
        let setting = self.changeable(name, &mut 0)?;
        if setting.kind.value_type() != ValueType::List {
            return Err(invalid(format!("{name} is not a list, so nothing can be appended or subtracted")));
        }
        Ok(setting.default.unwrap_or_default())
    }

    fn changeable(self, name: &str, hints: &mut usize) -> Result<&'static Setting, Refusal> {
        match self.find(name) {
            Some(setting) if self == Self::Topic || (setting.dynamic && setting.broker == Some(name)) => {
                Ok(setting)
            }
            Some(_) => Err(Refusal::new(
                ErrorCode::InvalidRequest,
                format!("{name} cannot change while the node runs"),
            )),
            None if self == Self::Broker && foreign::classify(name).is_some() => {
                Err(invalid(format!("{} has no meaning in Penstock", quoted(name))))
            }
            None => {
                let near = if *hints > 0 { self.nearest(name) } else { None };
                *hints = hints.saturating_sub(1);
                let hint = near.map(|near| format!(": did you mean {near}?")).unwrap_or_default();
                let scope = if self == Self::Topic { "topic" } else { "broker" };
                Err(invalid(format!("{} is not a {scope} setting{hint}", quoted(name))))
            }
        }
    }

    pub(super) fn find(self, name: &str) -> Option<&'static Setting> {
        table::all().find(|setting| self.names(setting).any(|known| known == name))
    }

    fn names(self, setting: &Setting) -> impl Iterator<Item = &'static str> + use<> {
        let on_broker = setting.broker_names().map(|alias| alias.name).filter(move |_| self == Self::Broker);
        on_broker.chain(setting.topic.filter(|_| self == Self::Topic))
    }

    /// What a user who wrote `name` probably meant: the same setting's name in this scope, or a close spelling.
    pub(super) fn nearest(self, name: &str) -> Option<&'static str> {
        if name.len() > 100 {
            return None;
        }
        let other = if self == Self::Topic { Self::Broker } else { Self::Topic };
        other.find(name).and_then(|setting| self.names(setting).next()).or_else(|| {
            let name = name.to_ascii_lowercase();
            let kafkas = foreign::names().filter(|_| self == Self::Broker);
            let known = table::all().flat_map(|setting| self.names(setting)).chain(kafkas);
            let (distance, nearest) = known.map(|known| (strsim::osa_distance(&name, known), known)).min()?;
            (distance <= name.len() / 2).then_some(nearest)
        })
    }
}

impl Settings {
    /// Refuses values that are each in range but contradict one another, on a topic with these overrides.
    pub fn check_together(&self, topic: &Overrides) -> Result<(), Refusal> {
        use table::{MAX_COMPACTION_LAG, MIN_COMPACTION_LAG};
        ordered(self.layers(Some(topic)), MIN_COMPACTION_LAG, MAX_COMPACTION_LAG).map_err(invalid)
    }
}

/// Requires that `low` is at most `high`.
pub(super) fn ordered(layers: Layers, low: &'static Setting, high: &'static Setting) -> Result<(), String> {
    let name = |setting: &Setting| layers.topic.and(setting.topic).or(setting.broker).unwrap_or_default();
    let (low_value, high_value) = (layers.get::<i64>(low), layers.get::<i64>(high));
    if low_value > high_value {
        return Err(format!("{} ({low_value}) must not exceed {} ({high_value})", name(low), name(high)));
    }
    Ok(())
}

fn invalid(message: String) -> Refusal {
    Refusal::new(ErrorCode::InvalidConfig, message)
}
