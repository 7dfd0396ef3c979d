"""Metadata, CreateTopics and DeleteTopics."""

from collections.abc import Callable
from typing import Any

from parity.batches import batch
from parity.codec import Message
from parity.requests import (
    LATEST,
    MENTIONS,
    TOLERATED,
    codes,
    delete_topic,
    fetch,
    fill,
    list_offset,
    metadata,
    produce,
)
from parity.session import MISSING, Error, Session, case, new_topic
from parity.transcript import ABSENT

BAD_NAMES = {
    "empty": "",
    "dot": ".",
    "dots": "..",
    "space": "a b",
    "slash": "a/b",
    "é": "é",
    "long": "x" * 250,
}


def only(*names: str) -> Callable[[Message], Message]:
    """Leaves out the topics of other cases."""
    return lambda reply: reply | {"topics": [each for each in reply["topics"] if each["name"] in names]}


def create(s: Session, *topics: Message, version: int | None = None, **fields: Any) -> None:
    """Of the settings in the reply, this keeps two. The cases on settings compare them all."""

    def brief(reply: Message) -> Message:
        for each in reply["topics"]:
            if each.get("configs"):
                each["configs"] = [
                    c for c in each["configs"] if c["name"] in ("retention.ms", "cleanup.policy")
                ]
        return reply

    s.call("CreateTopics", version, keep=brief, topics=list(topics), **fields)


def await_topic(s: Session, name: str) -> None:
    s.until(lambda: bool(metadata(s, name)["topics"][0]["partitions"]), "the topic")


def assigned(name: str, *replicas: tuple[int, list[int]]) -> Message:
    assignments = [{"partition_index": index, "broker_ids": nodes} for index, nodes in replicas]
    return new_topic(name, -1, replication_factor=-1, assignments=assignments)


@case
def metadata_in_every_version(s: Session) -> None:
    first, second = s.topic(3), s.topic()
    for version in s.versions["Metadata"]:
        metadata(s, first.name, second.name, first.name, version=version)
        s.call("Metadata", version, keep=only(first.name, second.name), topics=[])
        if version > 0:
            s.call("Metadata", version, keep=only(first.name, second.name), topics=None)
    s.call(
        "Metadata",
        0,
        keep=lambda reply: {"error_codes": sorted(set(codes(reply)["error_codes"]))},
        topics=None,
    )
    s.differs(TOLERATED, outcome=ABSENT, error_codes=[0])


@case
def metadata_lists_authorized_operations(s: Session) -> None:
    topic = s.topic()
    asked = {"include_cluster_authorized_operations": True, "include_topic_authorized_operations": True}
    for version in s.versions["Metadata"][8:]:
        metadata(s, topic.name, MISSING.name, "a b", version=version, **asked)


@case
def metadata_by_id(s: Session) -> None:
    topic, other = s.topic(), s.topic()
    known, unknown = {"topic_id": topic.id, "name": None}, {"topic_id": MISSING.id, "name": None}
    variants = {
        "known": [known],
        "unknown": [unknown],
        "both, twice": [known, unknown, known, unknown],
        "with an empty name": [known | {"name": ""}],
        "with another's name": [known | {"name": other.name}],
    }
    for topics in s.each(variants):
        for version in s.versions["Metadata"][10:]:
            s.call("Metadata", version, topics=topics, allow_auto_topic_creation=False)
    mixed = {
        "beside a name": ([known, {"name": other.name}], [Error.NONE] * 4),
        "neither": ([{"name": None}], [Error.INVALID_REQUEST]),
    }
    for topics, errors in s.each(mixed):
        s.call("Metadata", 11, topics=topics)
        s.call("Metadata", 12, keep=codes, topics=topics)
        s.differs("Metadata answers each topic by its own id or name.", error_codes=errors)


@case
def metadata_refuses_bad_names(s: Session) -> None:
    for name in s.each(BAD_NAMES):
        metadata(s, name)
        metadata(s, name, allow_auto_topic_creation=True)


