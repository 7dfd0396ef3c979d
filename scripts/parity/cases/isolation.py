"""What readers see of transactions: records, offsets, and markers that an operator writes."""

from typing import Any

from parity.batches import T0, batch
from parity.groups import Classic, new_group
from parity.requests import LATEST, MAX_TIMESTAMP, fill
from parity.session import MISSING, Session, Topic, case
from parity.transactions import COMMITTED, Producer, read


def list_committed(s: Session, topic: Topic, timestamp: int) -> None:
    topics = [{"name": topic.name, "partitions": [{"partition_index": 0, "timestamp": timestamp}]}]
    s.call("ListOffsets", replica_id=-1, isolation_level=COMMITTED, timeout_ms=10_000, topics=topics)


def fetch_offsets(s: Session, group: str, topic: Topic) -> None:
    asked = [{"name": topic.name, "topic_id": topic.id, "partition_indexes": [0, 1]}]
    for require_stable in [False, True]:
        for topics in [asked, None]:
            s.call(
                "OffsetFetch",
                9,
                groups=[{"group_id": group, "topics": topics}],
                require_stable=require_stable,
            )


@case
def a_committed_reader_stops_at_the_oldest_open_transaction(s: Session) -> None:
    topic, first, second = s.topic(), Producer(s), Producer(s, old=True)
    fill(s, topic, batch())
    first.begin(topic)
    second.begin(topic)
    fill(s, topic, batch(base_timestamp=T0 + 5, max_timestamp=T0 + 5))
    for timestamp in [T0, T0 + 5, MAX_TIMESTAMP]:
        list_committed(s, topic, timestamp)
    for producer in [second, first, None]:
        for offset in [0, 1, 3, 9]:
            read(s, topic, offset)
        read(s, topic, isolation_level=0)
        list_committed(s, topic, LATEST)
        if producer:
            producer.end(producer is second)
    for version in s.versions["Fetch"]:
        read(s, topic, version=version)


@case
def aborted_transactions_are_listed_for_every_range_that_they_touch(s: Session) -> None:
    topic, long, short = s.topic(), Producer(s), Producer(s)
    long.begin(topic)
    for committed in [False, True, False]:
        short.begin(topic)
        short.end(committed)
    long.write(topic)
    long.end(False)
    for offset in range(10):
        read(s, topic, offset)


@case
def offsets_wait_for_their_marker(s: Session) -> None:
    topic = s.topic(2)
    for version in s.versions["TxnOffsetCommit"]:
        group, producer = new_group(s), Producer(s, old=version < 5)
        producer.commit_offset(group, topic, 1, version)
        for offset, committed in [(2, True), (3, False)]:
            if producer.old:
                producer.add_group(group)
            producer.commit_offset(group, topic, offset, version)
            fetch_offsets(s, group, topic)
            producer.end(committed)
            fetch_offsets(s, group, topic)


@case
def a_transactional_commit_is_checked(s: Session) -> None:
    topic = s.topic()
    for version in s.versions["TxnOffsetCommit"]:
        group, producer = new_group(s), Producer(s, old=version < 5)
        producer.add_group(group)
        producer.commit_offset(group, MISSING, 1, version)
        producer.commit_offset(group, topic, 1, version, partition=1)
        producer.commit_offset("", topic, 1, version)
        producer.commit_offset(group, topic, 1, version, producer_epoch=producer.epoch + 1)
        producer.commit_offset(group, topic, 1, version, producer_id=producer.id + 1)
        producer.commit_offset(group, topic, 1, version, generation_id_or_member_epoch=1, member_id="m")
        member = Classic(s, group)
        member.join(3)
        for name, generation in [(member.id, 1), (member.id, 2), ("stranger", 1), ("", -1)]:
            producer.commit_offset(
                group, topic, 1, version, member_id=name, generation_id_or_member_epoch=generation
            )


@case
def an_operator_can_abort_a_transaction(s: Session) -> None:
    for version in s.versions["WriteTxnMarkers"]:
        topic, producer = s.topic(), Producer(s)
        producer.init()
        producer.begin(topic)
        changes: list[dict[str, Any]] = [{"producer_epoch": 0}, {"coordinator_epoch": 5}, {}]
        for change in changes:
            topics = [{"name": name, "partition_indexes": [0, 1]} for name in [topic.name, MISSING.name]]
            marker = {"producer_id": producer.id, "producer_epoch": 1, "topics": topics} | change
            s.call("WriteTxnMarkers", version, markers=[marker])
            read(s, topic)
