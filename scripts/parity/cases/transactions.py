"""The coordinator's requests, and writes in a transaction, under both protocols."""

import copy

from parity.batches import batch
from parity.codec import Message
from parity.requests import LATEST, list_offset, produce
from parity.session import MISSING, Error, Session, case
from parity.transactions import OLD, Producer, read

PROTOCOLS = {"old": True, "second": False}


@case
def init_producer_id_checks_its_request(s: Session) -> None:
    producer = Producer(s)
    for version in s.versions["InitProducerId"]:
        producer.init(version)
        for timeout in [0, -1, 900_001]:
            producer.init(version, transaction_timeout_ms=timeout)
        if version >= 3:
            held = producer.identity()
            producer.init(version, **held)
            producer.init(version, **held)
            producer.init(version, **held | {"producer_epoch": 0})
            producer.init(version, **held | {"producer_id": producer.id + 1})
    producer.init(**producer.identity() | {"transactional_id": s.name()})


@case
def a_new_producer_fences_the_old_one_in_every_version(s: Session) -> None:
    for old in s.each(PROTOCOLS):
        topic, producer = s.topic(2), Producer(s, old=old)
        producer.begin(topic)
        zombie = copy.copy(producer)
        s.until(lambda it=producer: it.init()["error_code"] == Error.NONE, "the abort")  # type: ignore[misc]
        producer.describe()
        for version in s.versions["AddPartitionsToTxn"]:
            zombie.add(topic, version=version)
        for version in s.versions["AddOffsetsToTxn"]:
            zombie.add_group("g", version)
        for version in s.versions["EndTxn"]:
            zombie.end(True, version)
        for version in s.versions["Produce"][3:]:
            zombie.write(topic, 0, version)
            zombie.write(topic, 1, version)
        read(s, topic)


@case
def a_stranger_is_refused(s: Session) -> None:
    topic, producer = s.topic(), Producer(s)
    strangers: list[Message] = [
        {"producer_id": producer.id + 1},
        {"transactional_id": s.name()},
        {"transactional_id": ""},
    ]
    for fields in [*strangers, {"producer_epoch": 1}]:
        for version in [0, 3, 5]:
            producer.add(topic, version=version, **fields)
            producer.end(False, version, **fields)
        producer.add_group("g", **fields)
    for version in [10, 11, 12]:
        producer.write(topic, version=version, producer_id=producer.id + 1)
        producer.write(topic, version=version, producer_epoch=1)
        for name in [None, "", s.name()]:
            producer.write(topic, version=version, name=name)
    producer.describe()


@case
def partitions_are_added_all_or_not_at_all(s: Session) -> None:
    topic, producer = s.topic(3), Producer(s, old=True)
    for version in s.versions["AddPartitionsToTxn"]:
        producer.add(topic, 0, 3, version=version)
        producer.add(MISSING, version=version)
    producer.describe()
    for version in s.versions["AddPartitionsToTxn"]:
        producer.add(topic, 0, version % 2, version=version)
    for version in [4, 5]:
        producer.add(topic, 1, 2, version=version, verify_only=True)
    producer.describe()


@case
def a_write_to_a_partition_that_was_not_added(s: Session) -> None:
    for version in s.versions["Produce"][3:]:
        topic, producer = s.topic(2), Producer(s, old=True)
        producer.write(topic, version=version)
        producer.add(topic, 1)
        producer.write(topic, version=version)
        producer.describe()
        list_offset(s, topic, LATEST)


@case
def a_late_write_leaves_nothing_hanging(s: Session) -> None:
    for old in s.each(PROTOCOLS):
        topic, producer = s.topic(), Producer(s, old=old)
        producer.begin(topic)
        epoch = producer.epoch
        producer.end(False)
        producer.write(topic, producer_epoch=epoch)
        producer.write(topic, producer_epoch=epoch, base_sequence=0)
        producer.describe()
        read(s, topic)


@case
def sequences_in_transactions(s: Session) -> None:
    for old in s.each(PROTOCOLS):
        topic, producer = s.topic(), Producer(s, old=old)
        produce(s, topic, batch())
        producer.add(topic)
        for sequence in [3, 0, 0, 2, 1]:
            producer.write(topic, base_sequence=sequence)
        producer.write(topic, flags=0)
        producer.end(True)
        producer.add(topic)
        for sequence in [9, 2, 0]:
            producer.write(topic, base_sequence=sequence)


@case
def every_way_to_end_in_every_state(s: Session) -> None:
    topic = s.topic()
    for version in s.versions["EndTxn"]:
        for first in [True, False]:
            producer = Producer(s, old=version < 5)
            producer.end(first, version)
            producer.begin(topic)
            epoch = producer.epoch
            for committed in [first, first, not first]:
                producer.end(committed, version, producer_epoch=epoch)
            producer.end(True, version)
            producer.end(False, version)
            producer.describe()


@case
def a_restored_job_repeats_its_commit(s: Session) -> None:
    topic, producer = s.topic(), Producer(s)
    producer.begin(topic)
    held = producer.identity()
    producer.end(True)
    s.call("EndTxn", OLD["EndTxn"], committed=True, **held)
    s.differs("A commit of the second protocol can be repeated under the old one.", error_code=Error.NONE)
    producer.describe()


@case
def a_timeout_aborts_and_fences(s: Session) -> None:
    topic = s.topic(2)
    producers = [Producer(s, old=old, timeout_ms=1500) for old in PROTOCOLS.values()]
    for partition, producer in enumerate(producers):
        producer.begin(topic, partition)
    for partition, producer in enumerate(producers):
        producer.await_state("CompleteAbort")
        held = producer.identity()
        producer.write(topic, partition)
        producer.end(True)
        producer.end(False)
        producer.init(**held)
    read(s, topic)


@case
def transactions_are_listed_and_described(s: Session) -> None:
    topic, idle, busy = s.topic(), Producer(s), Producer(s)
    busy.begin(topic)
    ours: Message = {"producer_id_filters": [idle.id, busy.id]}
    for version in s.versions["ListTransactions"]:
        s.call("ListTransactions", version, **ours)
        s.call("ListTransactions", version, state_filters=["Ongoing", "Dead", "ongoing"], **ours)
        s.call("ListTransactions", version, duration_filter=3_600_000, **ours)
    for pattern in ["", busy.name, busy.name[:-1], ".*", "("]:
        s.call("ListTransactions", transactional_id_pattern=pattern, **ours)
    s.call("DescribeTransactions", transactional_ids=[idle.name, busy.name, s.name(), ""])
    for _ in ["open", "ended"]:
        s.call("DescribeProducers", topics=[{"name": topic.name, "partition_indexes": [0]}])
        busy.end(True)
