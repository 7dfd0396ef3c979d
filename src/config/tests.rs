use std::collections::BTreeSet;
use std::time::Duration;

use super::setting::{Alias, Kind, Setting};
use super::*;
use crate::types::{ErrorCode, Failure, NodeId};

/// The settings that Kafka 4's distribution sets for one node.
const KAFKA_FILE: &str = "\
process.roles=broker,controller
node.id=1
controller.quorum.bootstrap.servers=localhost:9093
listeners=PLAINTEXT://:9092,CONTROLLER://:9093
inter.broker.listener.name=PLAINTEXT
advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
num.network.threads=3
num.io.threads=8
socket.send.buffer.bytes=102400
socket.receive.buffer.bytes=102400
socket.request.max.bytes=104857600
log.dirs=/tmp/kraft-combined-logs
num.partitions=1
num.recovery.threads.per.data.dir=1
offsets.topic.replication.factor=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.retention.hours=168
log.segment.bytes=1073741824
log.retention.check.interval.ms=300000
";

fn load(
    file: impl AsRef<[u8]>,
    variables: &[(&str, &str)],
    flags: &[(&str, &str)],
) -> Result<Loaded, Failure> {
    let temporary = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&temporary, file).unwrap();
    let variables = variables.iter().map(|&(name, value)| (name.into(), value.into()));
    Settings::load(Some(temporary.path()), variables, overrides(flags))
}

fn refusal(file: &str) -> String {
    load(file, &[], &[]).unwrap_err().to_string()
}

