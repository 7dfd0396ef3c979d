"""DescribeConfigs, and the settings of a new topic."""

from parity.codec import Message
from parity.requests import codes, describe_configs, resource
from parity.session import BROKER, MISSING, Error, Session, case, new_topic
from parity.transcript import ABSENT

ON_TOPIC, DEFAULT = 1, 5
MIN_INSYNC = "min.insync.replicas is a plain default."
READ_BY_TOOLS = ["cleanup.policy", "retention.ms", "max.message.bytes", "message.timestamp.type"]


def without_defaults(reply: Message) -> Message:
    """Drops the synonyms that are defaults. One case declares how those differ."""
    for setting in (setting for result in reply["results"] for setting in result["configs"]):
        setting["synonyms"] = [each for each in setting["synonyms"] if each["source"] != DEFAULT]
    return reply


def declare_write_caching(s: Session, within: str, source: int, **more: object) -> None:
    fields = {"name": "write.caching", "value": "false", "read_only": False, "is_sensitive": False}
    entry = {
        f"{within}/0/configs/write.caching/{key}": value
        for key, value in (fields | {"config_source": source} | more).items()
    }
    s.differs("Topics have one more setting, write.caching.", entry)


@case
def describe_configs_in_every_version(s: Session) -> None:
    topic = s.topic(configs={"retention.ms": "1234567", "cleanup.policy": "compact,delete"})
    for version in s.versions["DescribeConfigs"]:
        for more in [False, True]:
            keys = [*READ_BY_TOOLS, "no.such"]
            describe_configs(
                s,
                topic.name,
                keys,
                version=version,
                keep=without_defaults,
                include_synonyms=more,
                include_documentation=more,
            )
        describe_configs(s, MISSING.name, READ_BY_TOOLS, version=version)


@case
def synonyms_end_with_the_default(s: Session) -> None:
    topic = s.topic()
    describe_configs(s, topic.name, ["cleanup.policy", "segment.bytes"], include_synonyms=True)
    describe_configs(s, topic.name, ["retention.ms"], include_synonyms=True)
    default = {"name": "log.retention.ms", "value": "604800000", "source": DEFAULT}
    synonym = {f"results/0/configs/retention.ms/synonyms/0/{key}": value for key, value in default.items()}
    difference = "A setting's synonyms always end with its default, under its main name."
    s.differs(difference, synonym, synonyms=ABSENT)


@case
def every_topic_setting_is_described(s: Session) -> None:
    name, plain = s.name(), {"min.insync.replicas/config_source": DEFAULT}
    s.call("CreateTopics", topics=[new_topic(name)])
    s.differs(MIN_INSYNC, plain)
    declare_write_caching(s, "topics", DEFAULT)
    for keys in [None, list[str]()]:
        s.call("DescribeConfigs", resources=[resource(name, configuration_keys=keys)])
        s.differs(MIN_INSYNC, plain)
        declare_write_caching(s, "results", DEFAULT, synonyms=[], config_type=1)


@case
def every_topic_setting_can_be_copied_to_a_new_topic(s: Session) -> None:
    with s.unrecorded():
        reply = s.call("DescribeConfigs", resources=[resource(s.topic().name, configuration_keys=None)])
    configs = {each["name"]: each["value"] for each in reply["results"][0]["configs"]}
    s.call("CreateTopics", topics=[new_topic(s.name(), 1, configs)])
    declare_write_caching(s, "topics", ON_TOPIC)


@case
def broker_settings_are_described(s: Session) -> None:
    keys = [
        *("node.id", "num.partitions", "auto.create.topics.enable", "delete.topic.enable"),
        *("default.replication.factor", "message.max.bytes", "log.retention.hours", "log.retention.ms"),
        *("log.retention.bytes", "log.segment.bytes", "log.cleanup.policy", "compression.type"),
        *("offsets.topic.num.partitions", "offsets.retention.minutes"),
    ]
    describe_configs(s, "1", keys, BROKER, keep=without_defaults, include_synonyms=True)
    difference = "A broker setting with several names shows the value in force under each."
    s.differs(difference, {"log.retention.ms/value": "604800000"})
    describe_configs(s, "1", ["broker.id"], BROKER)
    describe_configs(s, "", keys, BROKER)


@case
def odd_resources(s: Session) -> None:
    topic = s.topic()
    for name, kind in s.each(
        {str(each): each for each in [("a b", 2), ("", 2), ("2", 4), ("x", 4), ("1", 0), ("1", 99)]}
    ):
        describe_configs(s, name, ["retention.ms"], kind)
    s.call("DescribeConfigs", resources=[resource(topic.name, configuration_keys=["retention.ms"])] * 2)
    s.call("DescribeConfigs")


@case
def values_are_checked(s: Session) -> None:
    values: dict[str, list[str | None]] = {
        "no.such": ["1", None],
        "log.retention.ms": ["1"],
        "retention.ms": ["-1", "-2", "0", " 5 ", "+5", "5.0", "", "soon", "9223372036854775808", None],
        "retention.bytes": ["-1", "-2"],
        "segment.bytes": ["1048575", "1048576", "2147483648"],
        "segment.ms": ["0", "1"],
        "segment.index.bytes": ["3", "4", "1024"],
        "cleanup.policy": ["compact, delete", "", "Compact", "delete,delete", "delete,", "none"],
        "compression.type": ["none", "ZSTD", " zstd ", "uncompressed"],
        "compression.gzip.level": ["0", "-1", "9", "10"],
        "compression.zstd.level": ["22", "23"],
        "message.timestamp.type": ["logappendtime", "LogAppendTime"],
        "message.timestamp.after.max.ms": ["-1", "0"],
        "min.cleanable.dirty.ratio": ["0", "1", "1.1", "1e-1", "NaN"],
        "min.insync.replicas": ["0", "5"],
        "max.message.bytes": ["-1", "0"],
        "flush.messages": ["0", "1"],
        "preallocate": ["TRUE", "yes"],
        "leader.replication.throttled.replicas": ["*", "0:1,1:1", "0", ""],
        "message.format.version": ["3.0"],
        "remote.storage.enable": ["true"],
    }
    for name, value in s.each({f"{name}={v}": (name, v) for name, each in values.items() for v in each}):
        s.call("CreateTopics", keep=codes, topics=[new_topic(s.name(), 1, {name: value})], validate_only=True)
        if value == "NaN":
            s.differs("NaN is not a ratio.", error_codes=[Error.INVALID_CONFIG])
        if value == "delete,":
            s.differs("A list setting may end in a comma.", error_codes=[Error.NONE])
    lags = {"min.compaction.lag.ms": "10", "max.compaction.lag.ms": "5"}
    s.call("CreateTopics", topics=[new_topic(s.name(), 1, lags)])


@case
def values_are_read_back_in_their_usual_form(s: Session) -> None:
    configs = {
        "retention.ms": " +5000000000 ",
        "cleanup.policy": "delete, compact",
        "preallocate": "FALSE",
        "min.cleanable.dirty.ratio": "1",
    }
    describe_configs(s, s.topic(configs=configs).name, list(configs))
