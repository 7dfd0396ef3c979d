"""Fetch: offsets, limits, epochs and long polls."""

from parity.batches import CODECS, batch, read_batches, record
from parity.codec import Message
from parity.connection import CLOSED
from parity.requests import STALE_ID, at, codes, delete_topic, fetch, fill, metadata, wanted
from parity.session import MISSING, QUIET, Error, Session, Topic, case
from parity.transcript import ABSENT

KILO = batch([record(value=bytes(1000))])
# Longer than a session waits, so that a reply shows that something other than the time ended the poll.
FOREVER = 60_000
ODD_VALUES = "In Fetch, a negative limit is 0, and an unknown isolation level is malformed."


def served(reply: Message) -> Message:
    return codes(reply) | {"batches": len(read_batches(reply["responses"][0]["partitions"][0]["records"]))}


@case
def fetch_in_every_version(s: Session) -> None:
    topic = s.topic(3)
    fill(s, topic, batch(3), batch(2, "gzip"))
    fill(s, topic, batch(), partition=2)
    topics = [wanted(topic, at(0, 2), at(1), at(0, 1))]
    for version in s.versions["Fetch"]:
        for isolation in [0, 1]:
            s.call("Fetch", version, topics=topics, isolation_level=isolation, rack_id="rack")
        fetch(s, topic, at(6), version=version)
        fetch(s, topic, at(0, 3), version=version)
        fetch(s, MISSING, version=version)
        s.call("Fetch", version)


@case
def an_error_belongs_to_its_partition(s: Session) -> None:
    topic = s.topic(2)
    fill(s, topic, batch())
    for version in [11, 18]:
        fetch(s, topic, at(0), at(9, 1), at(0, 2), at(0, -1), version=version)
        s.call("Fetch", version, topics=[wanted(topic, at(0)), wanted(MISSING, at(0), at(0, 1))])
    fetch(s, Topic("a b", MISSING.id), version=12)
    s.call("Fetch", topics=[wanted(topic)])


@case
def the_whole_batch_that_holds_the_offset_is_returned(s: Session) -> None:
    topic = s.topic()
    for offset in [-1, 0, 1]:
        fetch(s, topic, at(offset))
    fill(s, topic, batch(3), batch(3, "lz4"), batch())
    for offset in [-(2**63), -2, -1, *range(9), 2**63 - 1]:
        fetch(s, topic, at(offset))


@case
def only_the_first_batch_may_exceed_the_limits(s: Session) -> None:
    topic, size = s.topic(4), len(KILO)
    for partition in [1, 2, 3]:
        fill(s, topic, KILO, KILO, KILO, partition=partition)
    limits = {str(limit): limit for limit in [0, 1, size - 1, size, size + 1, 2 * size, 4 * size, 7 * size]}
    for limit in s.each(limits):
        fetch(s, topic, *(at(0, partition, limit) for partition in range(4)))
        fetch(s, topic, *(at(0, partition) for partition in [0, 3, 1, 2]), max_bytes=limit)


@case
def odd_values(s: Session) -> None:
    topic = s.topic()
    fill(s, topic, KILO, KILO)
    for limit, max_bytes in [(-1, 5000), (5000, -1)]:
        fetch(s, topic, at(0, limit=limit), max_bytes=max_bytes, keep=served)
        s.differs(ODD_VALUES, error_codes=[0, 0], batches=1)
    fetch(s, topic, at(2), min_bytes=-1, max_wait_ms=FOREVER)
    fetch(s, topic, at(2), min_bytes=1, max_wait_ms=-1)
    fetch(s, topic, cluster_id="another")
    fetch(s, topic, isolation_level=2, keep=codes)
    s.differs(ODD_VALUES, outcome=CLOSED, error_codes=ABSENT)


@case
def a_partition_named_twice(s: Session) -> None:
    topic = s.topic(2)
    fill(s, topic, batch(), batch())
    for version in [6, 12, 18]:
        fetch(s, topic, at(0), at(0, 1), at(1), version=version)
        s.call("Fetch", version, topics=[wanted(topic, at(1)), wanted(topic, at(0, 1)), wanted(topic, at(0))])


@case
def zstd_needs_version_10(s: Session) -> None:
    by_topic, by_producer = s.topic(configs={"compression.type": "zstd"}), s.topic()
    fill(s, by_topic, batch())
    fill(s, by_producer, *(batch(1, codec) for codec in CODECS))
    for version in [9, 10]:
        fetch(s, by_topic, version=version)
        fetch(s, by_producer, version=version)


