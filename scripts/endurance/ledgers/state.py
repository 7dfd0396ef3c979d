"""Committed offsets, transactions and topics."""

import collections
import itertools
import random
import time
from collections.abc import Callable

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from endurance.crew import Job
from harness import HarnessError
from harness.librdkafka import TIMEOUT, Clients, create_topic, deliver, flush, read_all


def insist(call: Callable[[], object], done: int = 0) -> None:
    """Repeats a call until it succeeds, or its error says that an earlier try did."""
    deadline = time.monotonic() + TIMEOUT
    while True:
        try:
            call()
            return
        except KafkaException as failure:
            if failure.args[0].code() == done:
                return
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


class Offsets:
    """Commits go round the partitions, so that a later one does not hide the loss of an earlier one."""

    PARTITIONS = 50

    def __init__(self, clients: Clients, tally: collections.Counter[str], consumer: Consumer) -> None:
        create_topic(clients.admin(), "read", self.PARTITIONS)
        self._consumer, self._tally, self._numbers = consumer, tally, itertools.count()
        self._latest = [-1] * self.PARTITIONS

    def job(self) -> Job:
        while True:
            self._commit(next(self._numbers))
            yield

    def _commit(self, number: int) -> None:
        offsets = [TopicPartition("read", number % self.PARTITIONS, number)]
        insist(lambda: self._consumer.commit(offsets=offsets, asynchronous=False))
        self._latest[number % self.PARTITIONS] = number
        self._tally["offset commits"] += 1

    def check(self, _reader: Consumer) -> None:
        asked = [TopicPartition("read", partition) for partition in range(self.PARTITIONS)]
        committed = {max(each.offset, -1) for each in self._consumer.committed(asked, TIMEOUT)}
        if lost := committed ^ set(self._latest):
            raise HarnessError(f"these offsets are acknowledged or committed, but not both: {sorted(lost)}")


class Transactions:
    """Each writes its number to every partition.

    They commit no offsets, since librdkafka's call for that can hang for ever if the broker restarts.
    """

    PARTITIONS = 3

    def __init__(self, clients: Clients, tally: collections.Counter[str]) -> None:
        create_topic(clients.admin(), "orders", self.PARTITIONS, {"internal.segment.bytes": 50_000})
        self._tally, self._numbers = tally, itertools.count()
        self._producer = clients.producer({"transactional.id": "orders"})
        self._producer.init_transactions(TIMEOUT)
        self._committed: list[int] = []

    def job(self) -> Job:
        producer = self._producer
        for number in self._numbers:
            producer.begin_transaction()
            for partition in range(self.PARTITIONS):
                producer.produce("orders", b"%d" % number, partition=partition)
            flush(producer)
            if random.random() < 0.25:
                producer.abort_transaction(TIMEOUT)
            else:
                producer.commit_transaction(TIMEOUT)
                self._committed.append(number)
                self._tally["transactions committed"] += 1
            yield

    def check(self, reader: Consumer) -> None:
        # A commit is acknowledged before its markers are written.
        deadline = time.monotonic() + 10
        while (problem := self._problem(reader)) is not None:
            if time.monotonic() > deadline:
                raise HarnessError(problem)

    def _problem(self, reader: Consumer) -> str | None:
        for partition, log in enumerate(read_all(reader, "orders", self.PARTITIONS)):
            if (read := [int(message.value() or b"") for message in log]) != self._committed:
                return (
                    f"orders-{partition} ends with {read[-5:]}, and the commits with {self._committed[-5:]}"
                )
        return None


class Topics:
    """Each new topic gets one record, and the oldest is deleted."""

    KEPT = 8

    def __init__(self, clients: Clients, tally: collections.Counter[str]) -> None:
        self._clients, self._admin, self._tally = clients, clients.admin(), tally
        self._names = (f"made-{number}" for number in itertools.count())
        self._live: list[str] = []

    def job(self) -> Job:
        while True:
            self._create(next(self._names))
            if len(self._live) > self.KEPT:
                self._delete(self._live.pop(0))
            yield

    def _create(self, name: str) -> None:
        insist(lambda: create_topic(self._admin, name, 1), KafkaError.TOPIC_ALREADY_EXISTS)
        self._live.append(name)
        self._tally["topics created"] += 1
        deliver(self._clients.producer({"enable.idempotence": True}), name, [name.encode()], 0)

    def _delete(self, name: str) -> None:
        insist(lambda: self._admin.delete_topics([name])[name].result(), KafkaError.UNKNOWN_TOPIC_OR_PART)

    def check(self, reader: Consumer) -> None:
        listed = {name for name in reader.list_topics(timeout=TIMEOUT).topics if name.startswith("made-")}
        if wrong := listed ^ set(self._live):
            raise HarnessError(f"these topics are lost, or back from deletion: {sorted(wrong)}")
        for name in self._live:
            if [message.value() for message in read_all(reader, name, 1)[0]] != [name.encode()]:
                raise HarnessError(f"{name} does not hold just its record")
