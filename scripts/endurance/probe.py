"""A well-behaved producer and consumer, which time each record from one to the other."""

import itertools
import statistics
import time
from typing import NamedTuple

from confluent_kafka import TopicPartition

from endurance.crew import Job
from harness import HarnessError
from harness.librdkafka import Clients, deliver, receive


class Times(NamedTuple):
    """In milliseconds, and infinite if there were no records."""

    records: int
    median: float
    longest: float


class Probe:
    def __init__(self, clients: Clients, topic: str, partitions: int, size: int = 100) -> None:
        self._clients, self._topic, self._partitions = clients, topic, partitions
        self._size = size
        self._times: list[float] = []

    def job(self) -> Job:
        producer = self._clients.producer({"enable.idempotence": True})
        with self._clients.consumer(self._topic) as consumer:
            consumer.assign([TopicPartition(self._topic, each, 0) for each in range(self._partitions)])
            for number in itertools.count():
                began, value = time.monotonic(), (b"%d" % number).ljust(self._size)
                deliver(producer, self._topic, [value], number % self._partitions)
                if receive(consumer).value() != value:
                    raise HarnessError(f"record {number} of {self._topic} is not what was written")
                self._times.append(1000 * (time.monotonic() - began))
                yield

    def take(self) -> Times:
        """Of the records since the last call."""
        times, self._times = self._times, []
        known = times or [float("inf")]
        return Times(len(times), statistics.median(known), max(known))
