"""Logs that retention trims, and one that is compacted."""

import collections
import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition
from confluent_kafka.admin import OffsetSpec

from endurance.crew import Job
from harness import HarnessError
from harness.librdkafka import TIMEOUT, Clients, create_topic, flush, must_succeed, read_all

FILLER = random.randbytes(1 << 20)
MOST_OVERHEAD = 100
"""What a record takes in a segment beyond its value, if it has a batch to itself."""


def value_of(writer: bytes, number: int, size: int) -> bytes:
    return b"%s %d " % (writer, number) + FILLER[number % 100_000 :][:size]


def name_of(value: bytes | None) -> tuple[bytes, int]:
    """The writer and the number of a value that is whole."""
    writer, number, filler = (value or b"").split(b" ", 2)
    if not FILLER.startswith(filler, int(number) % 100_000):
        raise HarnessError(f"record {int(number)} of {writer!r} is damaged")
    return writer, int(number)


@dataclass(frozen=True)
class Shape:
    topic: str
    partitions: int
    sizes: range
    burst: int
    kept_bytes: int


class Records:
    """An idempotent producer with acks=all, and one with acks=1, write to the same partitions."""

    def __init__(self, clients: Clients, tally: collections.Counter[str], shape: Shape) -> None:
        self._shape, self._tally, self._numbers = shape, tally, itertools.count()
        settings = {"internal.segment.bytes": shape.kept_bytes // 2, "retention.bytes": shape.kept_bytes}
        self._clients = clients
        create_topic(clients.admin(), shape.topic, shape.partitions, settings)
        self._producers = {
            b"synced": clients.producer({"enable.idempotence": True}),
            b"unsynced": clients.producer({"acks": 1, "retries": 0}),
        }
        self._acknowledged: list[list[tuple[int, tuple[bytes, int]]]] = [[] for _ in range(shape.partitions)]

    def job(self, writer: bytes) -> Job:
        shape, producer = self._shape, self._producers[writer]
        note = self._note_synced if writer == b"synced" else self._note
        while True:
            for _ in range(random.randint(1, shape.burst)):
                value = value_of(writer, next(self._numbers), random.choice(shape.sizes))
                producer.produce(
                    shape.topic, value, partition=random.randrange(shape.partitions), on_delivery=note
                )
            flush(producer)
            yield

    def _note_synced(self, error: KafkaError | None, message: Message) -> None:
        must_succeed(error, message)
        self._note(error, message)
        self._tally["synced records"] += 1

    def _note(self, error: KafkaError | None, message: Message) -> None:
        if not error:
            self._acknowledged[message.partition() or 0].append(
                (message.offset() or 0, name_of(message.value()))
            )

    def check(self, reader: Consumer) -> None:
        logs = read_all(reader, self._shape.topic, self._shape.partitions)
        # Asked after reading, since retention goes on.
        starts, ends = map(self._offsets, (OffsetSpec.earliest(), OffsetSpec.latest()))  # type: ignore[no-untyped-call]
        for partition, (log, start, end) in enumerate(zip(logs, starts, ends, strict=True)):
            self._check_log(partition, [it for it in log if (it.offset() or 0) >= start], range(start, end))

    def _offsets(self, which: OffsetSpec) -> list[int]:
        partitions = [TopicPartition(self._shape.topic, each) for each in range(self._shape.partitions)]
        # An older client would ask with the leader epochs from before the restart.
        admin = self._clients.admin()
        answers = admin.list_offsets(dict.fromkeys(partitions, which))
        return [answers[partition].result(TIMEOUT).offset for partition in partitions]

    def _check_log(self, partition: int, log: Sequence[Message], offsets: range) -> None:
        where = f"{self._shape.topic}-{partition}"
        if [message.offset() for message in log] != list(offsets):
            raise HarnessError(f"{where} has gaps or repeats in {offsets}")
        if offsets.start and sum(len(message) + MOST_OVERHEAD for message in log) < self._shape.kept_bytes:
            raise HarnessError(f"{where} has less left than retention.bytes, in {offsets}")
        names = {offset: name_of(message.value()) for offset, message in zip(offsets, log, strict=True)}
        for writer in self._producers:
            numbers = [number for who, number in names.values() if who == writer]
            if numbers != sorted(set(numbers)):
                raise HarnessError(f"{where} has records of {writer!r} twice or out of order")
        due = [(offset, name) for offset, name in self._acknowledged[partition] if offset >= offsets.start]
        self._tally["records expired"] += len(self._acknowledged[partition]) - len(due)
        for offset, name in due:
            if names.get(offset) != name:
                if name[0] == b"synced":
                    raise HarnessError(f"{where} lost {name} at offset {offset}, and has {names.get(offset)}")
                self._tally["acks=1 records lost"] += 1
        self._acknowledged[partition] = [(offset, name) for offset, name in due if names.get(offset) == name]


class Table:
    """Keys are overwritten and deleted. Reading the log must give the last value of each."""

    KEYS = 3000

    def __init__(self, clients: Clients, tally: collections.Counter[str]) -> None:
        settings = {
            "cleanup.policy": "compact",
            "delete.retention.ms": 1000,
            "internal.segment.bytes": 100_000,
        }
        create_topic(clients.admin(), "table", 1, settings | {"min.cleanable.dirty.ratio": 0.1})
        self._producer = clients.producer({"enable.idempotence": True})
        self._tally, self._numbers = tally, itertools.count()
        self._latest: dict[bytes | None, bytes | None] = {}

    def job(self) -> Job:
        while True:
            for number in itertools.islice(self._numbers, random.randint(1, 20)):
                key = b"%d" % random.randrange(self.KEYS if number % 2 else 10)
                self._latest[key] = None if random.random() < 0.2 else value_of(b"table", number, 300)
                self._producer.produce("table", self._latest[key], key, on_delivery=must_succeed)
                self._tally["synced records"] += 1
            flush(self._producer)
            yield

    def check(self, reader: Consumer) -> None:
        (log,) = read_all(reader, "table", 1)
        numbers = [name_of(message.value())[1] for message in log if message.value()]
        if numbers != sorted(set(numbers)):
            raise HarnessError("the compacted log has records twice or out of order")
        read = {message.key(): message.value() for message in log}
        if wrong := [key for key in read | self._latest if read.get(key) != self._latest.get(key)]:
            raise HarnessError(f"{len(wrong)} keys of the compacted log lack their last value: {wrong[:5]}")
        self._tally["records compacted"] = (log[-1].offset() or 0) + 1 - len(log) if log else 0
