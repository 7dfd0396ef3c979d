"""The requests that cases of every area need, in short form."""

from collections.abc import Sequence
from typing import Any

from parity.batches import T0
from parity.codec import Message
from parity.session import TOPIC, Error, Session, Topic

MIB = 1 << 20
LATEST, EARLIEST, MAX_TIMESTAMP = -1, -2, -3
SET, DELETE, APPEND, SUBTRACT = range(4)

NO_LOG_START = "A refused batch gets log start offset -1."
NO_APPEND_TIME = "A retry on a CreateTime topic gets append time -1, like its original."
STALE_ID = "The id of a deleted topic is UNKNOWN_TOPIC_ID in a long poll or a session too."
TOLERATED = (
    "A null topic list in Metadata v0 or OffsetFetch v1, or a null protocol in SyncGroup v5, is served."
)
MENTIONS = "A reply mirrors a request that names something twice, or a topic with no partitions."


def codes(reply: Message) -> Message:
    """Keeps only a reply's error codes, for a reply that is declared to differ as a whole."""

    def within(value: Any) -> list[int]:
        if isinstance(value, dict):
            own = [value["error_code"]] if "error_code" in value else []
            return own + within(list(value.values()))
        return [code for item in value for code in within(item)] if isinstance(value, list) else []

    return {"error_codes": within(reply)}


def share(topic: Topic, *partitions: tuple[int, bytes | None]) -> Message:
    """A topic's part of a Produce request."""
    data = [{"index": index, "records": records} for index, records in partitions]
    return {"name": topic.name, "topic_id": topic.id, "partition_data": data}


def producing(*shares: Message, **fields: Any) -> Message:
    return {"acks": -1, "timeout_ms": 10_000, "topic_data": list(shares)} | fields


def produce(
    s: Session,
    topic: Topic,
    records: bytes | None,
    partition: int = 0,
    version: int | None = None,
    **fields: Any,
) -> Message:
    reply = s.call("Produce", version, **producing(share(topic, (partition, records)), **fields))
    for outcome in (each for topic in reply.get("responses", []) for each in topic["partition_responses"]):
        if outcome["error_code"] != Error.NONE and outcome.get("log_start_offset", -1) >= 0:
            s.differs(NO_LOG_START, log_start_offset=-1)
        if outcome["log_append_time_ms"] == T0:
            s.differs(NO_APPEND_TIME, log_append_time_ms=-1)
    return reply


def fill(s: Session, topic: Topic, *batches: bytes, partition: int = 0) -> None:
    """Writes batches that a case goes on to read."""
    with s.unrecorded():
        for records in batches:
            reply = produce(s, topic, records, partition)
            assert reply["responses"][0]["partition_responses"][0]["error_code"] == Error.NONE, reply


def at(offset: int, partition: int = 0, limit: int = MIB, **fields: Any) -> Message:
    """A partition's part of a Fetch request."""
    return {"partition": partition, "fetch_offset": offset, "partition_max_bytes": limit} | fields


def wanted(topic: Topic, *partitions: Message) -> Message:
    """A topic's part of a Fetch request."""
    return {"topic": topic.name, "topic_id": topic.id, "partitions": list(partitions)}


def fetch(
    s: Session, topic: Topic, *partitions: Message, version: int | None = None, **fields: Any
) -> Message:
    """Fetches these partitions, or else partition 0 from its first offset."""
    return s.call("Fetch", version, topics=[wanted(topic, *(partitions or [at(0)]))], **fields)


def list_offset(
    s: Session, topic: Topic, timestamp: int, version: int | None = None, partition: int = 0, epoch: int = -1
) -> Message:
    asked = {"partition_index": partition, "timestamp": timestamp, "current_leader_epoch": epoch}
    topics = [{"name": topic.name, "partitions": [asked]}]
    return s.call("ListOffsets", version, replica_id=-1, timeout_ms=10_000, topics=topics)


def metadata(s: Session, *names: str, version: int | None = None, **fields: Any) -> Message:
    fields = {"allow_auto_topic_creation": False} | fields
    return s.call("Metadata", version, topics=[{"name": name} for name in names], **fields)


def delete_topic(s: Session, topic: Topic) -> None:
    s.call("DeleteTopics", topics=[{"name": topic.name}], timeout_ms=10_000)


def resource(name: str, kind: int = TOPIC, **fields: Any) -> Message:
    return {"resource_type": kind, "resource_name": name} | fields


def describe_configs(
    s: Session, name: str, keys: Sequence[str], kind: int = TOPIC, version: int | None = None, **fields: Any
) -> Message:
    resources = [resource(name, kind, configuration_keys=list(keys))]
    return s.call("DescribeConfigs", version, resources=resources, **fields)


def new_producer(s: Session) -> int:
    with s.unrecorded():
        s.until(
            lambda: s.call("InitProducerId", transactional_id=None)["error_code"] == Error.NONE,
            "producer ids",
        )
        producer_id = int(s.call("InitProducerId", transactional_id=None)["producer_id"])
    s.transcript.alias("producer_id", producer_id)
    return producer_id
