"""Fetch sessions (KIP-227)."""

from typing import Any

from parity.batches import batch, record
from parity.codec import Message
from parity.requests import STALE_ID, at, delete_topic, fetch, fill, wanted
from parity.session import MISSING, QUIET, Error, Session, Topic, case


class Reader:
    """A client with an open session."""

    def __init__(self, s: Session, topic: Topic, partitions: int, version: int | None = None, **fields: Any):
        self.s, self.version, self.epoch = s, version, 0
        parts = (at(0, partition) for partition in range(partitions))
        self.id = fetch(s, topic, *parts, version=version, session_epoch=0, **fields)["session_id"]

    def next(self) -> Message:
        self.epoch += 1
        return {"session_id": self.id, "session_epoch": self.epoch}

    def poll(self, *topics: Message, **fields: Any) -> Message:
        return self.s.call("Fetch", self.version, topics=list(topics), **self.next(), **fields)


@case
def idle_partitions_stay_off_the_wire(s: Session) -> None:
    for version in [version for version in s.versions["Fetch"] if version >= 7]:
        topic = s.topic(3)
        reader = Reader(s, topic, 2, version)
        reader.poll()
        fill(s, topic, batch(2), partition=1)
        reader.poll()
        reader.poll()
        reader.poll(wanted(topic, at(2, 1)))
        reader.poll(wanted(topic, at(0, 2)))
        fill(s, topic, batch())
        reader.poll(forgotten_topics_data=[{"topic": topic.name, "topic_id": topic.id, "partitions": [0, 9]}])


@case
def ids_and_epochs_are_checked(s: Session) -> None:
    topic = s.topic()
    reader = Reader(s, topic, 1)
    for epoch in [2, -2, 1, 1, 2]:
        s.call("Fetch", session_id=reader.id, session_epoch=epoch)
    s.call("Fetch", session_id=reader.id ^ 0x5555, session_epoch=1)
    s.call("Fetch", session_id=0, session_epoch=1)
    s.call("Fetch", 12, session_id=reader.id, session_epoch=3)


@case
def a_session_can_be_closed_or_replaced(s: Session) -> None:
    topic = s.topic()
    for epoch in [-1, 0]:
        reader = Reader(s, topic, 1)
        fetch(s, topic, session_id=reader.id, session_epoch=epoch)
        reader.poll()
    s.call("Fetch", session_epoch=0)
    s.differs("A fetch of no partitions opens no session.", session_id=0)


@case
def a_session_ends_with_its_last_partition(s: Session) -> None:
    topic = s.topic()
    reader = Reader(s, topic, 1)
    reader.poll(forgotten_topics_data=[{"topic_id": topic.id, "partitions": [0]}])
    reader.poll()


@case
def a_session_on_another_connection(s: Session) -> None:
    topic = s.topic()
    reader = Reader(s, topic, 1)
    s.connection = s.connect()
    reader.poll()
    difference = "A fetch session belongs to its connection."
    s.differs(difference, error_code=Error.FETCH_SESSION_ID_NOT_FOUND, session_id=0)


@case
def errors_are_repeated(s: Session) -> None:
    for version in [12, 18]:
        topic = s.topic(2)
        reader = Reader(s, topic, 2, version)
        reader.poll(wanted(topic, at(5, 1)))
        reader.poll()
        reader.poll(wanted(topic, at(0, 1)))
        reader.poll(wanted(MISSING, at(0)))
        reader.poll()


@case
def a_deleted_topic_is_reported(s: Session) -> None:
    for version in [12, 18]:
        topic = s.topic()
        reader = Reader(s, topic, 1, version)
        delete_topic(s, topic)
        for made_again in [False, True]:
            if made_again:
                fill(s, s.topic(name=topic.name), batch())
            reader.poll()
            if version >= 13:
                s.differs(
                    STALE_ID, {"partitions/0/error_code": Error.UNKNOWN_TOPIC_ID, "aborted_transactions": []}
                )


@case
def no_partition_starves(s: Session) -> None:
    topic, records = s.topic(3), batch([record(value=bytes(1000))])
    reader = Reader(s, topic, 3)
    reader.poll()
    for partition in range(3):
        fill(s, topic, records, records, records, partition=partition)
    moved: list[Message] = []
    ends = [0] * 3
    for _ in range(7):
        reply = reader.poll(*moved, max_bytes=len(records))
        [served] = [p["partition_index"] for t in reply["responses"] for p in t["partitions"] if p["records"]]
        ends[served] += 1
        moved = [wanted(topic, at(ends[served], served))]


@case
def a_long_poll_in_a_session_wakes_on_the_append(s: Session) -> None:
    topic = s.topic(4)
    reader = Reader(s, topic, 4)
    s.send("Fetch", min_bytes=1, max_wait_ms=60_000, **reader.next())
    connection, s.connection = s.connection, s.connect()
    s.receive(connection, QUIET)
    fill(s, topic, batch(), partition=3)
    s.receive(connection)