@case
def metadata_creates_a_topic_only_if_allowed(s: Session) -> None:
    name = s.name()
    metadata(s, name)
    s.target.catch_up()
    metadata(s, name)
    for version in [0, 3, 4, s.versions["Metadata"][-1]]:
        name = s.name()
        s.call("Metadata", version, keep=codes, topics=[{"name": name}], allow_auto_topic_creation=True)
        difference = "The Metadata request that creates a topic already lists it."
        s.differs(difference, error_codes=[0, 0, 0] if version >= 13 else [0, 0])
        await_topic(s, name)
        metadata(s, name)


@case
def create_topics_in_every_version(s: Session) -> None:
    for version in s.versions["CreateTopics"]:
        name, checked = s.name(), s.name()
        create(s, new_topic(name, 2, {"retention.ms": "-1"}), new_topic("a b"), version=version)
        create(s, new_topic(name), version=version)
        create(s, new_topic(checked), new_topic(name), version=version, validate_only=True)
        create(s, new_topic(s.name(), -1, replication_factor=-1), version=version)
        metadata(s, name, checked)


@case
def create_topics_checks_names(s: Session) -> None:
    for name in s.each(
        BAD_NAMES | {"longest": s.name().ljust(249, "x"), "the quorum's": "__cluster_metadata"}
    ):
        create(s, new_topic(name))
    name = s.name()
    create(s, new_topic(f"{name}.a"))
    create(s, new_topic(f"{name}_a"))
    create(s, new_topic(name), new_topic(name), new_topic(s.name()))
    metadata(s, name)
    create(s)


@case
def create_topics_checks_counts(s: Session) -> None:
    for partitions, factor in [(0, 1), (-2, 1), (1, 0), (1, -2), (1, 2), (0, 0), (0, 2)]:
        create(s, new_topic(s.name(), partitions, replication_factor=factor))
    create(s, new_topic(s.name(), 2**31 - 1))


@case
def create_topics_checks_assignments(s: Session) -> None:
    variants = {
        "good": assigned(s.name(), (1, [1]), (0, [1])),
        "gap": assigned(s.name(), (0, [1]), (2, [1])),
        "not from 0": assigned(s.name(), (1, [1])),
        "negative": assigned(s.name(), (-1, [1])),
        "partition twice": assigned(s.name(), (0, [1]), (0, [1])),
        "no replica": assigned(s.name(), (0, [])),
        "replica twice": assigned(s.name(), (0, [1, 1])),
        "unknown broker": assigned(s.name(), (0, [7])),
        "with a count": assigned(s.name(), (0, [1])) | {"num_partitions": 1},
        "with a factor": assigned(s.name(), (0, [1])) | {"replication_factor": 1},
    }
    for topic in s.each(variants):
        create(s, topic)


@case
def delete_topics_in_every_version(s: Session) -> None:
    for version in s.versions["DeleteTopics"]:
        gone, kept = s.topic(), s.topic()
        for names in [[gone.name, MISSING.name, "a b"], [gone.name], [kept.name, kept.name], []]:
            topics = [{"name": name} for name in names]
            s.call("DeleteTopics", version, topic_names=names, topics=topics, timeout_ms=10_000)
        metadata(s, gone.name, kept.name)


@case
def delete_topics_by_id(s: Session) -> None:
    topic = s.topic()
    by_id: Message = {"topic_id": topic.id}
    s.call("DeleteTopics", keep=codes, topics=[by_id, {"name": topic.name}], timeout_ms=10_000)
    s.differs(MENTIONS, error_codes=[Error.INVALID_REQUEST] * 2)
    variants = {
        "unknown": [{"topic_id": MISSING.id}],
        "neither": [{}],
        "name and id": [by_id | {"name": topic.name}],
        "twice": [by_id, by_id],
        "good": [by_id],
        "again": [by_id],
    }
    for topics in s.each(variants):
        s.call("DeleteTopics", topics=topics, timeout_ms=10_000)


@case
def a_topic_made_again_has_a_new_id_and_no_data(s: Session) -> None:
    old = s.topic()
    fill(s, old, batch(3))
    delete_topic(s, old)
    for version in [12, 13]:
        produce(s, old, batch(), version=version)
        fetch(s, old, version=version)
    new = s.topic(name=old.name)
    metadata(s, new.name)
    list_offset(s, new, LATEST)
    for topic in [old, new]:
        produce(s, topic, batch())
        fetch(s, topic)