fn overrides(pairs: &[(&str, &str)]) -> Overrides {
    pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

fn entry(listing: Vec<Described>, name: &str) -> Described {
    listing.into_iter().find(|described| described.name == name).unwrap()
}

#[test]
fn the_table_has_distinct_names_and_defaults_in_range() {
    let (mut brokers, mut topics) = (BTreeSet::from_iter(foreign::names()), BTreeSet::new());
    for setting in table::all() {
        assert!(setting.broker_names().all(|alias| brokers.insert(alias.name)), "{setting:?}");
        assert!(setting.topic.is_none_or(|name| topics.insert(name)), "{setting:?}");
        assert_eq!(setting.default.and_then(|value| setting.kind.parse(value)).as_deref(), setting.default);
    }
}

#[test]
fn both_ends_of_every_range_fit_their_field() {
    for setting in table::all() {
        let Kind::Whole(_, min, max) = setting.kind else { continue };
        for value in [min, max].map(|end| end.to_string()) {
            let names = setting.broker_names().map(|alias| alias.name).chain(setting.topic);
            for name in names {
                let set = overrides(&[(name, &value)]);
                let settings = Settings::default().with_dynamic(&set, &Overrides::new());
                settings.topic(&set);
                let listings = [settings.describe_broker(), settings.describe_topic(&set, 1)].concat();
                assert!(
                    listings.iter().any(|d| d.name == name && d.source != Source::Default),
                    "{name}={value}"
                );
            }
        }
    }
}

#[test]
fn defaults_are_synced_and_on_loopback() {
    let settings = Settings::default();
    let [listener] = &settings.broker().listeners[..] else { panic!("one listener") };
    assert_eq!(listener.bind.to_string(), "127.0.0.1:9092");
    assert_eq!(settings.broker().groups.initial_rebalance_delay, Duration::from_millis(100));
    let topic = settings.topic(&Overrides::new());
    assert!(!topic.write_caching && topic.delete && !topic.compact);
    assert_eq!((topic.retention, topic.retention_bytes), (Some(Duration::from_secs(7 * 86_400)), None));
    assert_eq!([1, 2, 3, 5].map(|replicas| topic.min_insync_replicas(replicas)), [1, 1, 2, 3]);
}

#[test]
fn kafkas_own_file_loads_and_lists_what_it_ignores_once() {
    let Loaded { settings, notes } = load(KAFKA_FILE, &[], &[]).unwrap();
    let [listener] = &settings.broker().listeners[..] else { panic!("one listener") };
    assert_eq!(listener.bind.to_string(), "0.0.0.0:9092");
    assert_eq!(listener.advertised.to_string(), "localhost:9092");
    assert_eq!(settings.broker().send_buffer_bytes, Some(102_400));
    assert_eq!(notes.iter().filter(|note| note.contains("num.io.threads")).count(), 1);
    assert!(notes.iter().any(|note| note.contains("peer listener stays on 127.0.0.1:9093")));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = format!("{KAFKA_FILE}broker.rack=Zürich\n");
    let read = |bytes: Vec<u8>| load(bytes, &[], &[]).unwrap().settings.describe_broker();
    let expected = read(clean.clone().into());
    assert_eq!(entry(expected.clone(), "broker.rack").value.unwrap(), "Zürich");
    for variant in [
        format!("\u{feff}{clean}").into(),
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', " \t\n\n  ").into(),
        clean.replace('=', " = ").into(),
        clean.trim_end().into(),
        format!("{}\\", clean.trim_end()).into(),
        [b"# caf\xe9\n", clean.as_bytes()].concat(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        assert_eq!(read(variant), expected);
    }
    assert!(load(b"log.dirs=/caf\xe9", &[], &[]).unwrap_err().cause.contains("not UTF-8"));
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let file = "num.partitions=2\nnode.id=2\nbroker.rack=a\nlog.retention.ms=5";
    let variables =
        [("PENSTOCK_NUM_PARTITIONS", "3"), ("PENSTOCK_NODE_ID", "3"), ("PENSTOCK_PORT", "tcp://x:1")];
    let loaded = load(file, &variables, &[("num.partitions", "4"), ("log.retention.hours", "1")]).unwrap();
    let broker = loaded.settings.broker();
    assert_eq!((broker.num_partitions, broker.node_id, broker.rack.as_deref()), (4, NodeId(3), Some("a")));
    assert_eq!(loaded.settings.topic(&Overrides::new()).retention, Some(Duration::from_secs(3600)));
    assert_eq!(loaded.notes, [""; 0]);
}

#[test]
fn a_misspelt_name_gets_the_nearest_one() {
    let message = refusal("node.id=1\nnum.partitons=3");
    assert!(message.contains("line 2") && message.contains("did you mean num.partitions?"), "{message}");
    assert!(refusal("retention.ms=1").contains("did you mean log.retention.ms?"));
    assert!(refusal("authoriser.class.name=x").contains("did you mean authorizer.class.name?"));
    let notes = load("", &[("PENSTOCK_NUM_PARTITONS", "3")], &[]).unwrap().notes;
    assert!(notes[0].contains("PENSTOCK_NUM_PARTITIONS"));
}

#[test]
fn what_cannot_be_honoured_stops_the_start() {
    for (file, cause) in [
        ("listeners=OUTSIDE://:1", "has no protocol"),
        ("create.topic.policy.class.name=hunter2", "cannot be honoured"),
        ("process.roles=controller", "serves clients"),
        ("process.roles=broker", "would be a voter"),
        (
            "controller.quorum.voters=1@a:1,2@b:1",
            "node 2 is at b:1, and a cluster across hosts needs a shared secret",
        ),
        ("controller.quorum.voters=1@a:1,1@b:1", "two nodes have the id 1"),
        ("controller.quorum.voters=1@a:1,2@a:1", "two nodes have the address a:1"),
        ("controller.quorum.voters=a:1", "not ID@HOST:PORT"),
        ("controller.quorum.voters=1@0.0.0.0:1", "cannot dial"),
        ("controller.quorum.bootstrap.servers=b:1", "not this node"),
        (
            "controller.quorum.voters=1@localhost:1,2@localhost:2\nlisteners=SASL_PLAINTEXT://:3",
            "ACLs are on",
        ),
        ("ssl.keystore.key=-----BEGIN PRIVATE KEY-----\n+hunter2\n-----END PRIVATE KEY-----", "cut off"),
        ("ssl.keystore.key=\n-----BEGIN PRIVATE KEY-----\n+hunter2\n-----END PRIVATE KEY-----", "cut off"),
        (r"ssl.key.location=-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----", "not PEM text"),
        ("peer.listen=9093", "not HOST:PORT"),
        ("peer.listen=:9093\npeer.secret.file=f", "its address is not known"),
        ("log.dirs=\"/a\"", "in quotes"),
        ("log.dirs=", "0 directories"),
        ("listeners=CONTROLLER://:1", "no listener for clients"),
        ("listeners=localhost", "not HOST:PORT"),
        ("listeners=a:1,b:2", "two listeners"),
        ("advertised.listeners=B://b:1", "not in listeners"),
        ("num.partitions=3 # three", "whole number"),
        ("group.max.session.timeout.ms=1", "must not exceed"),
    ] {
        let message = refusal(file);
        assert!(message.contains(cause) && !message.contains("hunter2"), "{file}: {message}");
    }
    load("authorizer.class.name=\nsecurity.inter.broker.protocol=PLAINTEXT", &[], &[]).unwrap();
}

#[test]
fn the_peer_listener_follows_from_the_flags_or_from_kafkas_settings() {
    let peers = "controller.quorum.voters=1@one:1,2@two:2\npeer.secret.file=f";
    let kafka = "listeners=PLAINTEXT://:9092,CONTROLLER://:7";
    for (file, expected) in [
        (String::new(), None),
        ("peer.listen=localhost:5".into(), Some("localhost:5 as localhost:5")),
        (peers.into(), Some("one:1 as one:1")),
        (format!("{peers}\nnode.id=3\nprocess.roles=broker"), Some("127.0.0.1:9093 as 127.0.0.1:9093")),
        (format!("{peers}\n{kafka}"), Some("0.0.0.0:7 as one:1")),
        (format!("{peers}\n{kafka}\npeer.listen=:8"), Some("0.0.0.0:8 as one:1")),
        (format!("{kafka}\ncontroller.quorum.voters=1@one:7"), Some("127.0.0.1:7 as 127.0.0.1:7")),
    ] {
        let listener = load(&file, &[], &[]).unwrap().settings.broker().cluster.listener.clone();
        let found = listener.map(|listener| format!("{} as {}", listener.bind, listener.advertised));
        assert_eq!(found.as_deref(), expected, "{file}");
    }
}

#[test]
fn a_wildcard_listener_advertises_the_address_that_the_client_used() {
    let advertised = |listeners, local: &str| {
        let settings = Settings::from_pairs([("listeners", listeners)]).unwrap();
        settings.broker().listeners[0].advertised_to(local.parse().unwrap()).to_string()
    };
    assert_eq!(advertised("0.0.0.0:0", "127.0.0.2:4000"), "127.0.0.2:4000");
    assert_eq!(advertised("[::]:1", "[::1]:1"), "[::1]:1");
    assert_eq!(advertised("[::]:1", "[::ffff:127.0.0.1]:1"), "127.0.0.1:1");
    assert_eq!(advertised("localhost:0", "127.0.0.1:4000"), "localhost:4000");
}

#[test]
fn a_topic_beats_the_node_the_cluster_and_the_start() {
    let at_start =
        Settings::from_pairs([("log.retention.hours", "2"), ("log.retention.minutes", "1")]).unwrap();
    assert_eq!(at_start.topic(&Overrides::new()).retention, Some(Duration::from_secs(60)));
    let [cluster, node] = ["30", "20"].map(|value| overrides(&[("log.retention.ms", value)]));
    let settings = at_start.with_dynamic(&cluster, &node);
    assert_eq!(settings.topic(&Overrides::new()).retention, Some(Duration::from_millis(20)));
    let topic = overrides(&[("retention.ms", "-1")]);
    assert_eq!(settings.topic(&topic).retention, None);

    let described = entry(settings.describe_topic(&topic, 1), "retention.ms");
    let chain =
        Vec::from_iter(described.synonyms.iter().map(|s| (s.name, s.value.as_deref().unwrap(), s.source)));
    let expected = [
        ("retention.ms", "-1", Source::Topic),
        ("log.retention.ms", "20", Source::DynamicBroker),
        ("log.retention.ms", "30", Source::DynamicCluster),
        ("log.retention.minutes", "1", Source::Static),
        ("log.retention.hours", "2", Source::Static),
        ("log.retention.ms", "604800000", Source::Default),
    ];
    assert_eq!(chain, expected);
    let [in_cluster] = &settings.describe_cluster()[..] else { panic!("one default") };
    assert_eq!((in_cluster.name, in_cluster.value.as_deref()), ("log.retention.ms", Some("30")));
    assert_eq!(entry(Settings::default().describe_broker(), "log.retention.hours").value.unwrap(), "168");
}

#[test]
fn changes_at_run_time_are_checked_and_spelt_one_way() {
    assert_eq!(Scope::Topic.parse("cleanup.policy", " compact , delete,compact").unwrap(), "compact,delete");
    assert_eq!(Scope::Topic.parse("preallocate", "TRUE").unwrap(), "true");
    for (scope, name, value, code) in [
        (Scope::Topic, "remote.storage.enable", "true", ErrorCode::InvalidConfig),
        (Scope::Topic, "compression.gzip.level", "0", ErrorCode::InvalidConfig),
        (Scope::Topic, "min.cleanable.dirty.ratio", "NaN", ErrorCode::InvalidConfig),
        (Scope::Topic, "segment.bytes", "2147483648", ErrorCode::InvalidConfig),
        (Scope::Topic, "log.retention.ms", "1", ErrorCode::InvalidConfig),
        (Scope::Broker, "num.io.threads", "1", ErrorCode::InvalidConfig),
        (Scope::Broker, "log.retention.hours", "1", ErrorCode::InvalidRequest),
        (Scope::Broker, "node.id", "1", ErrorCode::InvalidRequest),
        (Scope::Broker, "message.max.bytes", "-1", ErrorCode::InvalidRequest),
    ] {
        assert_eq!(scope.parse(name, value).unwrap_err().code, code, "{name}");
    }
}

#[test]
fn a_stored_value_counts_however_it_is_spelt() {
    let topic = overrides(&[("min.compaction.lag.ms", " 5"), ("max.compaction.lag.ms", "+4 ")]);
    let refusal = Settings::default().check_together(&topic).unwrap_err();
    assert!(refusal.to_string().contains("(5) must not exceed max.compaction.lag.ms (4)"), "{refusal}");
}

#[test]
fn a_sensitive_value_is_never_shown() {
    const SECRET: &Setting = &Setting { sensitive: true, ..Setting::new(Some("secret"), None, Kind::Text) };
    let (unset, set) = (Overrides::new(), overrides(&[("secret", "hunter2")]));
    let layers = Layers { topic: None, node: &unset, cluster: &unset, at_start: &set };
    let described = describe::describe(layers, SECRET, Alias { name: "secret", scale: 1 });
    assert_eq!(described.source, Source::Static);
    assert!(!format!("{described:?} {:?}", SECRET.parse("secret", "hunter2\0")).contains("hunter2"));
}