@case
def epochs_are_checked(s: Session) -> None:
    topic = s.topic()
    fill(s, topic, batch(2))
    for version in [9, 12, 16, 18]:
        for epoch in s.each({str(epoch): epoch for epoch in [-2, -1, 0, 1]}):
            fetch(s, topic, at(0, current_leader_epoch=epoch), version=version)


@case
def a_reader_past_its_epoch_is_told_where_it_diverged(s: Session) -> None:
    empty, topic = s.topic(), s.topic()
    fill(s, topic, batch(2))
    for offset, epoch in s.each({str(pair): pair for pair in [(0, 0), (2, 0), (3, 0), (1, 1), (-1, 0)]}):
        fetch(s, topic, at(offset, last_fetched_epoch=epoch))
        fetch(s, empty, at(offset, last_fetched_epoch=epoch))
    fetch(s, topic, at(3, last_fetched_epoch=0), min_bytes=1, max_wait_ms=FOREVER)


@case
def a_fetch_that_claims_to_be_a_replica(s: Session) -> None:
    topic = s.topic()
    fill(s, topic, batch())
    for version in [12, 18]:
        fetch(s, topic, version=version, replica_id=-2, replica_state={"replica_id": -2})
        fetch(s, topic, version=version, replica_id=7, replica_state={"replica_id": 7}, keep=served)
        s.differs(
            "Nodes do not replicate by Fetch, so every fetcher is a consumer.", error_codes=[0, 0], batches=1
        )


@case
def a_long_poll_wakes_on_the_append(s: Session) -> None:
    topic, reader = s.topic(4), s.connect()
    ends = [0] * 4
    for partition in range(4):
        topics = [wanted(topic, *(at(end, index) for index, end in enumerate(ends)))]
        s.send("Fetch", on=reader, topics=topics, min_bytes=1, max_wait_ms=FOREVER)
        s.receive(reader, QUIET)
        metadata(s, topic.name)
        fill(s, topic, batch(), partition=partition)
        s.receive(reader)
        ends[partition] += 1


@case
def a_long_poll_honours_min_bytes(s: Session) -> None:
    topic, reader = s.topic(2), s.connect()
    fill(s, topic, KILO)
    topics = [wanted(topic, at(0), at(0, 1))]
    s.send("Fetch", on=reader, topics=topics, min_bytes=3 * len(KILO), max_wait_ms=FOREVER)
    for partition in [1, 0]:
        s.receive(reader, QUIET)
        fill(s, topic, KILO, partition=partition)
    s.receive(reader)


@case
def a_long_poll_ends_with_what_there_is(s: Session) -> None:
    topic = s.topic()
    fetch(s, topic, min_bytes=1, max_wait_ms=100)
    fill(s, topic, KILO)
    s.send("Fetch", topics=[wanted(topic, at(0))], min_bytes=5000, max_wait_ms=1500)
    s.receive(patience=QUIET)
    s.receive()


@case
def an_error_answers_a_long_poll_at_once(s: Session) -> None:
    topic = s.topic(2)
    for fault in [at(5, 1), at(0, 1, current_leader_epoch=3)]:
        fetch(s, topic, at(0), fault, min_bytes=1, max_wait_ms=FOREVER)
    s.call("Fetch", min_bytes=1, max_wait_ms=FOREVER)
    s.send("Fetch", topics=[wanted(topic, at(0), at(0, 2))], min_bytes=1, max_wait_ms=FOREVER)
    s.receive(patience=3, keep=codes)
    difference = "An unknown partition ends a long poll at once, like any error."
    s.differs(difference, outcome=ABSENT, error_codes=[0, 0, Error.UNKNOWN_TOPIC_OR_PARTITION])


@case
def deleting_a_topic_ends_its_long_polls(s: Session) -> None:
    topic, reader = s.topic(), s.connect()
    s.send("Fetch", on=reader, topics=[wanted(topic, at(0))], min_bytes=1, max_wait_ms=FOREVER)
    s.receive(reader, QUIET)
    delete_topic(s, topic)
    s.receive(reader, keep=codes)
    s.differs(STALE_ID, error_codes=[0, Error.UNKNOWN_TOPIC_ID])
