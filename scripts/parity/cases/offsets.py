"""ListOffsets and OffsetForLeaderEpoch."""

from parity.batches import T0, batch, record
from parity.codec import Message
from parity.requests import LATEST, MAX_TIMESTAMP, MENTIONS, codes, fill, list_offset
from parity.session import MISSING, Error, Session, Topic, case
from parity.transcript import ABSENT


def timed(*times: int, codec: str = "none") -> bytes:
    records = [record(delta, after=time) for delta, time in enumerate(times)]
    return batch(records, codec, max_timestamp=T0 + max(times))


def epoch_ends(s: Session, topic: Topic, *partitions: Message, version: int | None = None) -> None:
    topics = [{"topic": topic.name, "partitions": list(partitions)}]
    s.call("OffsetForLeaderEpoch", version, replica_id=-1, topics=topics)


@case
def list_offsets_in_every_version(s: Session) -> None:
    topic = s.topic(2)
    fill(s, topic, timed(0, 20, 10), timed(15))
    for timestamp in s.each({str(time): time for time in [*range(-7, 1), T0 + 5, T0 + 21]}):
        for version in s.versions["ListOffsets"]:
            partitions = [{"partition_index": index, "timestamp": timestamp} for index in range(3)]
            topics = [{"name": name, "partitions": partitions} for name in [topic.name, MISSING.name]]
            s.call("ListOffsets", version, replica_id=-1, isolation_level=version % 2, topics=topics)


@case
def a_time_finds_the_first_record_at_or_after_it(s: Session) -> None:
    for codec in s.each({codec: codec for codec in ["none", "snappy", "zstd"]}):
        topic = s.topic()
        for times in [(10, 30, 20), (5, 6), (40, 60, 60, 50), (60,), (55,)]:
            fill(s, topic, timed(*times, codec=codec))
        for time in [0, 5, 10, 11, 20, 30, 31, 41, 55, 60, 61]:
            list_offset(s, topic, T0 + time)
        list_offset(s, topic, MAX_TIMESTAMP)
        list_offset(s, topic, 2**63 - 1)


@case
def records_without_timestamps(s: Session) -> None:
    topic = s.topic()
    fill(s, topic, batch(2, base_timestamp=-1, max_timestamp=-1))
    list_offset(s, topic, 0)
    list_offset(s, topic, MAX_TIMESTAMP)
    s.differs(
        "Where no record has a timestamp, none has the largest.",
        offset=-1,
        leader_epoch=-1,
    )


@case
def list_offsets_checks_the_epoch(s: Session) -> None:
    topic = s.topic()
    for epoch in [-2, 0, 1]:
        list_offset(s, topic, LATEST, epoch=epoch)


@case
def odd_list_offsets_requests(s: Session) -> None:
    topic = s.topic(2)
    fill(s, topic, batch())
    first, second = ({"partition_index": index, "timestamp": LATEST} for index in range(2))
    twice = Error.INVALID_REQUEST
    s.call(
        "ListOffsets",
        keep=codes,
        replica_id=-1,
        topics=[{"name": topic.name, "partitions": [second, first, first]}],
    )
    s.differs(MENTIONS, error_codes=[0, twice, twice])
    s.call("ListOffsets", replica_id=-1, topics=[{"name": topic.name}])
    s.differs(MENTIONS, {"topics": ABSENT, "topics/0/name": topic.name, "topics/0/partitions": []})
    s.call("ListOffsets", replica_id=-1)
    for replica in [-2, 0, 7]:
        s.call("ListOffsets", replica_id=replica, topics=[{"name": topic.name, "partitions": [first]}])
    list_offset(s, topic, LATEST, partition=-1)


@case
def offset_for_leader_epoch_in_every_version(s: Session) -> None:
    topic = s.topic(2)
    fill(s, topic, batch(3))
    for version in s.versions["OffsetForLeaderEpoch"]:
        for epoch in s.each({str(epoch): epoch for epoch in [-2, -1, 0, 1]}):
            epoch_ends(
                s, topic, *({"partition": i, "leader_epoch": epoch} for i in range(3)), version=version
            )
            if epoch == -2:
                difference = "OffsetForLeaderEpoch finds no end for any negative epoch."
                s.differs(difference, leader_epoch=-1, end_offset=-1)
            epoch_ends(s, topic, {"current_leader_epoch": epoch}, version=version)
        epoch_ends(s, MISSING, {}, version=version)
    epoch_ends(s, topic, {}, {})
    epoch_ends(s, topic)
