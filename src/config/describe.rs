//! Lists settings as DescribeConfigs and CreateTopics report them, sorted by name.

use super::layers::{Layers, Source};
use super::setting::{Alias, Setting, ValueType};
use super::{Overrides, Settings, table};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Described {
    pub name: &'static str,
    pub value: Option<String>,
    pub source: Source,
    pub value_type: ValueType,
    pub read_only: bool,
    pub sensitive: bool,
    pub text: &'static str,
    /// Every place that gives the setting a value, the one in force first.
    pub synonyms: Vec<Synonym>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Synonym {
    pub name: &'static str,
    pub value: Option<String>,
    pub source: Source,
}

impl Settings {
    /// Every setting of a topic with these overrides and this many replicas.
    pub fn describe_topic(&self, overrides: &Overrides, replicas: usize) -> Vec<Described> {
        let layers = self.layers(Some(overrides));
        sorted(table::all().filter_map(|setting| {
            let mut described = describe(layers, setting, Alias { name: setting.topic?, scale: 1 });
            if setting.topic == table::MIN_INSYNC.topic && described.source == Source::Default {
                described.value = Some(self.topic_defaults.min_insync_replicas(replicas).to_string());
            }
            (!setting.hidden || described.value.is_some()).then_some(described)
        }))
    }

    /// Every setting of this node.
    pub fn describe_broker(&self) -> Vec<Described> {
        sorted(broker_settings(self.layers(None)))
    }

    /// The dynamic defaults of the whole cluster: only those that are set.
    pub fn describe_cluster(&self) -> Vec<Described> {
        let unset = Overrides::new();
        let layers = Layers { node: &unset, ..self.layers(None) };
        let set = broker_settings(layers).filter(|described| self.cluster.contains_key(described.name));
        sorted(set.map(|mut described| {
            described.synonyms.retain(|synonym| synonym.source == Source::DynamicCluster);
            described
        }))
    }
}

fn broker_settings(layers: Layers) -> impl Iterator<Item = Described> {
    table::all()
        .flat_map(move |setting| setting.broker_names().map(move |name| describe(layers, setting, name)))
}

/// Under an alias with a coarser unit, a value that is not a whole number of those units is null.
pub(super) fn describe(layers: Layers, setting: &'static Setting, under: Alias) -> Described {
    let shown = |value: String| (!setting.sensitive).then_some(value);
    let in_unit = |value: String| match value.parse::<i64>() {
        Ok(count) if count > 0 && under.scale > 1 => {
            (count % under.scale == 0).then(|| (count / under.scale).to_string())
        }
        _ => Some(value),
    };
    let in_force = layers.find(setting).next();
    let changeable = layers.topic.is_some() || (setting.dynamic && setting.broker == Some(under.name));
    Described {
        name: under.name,
        value: in_force.as_ref().and_then(|found| in_unit(found.value())).and_then(shown),
        source: in_force.map_or(Source::Default, |found| found.source),
        value_type: if under.scale > 1 { ValueType::Int } else { setting.kind.value_type() },
        read_only: !changeable,
        sensitive: setting.sensitive,
        text: setting.text,
        synonyms: layers
            .find(setting)
            .map(|found| Synonym { name: found.under.name, value: shown(found.text), source: found.source })
            .collect(),
    }
}

fn sorted(settings: impl Iterator<Item = Described>) -> Vec<Described> {
    let mut settings = Vec::from_iter(settings);
    settings.sort_unstable_by_key(|described| described.name);
    settings
}
