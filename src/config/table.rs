//! Every setting. A row's comment is its text in DescribeConfigs and in `docs/settings.md`.

use super::setting::Kind::{
    self, AnyCaseOf, Bool, GzipLevel, List, ListOf, OneOf, Ratio, Replicas, Text, Unbuilt,
};
use super::setting::{Alias, Setting, ValueType};

macro_rules! table {
    ($($title:literal { $($(#[doc = $text:literal])+ $name:ident = $row:expr;)+ })+) => {
        $($(pub const $name: &Setting = &Setting { text: concat!($($text),+).trim_ascii(), ..$row };)+)+

        pub const SECTIONS: &[(&str, &[&Setting])] = &[$(($title, &[$($name),+])),+];
    };
}

pub(super) use table;

/// Those of security come before the last, which has no effect.
pub fn sections() -> impl Iterator<Item = &'static (&'static str, &'static [&'static Setting])> {
    let (first, last) = SECTIONS.split_at(SECTIONS.len() - 1);
    first.iter().chain(super::security::table::SECTIONS).chain(last)
}

pub fn all() -> impl Iterator<Item = &'static Setting> {
    sections().flat_map(|(_, settings)| settings.iter().copied())
}

pub const fn broker(name: &'static str, kind: Kind) -> Setting {
    Setting::new(Some(name), None, kind)
}

const fn topic(name: &'static str, kind: Kind) -> Setting {
    Setting::new(None, Some(name), kind)
}

/// A topic setting, and the broker setting that gives its default.
const fn both(topic: &'static str, broker: &'static str, kind: Kind) -> Setting {
    Setting::new(Some(broker), Some(topic), kind)
}

const fn alias(name: &'static str, scale: i64) -> Alias {
    Alias { name, scale }
}

const fn short(min: i64) -> Kind {
    Kind::Whole(ValueType::Short, min, i16::MAX as i64)
}

pub const fn int(min: i64) -> Kind {
    between(min, i32::MAX as i64)
}

pub const fn between(min: i64, max: i64) -> Kind {
    Kind::Whole(ValueType::Int, min, max)
}

pub const fn long(min: i64) -> Kind {
    Kind::Whole(ValueType::Long, min, i64::MAX)
}

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const NEVER: &str = "9223372036854775807";
const WEEK: &str = "604800000";
const DAY: &str = "86400000";

table! {
    "Node" {
        /// This node's id. A data directory keeps the id that it was made with.
        NODE_ID = broker("node.id", int(0)).default("1").aliases(&[alias("broker.id", 1)]);
        /// The rack or zone that clients are told this node is in.
        RACK = broker("broker.rack", Text);
        /// The data directories, up to 64, usually one on each disk. The first also holds the metadata.
        LOG_DIRS = broker("log.dirs", List).default("./penstock-data").aliases(&[alias("log.dir", 1)]);
        /// How many shards to run. Unset, it follows the CPU affinity mask and the cgroup's quota.
        CORES = broker("cores", between(1, 1024));
        /// Every node is a broker. One that lacks `controller` must not be among the voters.
        PROCESS_ROLES = broker("process.roles", ListOf(&["broker", "controller"])).default("broker,controller");
        /// The metadata quorum's voters, as `ID@HOST:PORT` (`--peers`). A node that is not listed joins as a plain
        /// broker. Once a node is in a cluster, the stored membership counts.
        VOTERS = broker("controller.quorum.voters", List).default("");
        /// Is not used beside `controller.quorum.voters`, and may otherwise name only this node.
        BOOTSTRAP_SERVERS = broker("controller.quorum.bootstrap.servers", List).default("");
        /// Where to listen for other nodes, as `HOST:PORT` (`--peer-listen`). Unset, it is the controller's listener,
        /// or this node's address among the voters, or 127.0.0.1:9093. With none of these and no voters, a lone
        /// node does not listen.
        PEER_LISTEN = broker("peer.listen", Text);
        /// A file with the secret that nodes prove to each other. Without it, peers stay on loopback, and a node with ACLs has none.
        PEER_SECRET_FILE = broker("peer.secret.file", Text);
        /// How the node's own log is written: as lines for people, or as one JSON object a line.
        LOGGING_FORMAT = broker("logging.format", AnyCaseOf(&["text", "json"])).default("text");
    }
    "HTTP" {
        /// Where the console, the metrics and the health probes are served, as `HOST:PORT`, or `off` (`--http`). If
        /// this is unset and the default port is taken, the node runs without them.
        HTTP_LISTEN = broker("http.listen", Text).default("127.0.0.1:9095");
        /// Whether that port speaks HTTPS, with the node's certificate or the one under `listener.name.http.`.
        HTTP_TLS = broker("http.tls", Bool).default("false");
        /// Whether `/metrics` needs a user who may describe the cluster, where ACLs are on.
        METRICS_LOGIN = broker("http.metrics.login", Bool).default("true");
        /// More addresses under which browsers and scrapers reach that port, such as `https://kafka.example.com`.
        CONSOLE_ORIGINS = broker("console.origins", List);
        /// Whether a console without logins is served beyond loopback, which gives everyone there full control.
        CONSOLE_OPEN = broker("console.open", Bool).default("false");
    }
    "Connections" {
        /// Where to listen, as `NAME://HOST:PORT`. An empty host means every IPv4 interface, and port 0 any free
        /// port. With no name, it is `PLAINTEXT`.
        LISTENERS = broker("listeners", List).default("PLAINTEXT://127.0.0.1:9092");
        /// The address that each listener gives to clients, as `NAME://HOST:PORT`. Unset, it is the listener's own,
        /// or for a listener on every interface the address that the client connected to.
        ADVERTISED_LISTENERS = broker("advertised.listeners", List);
        /// The listeners that are for other nodes. The first stands for `peer.listen`.
        CONTROLLER_LISTENERS = broker("controller.listener.names", List).default("CONTROLLER");
        /// Each listener's protocol, as `NAME:PROTOCOL`: `PLAINTEXT`, `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`.
        PROTOCOL_MAP = broker("listener.security.protocol.map", Text).default("PLAINTEXT:PLAINTEXT");
        /// The largest request. A larger one closes its connection.
        REQUEST_MAX_BYTES = broker("socket.request.max.bytes", int(1)).default("104857600");
        /// Each socket's send buffer. With -1 the kernel sizes it.
        SEND_BUFFER = broker("socket.send.buffer.bytes", int(-1)).default("-1");
        /// Each socket's receive buffer. With -1 the kernel sizes it.
        RECEIVE_BUFFER = broker("socket.receive.buffer.bytes", int(-1)).default("-1");
        /// How many connections may wait to be accepted.
        LISTEN_BACKLOG = broker("socket.listen.backlog.size", int(1)).default("4096");
        /// How long a connection may be silent before it is closed. -1 is no limit.
        MAX_IDLE = broker("connections.max.idle.ms", long(-1)).default("600000");
        /// The most client connections that the node holds.
        MAX_CONNECTIONS = broker("max.connections", int(0)).default("100000").dynamic();
        /// The most record bytes in a fetch reply. Its first batch may be larger.
        FETCH_MAX_BYTES = broker("fetch.max.bytes", int(1024)).default("57671680");
        /// The most fetch sessions that the node keeps.
        FETCH_SESSIONS = broker("max.incremental.fetch.session.cache.slots", int(0)).default("1000");
        /// The most partitions in one page of DescribeTopicPartitions.
        PARTITIONS_PER_PAGE = broker("max.request.partition.size.limit", int(1)).default("2000");
    }
    "Making topics" {
        /// Whether a client that asks for a missing topic may create it.
        AUTO_CREATE = broker("auto.create.topics.enable", Bool).default("true");
        /// Whether topics can be deleted.
        DELETE_TOPICS = broker("delete.topic.enable", Bool).default("true");
        /// A new topic's partitions, when its creator gives no count.
        NUM_PARTITIONS = broker("num.partitions", int(1)).default("1");
        /// A new topic's replicas, when its creator gives no count. Unset, it is the number of brokers, up to 3.
        REPLICATION_FACTOR = broker("default.replication.factor", Kind::Whole(ValueType::Int, 1, i16::MAX as i64)).default("1");
        /// The most partitions in one topic.
        PARTITIONS_PER_TOPIC = broker("max.partitions.per.topic", between(1, 1_000_000)).default("100000").dynamic();
        /// The most partition replicas on one node. Internal topics are made even past it.
        PARTITIONS_PER_NODE = broker("max.partitions.per.node", between(1, 10_000_000)).default("200000").dynamic();
    }
    "Writing" {
        /// Whether `acks=all` is answered from the page cache, with no sync. On the broker it also covers offset
        /// commits. Metadata is always synced.
        WRITE_CACHING = both("write.caching", "write.caching", Bool).default("false");
        /// Sync a partition after this many records, whatever its producers asked for.
        FLUSH_MESSAGES = both("flush.messages", "log.flush.interval.messages", long(1)).default(NEVER);
        /// Sync a partition once a record has been unsynced for this long.
        FLUSH_MS = both("flush.ms", "log.flush.interval.ms", long(0)).default(NEVER)
            .aliases(&[alias("log.flush.scheduler.interval.ms", 1)]);
        /// The fewest in-sync replicas with which `acks=all` is accepted. Unset, it is a majority of three or more
        /// replicas, otherwise 1.
        MIN_INSYNC = both("min.insync.replicas", "min.insync.replicas", int(1)).default("1");
        /// The largest record batch, as it is stored.
        MAX_MESSAGE_BYTES = both("max.message.bytes", "message.max.bytes", int(0)).default("1048588");
        /// The largest record in a compressed batch, once it is decompressed.
        MAX_DECOMPRESSED = both("max.decompressed.message.bytes", "max.decompressed.message.bytes",
            between(1, 2_147_483_639)).default("2147483639");
        /// The codec of stored batches. `producer` keeps each batch as it came.
        COMPRESSION = both("compression.type", "compression.type",
            OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"])).default("producer");
        /// The level at which the broker compresses with gzip. -1 is the codec's own choice.
        GZIP_LEVEL = both("compression.gzip.level", "compression.gzip.level", GzipLevel).default("-1");
        /// The level at which the broker compresses with zstd.
        ZSTD_LEVEL = both("compression.zstd.level", "compression.zstd.level", between(-131_072, 22)).default("3");
        /// Whether records keep the producer's time or get the broker's.
        TIMESTAMP_TYPE = both("message.timestamp.type", "log.message.timestamp.type",
            OneOf(&["CreateTime", "LogAppendTime"])).default("CreateTime");
        /// How far a producer's timestamp may lie behind the broker's clock.
        TIMESTAMP_BEFORE = both("message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms", long(0))
            .default(NEVER);
        /// How far a producer's timestamp may lie ahead of the broker's clock.
        TIMESTAMP_AFTER = both("message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", long(0))
            .default("3600000");
        /// How long a partition remembers an idempotent producer that has gone quiet.
        PRODUCER_EXPIRY = broker("producer.id.expiration.ms", int(1)).default(DAY).dynamic();
    }
    "Replication" {
        /// How long a follower may stay behind before it leaves the in-sync set. One whose node has died or gone
        /// silent leaves much sooner.
        REPLICA_LAG = broker("replica.lag.time.max.ms", long(1)).default("30000");
        /// Whether a replica that may lack acknowledged records is elected when no other can be.
        UNCLEAN_ELECTION = both("unclean.leader.election.enable", "unclean.leader.election.enable", Bool)
            .default("false");
        /// Whether a partition's first replica takes the leadership back once it is in sync.
        RETURN_LEADERS = broker("auto.leader.rebalance.enable", Bool).default("true").dynamic();
        /// Set, a consumer that gives its `client.rack` reads from an in-sync replica in that rack.
        REPLICA_SELECTOR = broker("replica.selector.class",
            OneOf(&["org.apache.kafka.common.replica.RackAwareReplicaSelector"]));
        /// The replicas that `leader.replication.throttled.rate` limits while they lead.
        LEADER_THROTTLE = topic("leader.replication.throttled.replicas", Replicas).default("");
        /// The replicas that `follower.replication.throttled.rate` limits while they follow.
        FOLLOWER_THROTTLE = topic("follower.replication.throttled.replicas", Replicas).default("");
        /// The bytes a second that this node's throttled leaders send to followers that are not in sync.
        LEADER_RATE = broker("leader.replication.throttled.rate", long(0)).default(NEVER).dynamic().hidden();
        /// The bytes a second that this node's throttled followers receive while they are not in sync.
        FOLLOWER_RATE = broker("follower.replication.throttled.rate", long(0)).default(NEVER).dynamic().hidden();
        /// The bytes a second that this node copies between its own data directories.
        LOG_DIRS_RATE = broker("replica.alter.log.dirs.io.max.bytes.per.second", long(0)).default(NEVER)
            .dynamic().hidden();
    }
    "Segments and retention" {
        /// The size at which a partition starts a new segment.
        SEGMENT_BYTES = both("segment.bytes", "log.segment.bytes", int(1_048_576)).default("1073741824");
        /// Replaces `segment.bytes`, and may be smaller than its minimum. It is meant for tests.
        INTERNAL_SEGMENT_BYTES = topic("internal.segment.bytes", int(1)).hidden();
        /// The age at which a partition starts a new segment.
        SEGMENT_MS = both("segment.ms", "log.roll.ms", long(1)).default(WEEK).aliases(&[alias("log.roll.hours", HOUR)]);
        /// The most that is taken off `segment.ms` at random, so that partitions do not roll together.
        SEGMENT_JITTER = both("segment.jitter.ms", "log.roll.jitter.ms", long(0)).default("0")
            .aliases(&[alias("log.roll.jitter.hours", HOUR)]);
        /// `delete` drops old segments, and `compact` keeps each key's last value. An empty list keeps everything.
        CLEANUP_POLICY = both("cleanup.policy", "log.cleanup.policy", ListOf(&["compact", "delete"])).default("delete");
        /// How long records are kept under `delete`. -1 is no limit.
        RETENTION_MS = both("retention.ms", "log.retention.ms", long(-1)).default(WEEK)
            .aliases(&[alias("log.retention.minutes", MINUTE), alias("log.retention.hours", HOUR)]);
        /// How many bytes a partition keeps under `delete`. -1 is no limit.
        RETENTION_BYTES = both("retention.bytes", "log.retention.bytes", long(i64::MIN)).default("-1");
        /// How often retention is applied.
        RETENTION_CHECK = broker("log.retention.check.interval.ms", long(1)).default("300000");
    }
    "Compaction" {
        /// How long a tombstone outlives the compaction that first saw it.
        DELETE_RETENTION = both("delete.retention.ms", "log.cleaner.delete.retention.ms", long(0)).default(DAY);
        /// How old a record must be before compaction may remove it.
        MIN_COMPACTION_LAG = both("min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", long(0)).default("0");
        /// The age of an uncompacted record that starts a compaction, whatever the dirty ratio.
        MAX_COMPACTION_LAG = both("max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", long(1)).default(NEVER);
        /// The uncompacted share of a partition's bytes that starts a compaction.
        DIRTY_RATIO = both("min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", Ratio).default("0.5");
        /// Whether this node compacts at all.
        CLEANER_ENABLE = broker("log.cleaner.enable", Bool).default("true");
        /// The node's memory for the keys of running compactions.
        CLEANER_BUFFER = broker("log.cleaner.dedupe.buffer.size", long(1024)).default("134217728").dynamic();
        /// How long to wait when no partition needs compacting.
        CLEANER_BACKOFF = broker("log.cleaner.backoff.ms", long(0)).default("15000").dynamic();
    }
    "Groups" {
        /// The most groups in one partition of `__consumer_offsets`.
        MAX_GROUPS = broker("max.groups", int(1)).default("10000");
        /// The group protocols that clients may use. `share` and `streams` are accepted but not served.
        GROUP_PROTOCOLS = broker("group.coordinator.rebalance.protocols",
            ListOf(&["classic", "consumer", "share", "streams"])).default("classic,consumer");
        /// How long a new classic group waits for more members before its first rebalance.
        INITIAL_DELAY = broker("group.initial.rebalance.delay.ms", int(0)).default("100");
        /// The shortest session that a classic member may ask for.
        MIN_SESSION = broker("group.min.session.timeout.ms", int(0)).default("6000");
        /// The longest session that a classic member may ask for.
        MAX_SESSION = broker("group.max.session.timeout.ms", int(0)).default("1800000");
        /// The most members in a classic group.
        GROUP_MAX_SIZE = broker("group.max.size", int(1)).default("10000");
        /// How long a member of a consumer-protocol (KIP-848) group may be silent.
        CONSUMER_SESSION = broker("group.consumer.session.timeout.ms", int(1)).default("45000");
        /// How often members of a consumer-protocol group send heartbeats.
        CONSUMER_HEARTBEAT = broker("group.consumer.heartbeat.interval.ms", int(1)).default("5000");
        /// The least time between two assignments of a consumer-protocol group, so that a burst of joins needs few.
        CONSUMER_ASSIGNMENT = broker("group.consumer.assignment.interval.ms", int(0)).default("100");
        /// The most members in a consumer-protocol group.
        CONSUMER_MAX_SIZE = broker("group.consumer.max.size", int(1)).default("10000");
        /// The assignors that members may ask for. The first is the default.
        CONSUMER_ASSIGNORS = broker("group.consumer.assignors", ListOf(&["uniform", "range"])).default("uniform,range");
        /// Which way a live group may move between the classic and the consumer protocol.
        CONSUMER_MIGRATION = broker("group.consumer.migration.policy",
            AnyCaseOf(&["bidirectional", "upgrade", "downgrade", "disabled"])).default("bidirectional");
    }
    "Committed offsets" {
        /// The most metadata in one committed offset.
        OFFSET_METADATA = broker("offset.metadata.max.bytes", int(0)).default("4096");
        /// How long offsets are kept once no member uses them.
        OFFSETS_RETENTION = broker("offsets.retention.minutes", int(1)).default("10080");
        /// How often offsets are expired.
        OFFSETS_CHECK = broker("offsets.retention.check.interval.ms", long(1)).default("600000");
        /// How long a commit may wait to be written.
        OFFSETS_TIMEOUT = broker("offsets.commit.timeout.ms", int(1)).default("5000");
        /// The partitions of `__consumer_offsets`, when it is made.
        OFFSETS_PARTITIONS = broker("offsets.topic.num.partitions", between(1, 10_000)).default("50");
        /// The replicas of `__consumer_offsets`, up to the number of brokers.
        OFFSETS_REPLICAS = broker("offsets.topic.replication.factor", short(1)).default("3");
        /// The `segment.bytes` of `__consumer_offsets`, when it is made.
        OFFSETS_SEGMENT_BYTES = broker("offsets.topic.segment.bytes", int(1_048_576)).default("104857600");
    }
    "Transactions" {
        /// The longest `transaction.timeout.ms` that a producer may ask for.
        TXN_MAX_TIMEOUT = broker("transaction.max.timeout.ms", int(1)).default("900000");
        /// How long a transactional id is kept once it is no longer used.
        TXN_ID_EXPIRY = broker("transactional.id.expiration.ms", int(1)).default(WEEK);
        /// The most transactional ids in one partition of `__transaction_state`.
        MAX_TXN_IDS = broker("max.transactional.ids", int(1)).default("200000");
        /// The partitions of `__transaction_state`, when it is made.
        TXN_PARTITIONS = broker("transaction.state.log.num.partitions", between(1, 10_000)).default("50");
        /// The replicas of `__transaction_state`, up to the number of brokers.
        TXN_REPLICAS = broker("transaction.state.log.replication.factor", short(1)).default("3");
        /// The `segment.bytes` of `__transaction_state`, when it is made.
        TXN_SEGMENT_BYTES = broker("transaction.state.log.segment.bytes", int(1_048_576)).default("104857600");
    }
    "Accepted and read back, with no effect" {
        /// The broker's lz4 encoder has one level.
        LZ4_LEVEL = both("compression.lz4.level", "compression.lz4.level", between(1, 17)).default("9").inert();
        /// Tunes Kafka's index files.
        INDEX_INTERVAL = both("index.interval.bytes", "log.index.interval.bytes", int(0)).default("4096").inert();
        /// Tunes Kafka's index files.
        INDEX_BYTES = both("segment.index.bytes", "log.index.size.max.bytes", int(4)).default("10485760").inert();
        /// Tunes Kafka's segment files.
        PREALLOCATE = both("preallocate", "log.preallocate", Bool).default("false").inert();
        /// Readers keep a deleted segment open, so deletion need not wait for them.
        DELETE_DELAY = both("file.delete.delay.ms", "log.segment.delete.delay.ms", long(0)).default("60000").inert();
        /// Belongs to share groups.
        DEAD_LETTERS = topic("errors.deadletterqueue.group.enable", Unbuilt("the share groups feature"))
            .default("false").inert();
        /// Belongs to tiered storage.
        REMOTE_STORAGE = topic("remote.storage.enable", Unbuilt("tiered storage")).default("false").inert();
        /// Belongs to tiered storage.
        REMOTE_COPY_DISABLE = topic("remote.log.copy.disable", Bool).default("false").inert();
        /// Belongs to tiered storage.
        REMOTE_DELETE = topic("remote.log.delete.on.disable", Bool).default("false").inert();
        /// Belongs to tiered storage.
        REMOTE_LAG_MS = both("remote.copy.lag.ms", "log.remote.copy.lag.ms", long(-1)).default("0").inert();
        /// Belongs to tiered storage.
        REMOTE_LAG_BYTES = both("remote.copy.lag.bytes", "log.remote.copy.lag.bytes", long(-1)).default("-1").inert();
        /// Belongs to tiered storage.
        LOCAL_MS = both("local.retention.ms", "log.local.retention.ms", long(-2)).default("-2").inert();
        /// Belongs to tiered storage.
        LOCAL_BYTES = both("local.retention.bytes", "log.local.retention.bytes", long(-2)).default("-2").inert();
    }
}
