"""librdkafka, with its failures as exceptions."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic

from harness.script import HarnessError

TIMEOUT = 60
Settings = Mapping[str, Any]


class Clients:
    """Makes clients that share an address and some settings."""

    def __init__(self, address: str, settings: Settings | None = None) -> None:
        self._shared = {"bootstrap.servers": address, "log_level": 2, **(settings or {})}

    def producer(self, settings: Settings | None = None) -> Producer:
        return Producer({**self._shared, "linger.ms": 0, **(settings or {})})

    def consumer(self, group: str, settings: Settings | None = None) -> contextlib.closing[Consumer]:
        own = {"group.id": group, "auto.offset.reset": "earliest", "enable.auto.commit": False}
        return contextlib.closing(Consumer({**self._shared, **own, **(settings or {})}))

    def admin(self) -> AdminClient:
        return AdminClient(self._shared)


def create_topic(admin: AdminClient, name: str, partitions: int, settings: Settings | None = None) -> None:
    config = {key: str(value) for key, value in (settings or {}).items()}
    admin.create_topics([NewTopic(name, partitions, config=config)])[name].result(TIMEOUT)


def must_succeed(error: KafkaError | None, _message: Message) -> None:
    if error:
        raise KafkaException(error)


def flush(producer: Producer) -> None:
    if left := producer.flush(TIMEOUT):
        raise HarnessError(f"{left} records have no answer after {TIMEOUT} s")


def deliver(producer: Producer, topic: str, values: Sequence[bytes], partition: int = -1) -> None:
    """Returns once all are acknowledged."""
    for value in values:
        producer.produce(topic, value, partition=partition, on_delivery=must_succeed)
    flush(producer)


def _next_message(consumer: Consumer) -> Message:
    if (message := consumer.poll(TIMEOUT)) is None:
        raise HarnessError(f"nothing came for {TIMEOUT} s from {consumer.assignment()[:3]}")
    return message


def receive(consumer: Consumer) -> Message:
    message = _next_message(consumer)
    must_succeed(message.error(), message)
    return message


def read_all(
    consumer: Consumer, topic: str, partitions: int, start: int = OFFSET_BEGINNING
) -> list[list[Message]]:
    """Each partition from `start` to its end. The consumer needs `enable.partition.eof`."""
    logs: list[list[Message]] = [[] for _ in range(partitions)]
    unfinished = set(range(partitions))
    consumer.assign([TopicPartition(topic, partition, start) for partition in unfinished])
    while unfinished:
        message = _next_message(consumer)
        if (error := message.error()) is None:
            logs[message.partition() or 0].append(message)
        elif error.code() == KafkaError._PARTITION_EOF:
            unfinished -= {message.partition()}
        else:
            raise KafkaException(error)
    return logs
