//! Kafka's broker settings that are not in our table. Knowing them tells a misspelling from a setting that
//! has no meaning here, and both from one that asks for protection which we cannot give.

use super::table;

const IGNORED: &str = include_str!("kafka_ignored.txt");
const SECURITY: &str = include_str!("kafka_security.txt");

/// Families that belong to plug-ins, to ZooKeeper or to features that are not built.
const IGNORED_PREFIXES: &[&str] = &[
    "config.providers.",
    "confluent.",
    "group.share.",
    "group.streams.",
    "remote.log.",
    "rlmm.config.",
    "rsm.config.",
    "share.coordinator.",
    "zookeeper.",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Foreign {
    Ignored,
    Security,
}

pub fn names() -> impl Iterator<Item = &'static str> {
    IGNORED.lines().chain(SECURITY.lines())
}

/// Whether a plug-in's setting names the class whose work is built in.
pub fn asks_for_nothing(value: &str) -> bool {
    const BUILT_IN: [&str; 4] = [
        "",
        "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder",
        "org.apache.kafka.common.security.oauthbearer.BrokerJwtValidator",
        "org.apache.kafka.common.security.oauthbearer.DefaultJwtValidator",
    ];
    BUILT_IN.contains(&value)
}

/// Whether `name` gives a listener a setting that neither we nor Kafka have.
pub fn is_misspelt_for_listener(name: &str) -> bool {
    let Some(rest) = name.strip_prefix("listener.name.") else { return false };
    let mut known = names().chain(table::all().filter_map(|setting| setting.broker));
    !known.any(|each| rest.ends_with(each)) && !IGNORED_PREFIXES.iter().any(|&family| rest.contains(family))
}

pub fn classify(name: &str) -> Option<Foreign> {
    if let Some(of_listener) = name.strip_prefix("listener.name.") {
        let guards = SECURITY.lines().any(|known| of_listener.ends_with(known));
        return Some(if guards { Foreign::Security } else { Foreign::Ignored });
    }
    if SECURITY.lines().any(|known| known == name) {
        return Some(Foreign::Security);
    }
    let in_family = IGNORED_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    (in_family || IGNORED.lines().any(|known| known == name)).then_some(Foreign::Ignored)
}
