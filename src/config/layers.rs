//! Finds a setting's value among the places that may set it, and reads it as a Rust type.
//!
//! Values were checked when they were set. One that this release cannot read, stored by another release,
//! counts as unset.

use std::str::FromStr;
use std::time::Duration;

use super::Overrides;
use super::setting::{Alias, Setting, items};

/// Where a value was set, numbered as DescribeConfigs sends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub enum Source {
    Topic = 1,
    DynamicBroker = 2,
    DynamicCluster = 3,
    Static = 4,
    Default = 5,
}

#[derive(Clone, Copy)]
pub(super) struct Layers<'a> {
    pub topic: Option<&'a Overrides>,
    pub node: &'a Overrides,
    pub cluster: &'a Overrides,
    pub at_start: &'a Overrides,
}

/// A value, under the name and in the unit that it was set with.
pub(super) struct Found {
    pub under: Alias,
    pub text: String,
    pub source: Source,
}

impl Found {
    /// The value in the setting's own unit. -1 means "no limit" in every unit.
    pub fn value(&self) -> String {
        match self.text.parse::<i64>() {
            Ok(count) if count > 0 && self.under.scale > 1 => {
                count.saturating_mul(self.under.scale).to_string()
            }
            _ => self.text.clone(),
        }
    }
}

impl<'a> Layers<'a> {
    /// Every value that `setting` has, the one in force first.
    pub fn find(self, setting: &'static Setting) -> impl Iterator<Item = Found> {
        let look = move |values: &'a Overrides, under: Alias, source| {
            setting.kind.parse(values.get(under.name)?).map(|text| Found { under, text, source })
        };
        let own_unit = |name| Alias { name, scale: 1 };
        let on_topic = self.topic.zip(setting.topic);
        let on_topic = on_topic.and_then(|(values, name)| look(values, own_unit(name), Source::Topic));
        let broker_layers = [
            (self.node, Source::DynamicBroker),
            (self.cluster, Source::DynamicCluster),
            (self.at_start, Source::Static),
        ];
        let on_broker = broker_layers.into_iter().flat_map(move |(values, source)| {
            setting.broker_names().filter_map(move |under| look(values, under, source))
        });
        let default = setting.broker.or(setting.topic).zip(setting.default);
        let default = default.map(|(name, text)| Found {
            under: own_unit(name),
            text: text.into(),
            source: Source::Default,
        });
        on_topic.into_iter().chain(on_broker).chain(default)
    }

    /// The value, unless only the default gives one.
    pub fn explicit<T: FromStr>(self, setting: &'static Setting) -> Option<T> {
        self.find(setting).next().filter(|found| found.source != Source::Default)?.value().parse().ok()
    }

    /// The value, unless there is none or it does not fit `T`, as -1 does not fit an unsigned type.
    pub fn optional<T: FromStr>(self, setting: &'static Setting) -> Option<T> {
        self.find(setting).next()?.value().parse().ok()
    }

    pub fn get<T: FromStr>(self, setting: &'static Setting) -> T {
        self.optional(setting)
            .expect("the table gives this setting a default, and a range that fits its field")
    }

    pub fn list(self, setting: &'static Setting) -> Vec<String> {
        items(&self.optional::<String>(setting).unwrap_or_default()).map(str::to_owned).collect()
    }

    pub fn lists(self, setting: &'static Setting, item: &str) -> bool {
        self.list(setting).iter().any(|listed| listed == item)
    }

    pub fn millis(self, setting: &'static Setting) -> Duration {
        Duration::from_millis(self.get(setting))
    }

    /// A limit, which both a negative number and the largest one turn off.
    pub fn limit(self, setting: &'static Setting) -> Option<u64> {
        self.optional(setting).filter(|&limit| limit < i64::MAX as u64)
    }

    pub fn time_limit(self, setting: &'static Setting) -> Option<Duration> {
        self.limit(setting).map(Duration::from_millis)
    }
}
