"""AlterConfigs, IncrementalAlterConfigs and ListConfigResources."""

from typing import Any

from parity.batches import batch
from parity.codec import Message
from parity.requests import APPEND, DELETE, SET, SUBTRACT, codes, describe_configs, fetch, produce, resource
from parity.session import BROKER, MISSING, TOPIC, Error, Session, case
from parity.transcript import ABSENT

KEYS = ["retention.ms", "segment.ms", "cleanup.policy"]
UNKNOWN_NAME = "An unknown setting is INVALID_CONFIG on a broker too, and when it is deleted."
BAD_EDIT = "A malformed change of settings is INVALID_REQUEST."
Edit = tuple[int, str, str | None]


def edit(s: Session, name: str, *edits: Edit, kind: int = TOPIC, **fields: Any) -> None:
    configs = [
        {"config_operation": operation, "name": key, "value": value} for operation, key, value in edits
    ]
    s.call("IncrementalAlterConfigs", resources=[resource(name, kind, configs=configs)], **fields)


def replace(s: Session, name: str, *pairs: tuple[str, str | None], kind: int = TOPIC, **fields: Any) -> None:
    configs = [{"name": key, "value": value} for key, value in pairs]
    s.call("AlterConfigs", resources=[resource(name, kind, configs=configs)], **fields)


@case
def alter_configs_replaces_in_every_version(s: Session) -> None:
    for version in s.versions["AlterConfigs"]:
        topic = s.topic(configs={"segment.ms": "5000000"})
        for validate_only in [True, False]:
            replace(s, topic.name, ("retention.ms", "7000000"), version=version, validate_only=validate_only)
            describe_configs(s, topic.name, KEYS)


@case
def incremental_alter_configs_merges_in_every_version(s: Session) -> None:
    for version in s.versions["IncrementalAlterConfigs"]:
        topic = s.topic(configs={"segment.ms": "5000000"})
        for validate_only in [True, False]:
            edit(
                s, topic.name, (SET, "retention.ms", "7000000"), version=version, validate_only=validate_only
            )
            describe_configs(s, topic.name, KEYS)
        edit(s, topic.name, (DELETE, "segment.ms", None), version=version)
        describe_configs(s, topic.name, KEYS)


@case
def lists_are_appended_to_and_subtracted_from(s: Session) -> None:
    topic = s.topic()
    steps = [
        (APPEND, "compact"),
        (APPEND, "compact"),
        (SUBTRACT, "other"),
        (SUBTRACT, "delete"),
        (SUBTRACT, "compact"),
    ]
    for operation, value in steps:
        edit(s, topic.name, (operation, "cleanup.policy", value))
        describe_configs(s, topic.name, ["cleanup.policy"])


@case
def a_bad_edit_changes_nothing(s: Session) -> None:
    topic = s.topic()
    faults: dict[str, Edit] = {
        "unknown name": (SET, "no.such", "1"),
        "bad value": (SET, "retention.ms", "soon"),
        "null value": (SET, "retention.ms", None),
        "twice": (SET, "segment.ms", "6000000"),
        "append to a number": (APPEND, "retention.ms", "1"),
        "append to an unknown name": (APPEND, "no.such", "1"),
        "append a bad item": (APPEND, "cleanup.policy", "other"),
    }
    for fault in s.each(faults):
        edit(s, topic.name, (SET, "segment.ms", "5000000"), fault)
        if fault[0] == SET:
            replace(s, topic.name, ("segment.ms", "5000000"), fault[1:])
    edit(s, topic.name, (SET, "segment.ms", "5000000"), (9, "retention.ms", "1"))
    s.differs(BAD_EDIT, error_code=Error.INVALID_REQUEST)
    describe_configs(s, topic.name, KEYS)
    edit(s, topic.name, (DELETE, "no.such", None))
    s.differs(UNKNOWN_NAME, error_code=Error.INVALID_CONFIG)


@case
def odd_resources(s: Session) -> None:
    odd = [
        (MISSING.name, TOPIC),
        ("a b", TOPIC),
        ("", TOPIC),
        ("2", BROKER),
        ("x", BROKER),
        ("1", 0),
        ("1", 99),
    ]
    for name, kind in s.each({str(each): each for each in odd}):
        edit(s, name, kind=kind)
        replace(s, name, kind=kind)
    for api in ["AlterConfigs", "IncrementalAlterConfigs"]:
        s.call(api)
        connection = s.connect()
        s.send(api, on=connection, resources=[resource(s.topic().name)] * 2)
        s.receive(connection, patience=3, keep=codes)
        if api == "AlterConfigs":
            s.differs(BAD_EDIT, outcome=ABSENT, error_codes=[Error.INVALID_REQUEST] * 2)


@case
def a_change_takes_effect_at_once(s: Session) -> None:
    topic = s.topic()
    produce(s, topic, batch())
    edit(s, topic.name, (SET, "compression.type", "gzip"))
    produce(s, topic, batch())
    edit(s, topic.name, (SET, "max.message.bytes", "10"))
    produce(s, topic, batch())
    fetch(s, topic)


@case
def topics_inherit_from_the_broker_and_the_cluster(s: Session) -> None:
    topic, key = s.topic(), "message.max.bytes"
    for operation in [SET, DELETE]:
        for name, value in [("", "2000000"), ("1", "3000000")]:
            edit(s, name, (operation, key, value), kind=BROKER)
            describe_configs(s, topic.name, ["max.message.bytes"], include_synonyms=True)
            describe_configs(s, "1", [key], BROKER, include_synonyms=True)
            describe_configs(s, "", [key], BROKER, include_synonyms=True)


@case
def bad_broker_edits(s: Session) -> None:
    faults = [("node.id", "2"), ("log.retention.hours", "1"), ("message.max.bytes", "-1"), ("no.such", "1")]
    for key, value in s.each({key: (key, value) for key, value in faults}):
        for name in ["", "1"]:
            edit(s, name, (SET, key, value), kind=BROKER, validate_only=True)
            if key == "no.such":
                s.differs(UNKNOWN_NAME, error_code=Error.INVALID_CONFIG)


@case
def list_config_resources_in_every_version(s: Session) -> None:
    topic = s.topic()

    def ours(reply: Message) -> Message:
        listed = [each for each in reply["config_resources"] if each["resource_name"] in (topic.name, "1")]
        return reply | {"config_resources": sorted(each["resource_type"] for each in listed)}

    s.call("ListConfigResources", 0, keep=ours)
    for kinds in s.each(
        {str(kinds): kinds for kinds in [[], [2], [4], [2, 4, 2], [8], [16], [32], [0], [2, 99]]}
    ):
        s.call("ListConfigResources", 1, keep=ours, resource_types=kinds)
        if kinds in ([], [8]):
            s.differs(
                "A broker has no loggers to list or to set.",
                config_resources=[] if kinds else [TOPIC, BROKER],
            )
