"""CreatePartitions, DeleteRecords, and the requests that describe the cluster, its logs and its producers."""

from typing import Any

from parity.batches import T0, batch
from parity.codec import Message
from parity.groups import new_group
from parity.requests import (
    EARLIEST,
    MAX_TIMESTAMP,
    at,
    fetch,
    fill,
    list_offset,
    metadata,
    new_producer,
    produce,
)
from parity.session import MISSING, Error, Session, Topic, case


def grown(name: str, count: int, *replicas: list[int]) -> Message:
    return {"name": name, "count": count, "assignments": [{"broker_ids": each} for each in replicas] or None}


def grow(s: Session, *topics: Message, **fields: Any) -> None:
    s.call("CreatePartitions", topics=list(topics), timeout_ms=10_000, **fields)


def trim(s: Session, topic: Topic, offset: int, partition: int = 0, version: int | None = None) -> None:
    topics = [{"name": topic.name, "partitions": [{"partition_index": partition, "offset": offset}]}]
    s.call("DeleteRecords", version, topics=topics, timeout_ms=10_000)


@case
def create_partitions_in_every_version(s: Session) -> None:
    for version in s.versions["CreatePartitions"]:
        topic = s.topic()
        grow(s, grown(topic.name, 9), version=version, validate_only=True)
        grow(s, grown(topic.name, 3), grown(MISSING.name, 3), version=version)
        metadata(s, topic.name)
        produce(s, topic, batch(), 2)


@case
def create_partitions_checks_counts_and_assignments(s: Session) -> None:
    name = s.topic(2).name
    variants = {
        "same": [grown(name, 2)],
        "fewer": [grown(name, 1)],
        "negative": [grown(name, -1)],
        "twice": [grown(name, 3), grown(name, 4)],
        "bad name": [grown("a b", 3)],
        "too few assigned": [grown(name, 4, [1])],
        "none assigned": [grown(name, 3) | {"assignments": []}],
        "unknown broker": [grown(name, 3, [7])],
        "replica twice": [grown(name, 3, [1, 1])],
        "no replica": [grown(name, 3, [])],
        "nothing": [],
        "assigned": [grown(name, 3, [1])],
    }
    for topics in s.each(variants):
        grow(s, *topics)
    metadata(s, name)


@case
def delete_records_in_every_version(s: Session) -> None:
    for version in s.versions["DeleteRecords"]:
        topic = s.topic()
        trim(s, topic, 0, version=version)
        fill(s, topic, batch(3), batch(3))
        gone = {"offset": -1, "timestamp": -1, "leader_epoch": -1}
        largest: dict[int, Message] = {7: {}, -2: {}, 4: {"offset": 4}, 2: {"offset": 4}, -1: gone}
        for offset in s.each({str(offset): offset for offset in largest}):
            trim(s, topic, offset, version=version)
            for timestamp in [EARLIEST, T0, MAX_TIMESTAMP]:
                list_offset(s, topic, timestamp)
            if largest[offset]:
                s.differs("The record with the largest timestamp is never a deleted one.", largest[offset])
            fetch(s, topic, at(3))
            fetch(s, topic, at(4))
        produce(s, topic, batch())
        trim(s, topic, 0, 1, version)
        trim(s, MISSING, 0, 0, version)


@case
def delete_records_needs_the_delete_policy(s: Session) -> None:
    for policy in s.each({policy: policy for policy in ["compact", "compact,delete", ""]}):
        topic = s.topic(configs={"cleanup.policy": policy})
        fill(s, topic, batch(2))
        trim(s, topic, 1)


@case
def a_producer_outlives_its_deleted_records(s: Session) -> None:
    topic, producer = s.topic(), new_producer(s)
    first, gap, second = (batch(producer_id=producer, producer_epoch=0, base_sequence=n) for n in [0, 5, 1])
    fill(s, topic, first)
    trim(s, topic, -1)
    for records in [first, gap, second]:
        produce(s, topic, records)


@case
def the_offsets_topic_is_internal(s: Session) -> None:
    new_group(s)
    [described] = metadata(s, "__consumer_offsets")["topics"]
    topic = Topic(described["name"], described["topic_id"])
    produce(s, topic, batch())
    trim(s, topic, 0)
    grow(s, grown(topic.name, 9), validate_only=True)
    difference = "The offsets topic cannot gain partitions."
    s.differs(difference, error_code=Error.INVALID_REQUEST)


@case
def describe_cluster_in_every_version(s: Session) -> None:
    metadata(s)
    for version in s.versions["DescribeCluster"]:
        s.call("DescribeCluster", version)
        s.call(
            "DescribeCluster",
            version,
            include_cluster_authorized_operations=True,
            include_fenced_brokers=True,
        )
        for kind in [0, 2, 3]:
            s.call("DescribeCluster", version, endpoint_type=kind)


@case
def describe_log_dirs_in_every_version(s: Session) -> None:
    topic = s.topic(3)
    fill(s, topic, batch(3), batch())

    def ours(reply: Message) -> Message:
        for each in reply["results"]:
            each["topics"] = [
                listed for listed in each["topics"] if listed["name"] in (topic.name, MISSING.name)
            ]
            if "total_bytes" in each:
                each["sizes_are_sane"] = 0 < each.pop("usable_bytes") <= each.pop("total_bytes")
        return reply

    asked = [{"topic": topic.name, "partitions": [0, 1, 9]}, {"topic": MISSING.name, "partitions": [0]}]
    for version in s.versions["DescribeLogDirs"]:
        for topics in [None, [], asked, [{"topic": topic.name}]]:
            s.call("DescribeLogDirs", version, keep=ours, topics=topics)


@case
def describe_topic_partitions_pages(s: Session) -> None:
    first, second, third = s.topic(3), s.topic(2), s.topic()
    topics = [{"name": name} for name in [third.name, first.name, second.name, first.name]]
    for limit in s.each({str(limit): limit for limit in [-1, 0, 1, 3, 4, 6, 7]}):
        s.call("DescribeTopicPartitions", topics=topics, response_partition_limit=limit)
    cursors = [
        (first.name, 2),
        (second.name, 0),
        (second.name, 2),
        (second.name, 9),
        (first.name, -1),
        ("other", 0),
    ]
    for name, index in s.each({str(cursor): cursor for cursor in cursors}):
        cursor = {"topic_name": name, "partition_index": index}
        s.call("DescribeTopicPartitions", topics=topics, response_partition_limit=2, cursor=cursor)
    cursor = {"topic_name": first.name, "partition_index": 1}
    s.call("DescribeTopicPartitions", response_partition_limit=3, cursor=cursor)
    s.call("DescribeTopicPartitions", topics=[{"name": name} for name in [third.name, s.name(), "a b"]])


@case
def describe_producers(s: Session) -> None:
    topic, first, second = s.topic(2), new_producer(s), new_producer(s)
    fill(s, topic, batch(3, producer_id=first, producer_epoch=2, base_sequence=0), batch())
    fill(s, topic, batch(producer_id=second, producer_epoch=0, base_sequence=0))
    names = [topic.name, MISSING.name, "a b"]
    s.call("DescribeProducers", topics=[{"name": name, "partition_indexes": [0, 1, 2]} for name in names])
    s.call("DescribeProducers", topics=[{"name": topic.name}])
