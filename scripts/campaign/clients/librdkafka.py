"""The clients on librdkafka. `Clients.java` is the same on Kafka's own client."""

import contextlib
import itertools
import logging
import os
import random
import sys
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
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

from campaign import history
from campaign.workload import SCRATCH, TRIMMED, Client, topic_and_index

PATIENCE = 8
MOST_UNANSWERED = 500
COMMON = {
    "reconnect.backoff.max.ms": 500,
    "socket.connection.setup.timeout.ms": 2000,
    "topic.metadata.refresh.interval.ms": 3000,
}
NO_RETRY = {"retries": 0, "message.timeout.ms": 4000}
PRODUCERS: dict[str, dict[str, Any]] = {
    # When a request fails behind another, librdkafka takes a new epoch, and in it repeats batches in doubt.
    "idempotent": {"enable.idempotence": True, "message.timeout.ms": 0, "max.in.flight": 1},
    "once": {"acks": "all", **NO_RETRY},
    "hasty": {"acks": 1, **NO_RETRY},
    "transactional": {"transaction.timeout.ms": 10_000},
}
CONSUMERS: dict[str, dict[str, Any]] = {
    "classic": {"session.timeout.ms": 6000, "heartbeat.interval.ms": 500, "max.poll.interval.ms": 20_000},
    "consumer": {"group.protocol": "consumer", "max.poll.interval.ms": 20_000},
    "tail": {"isolation.level": "read_uncommitted"},
    "browse": {
        "isolation.level": "read_uncommitted",
        "fetch.min.bytes": 1,
        "max.partition.fetch.bytes": 4096,
        "queued.min.messages": 1,
    },
    "transactional": {},
}

stopping = threading.Event()


def place_of(partition: TopicPartition) -> str:
    return f"{partition.topic}-{partition.partition}"


def sighting(message: Message) -> tuple[str, int, str]:
    offset, value = message.offset(), (message.value() or b"").decode(errors="replace").strip()
    return f"{message.topic()}-{message.partition()}", -1 if offset is None else offset, value


class Worker:
    def __init__(self, client: Client, brokers: str, file: Path, pause_ms: int) -> None:
        self.client, self.note = client, history.Recorder(file, client.name)
        self.pause_ms, self.pause = pause_ms, pause_ms / 1000
        self.common = {**COMMON, "bootstrap.servers": brokers, "client.id": client.name}
        self.numbers, self.transactions = itertools.count(1), itertools.count(1)
        self.last_step = 0.0

    def run(self) -> None:
        works = {"transactional": self.transact, "browse": self.browse}
        self.guarded(works.get(self.client.role, self.write if self.client.writes else self.read))

    def guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception:
            self.note(history.Alarm, "client-failed", f"{self.client.name}: {traceback.format_exc()}")

    def producer(self, **more: str) -> Producer:
        timeouts = {"socket.timeout.ms": 4000, "request.timeout.ms": 3000}
        return Producer({**self.common, **timeouts, **PRODUCERS[self.client.role], **more})

    def consumer(self) -> Consumer:
        group = self.client.role if self.client.is_member else self.client.name
        settings = {"group.id": group, "enable.auto.commit": False, "auto.offset.reset": "earliest"}
        fetching = {"fetch.min.bytes": 10_000, "fetch.wait.max.ms": 2 * self.pause_ms}
        safety = {"check.crcs": True, "socket.timeout.ms": 4000}
        return Consumer({**self.common, **settings, **fetching, **safety, **CONSUMERS[self.client.role]})

    def send(self, producer: Producer, place: str, transaction: int = 0) -> None:
        number, (topic, index) = next(self.numbers), topic_and_index(place)
        # Most keys are soon written again, and the rest stay.
        value, key = f"{self.client.name}/{number}", str(number if number % 9 == 0 else number % 16)
        self.note(history.Sent, place, value, key, transaction)
        padded = value.ljust(2000 if topic == TRIMMED.name else 0)
        try:
            producer.produce(topic, padded, key, index, on_delivery=partial(self.delivered, value))
        except KafkaException as failure:
            self.note(history.Failed, value, failure.args[0].code())

    def delivered(self, value: str, error: KafkaError | None, message: Message) -> None:
        if error:
            self.note(history.Failed, value, error.code())
        else:
            self.note(history.Acked, *sighting(message))

    def write(self) -> None:
        producer = self.producer()
        while not stopping.wait(self.pause):
            # librdkafka keeps a deleted topic's leader epoch, and ignores the new topic's leaders below it.
            if self.client.places == SCRATCH.places and random.random() < self.pause / 4:
                producer.flush(1)
                producer = self.producer()
            for place in self.client.places if len(producer) < MOST_UNANSWERED else ():
                self.send(producer, place)
            producer.poll(0)
        producer.flush(PATIENCE)

    def transact(self) -> None:
        # Once all nodes have been down, librdkafka can wait for ever for a group's coordinator, whatever the
        # timeout. So each producer has a thread, and the next one fences a producer that is stuck.
        while not stopping.wait(self.pause):
            life, self.last_step = threading.Thread(target=self.guarded, args=[self.live]), time.monotonic()
            life.start()
            while life.is_alive() and time.monotonic() < self.last_step + 2 * PATIENCE:
                life.join(1)

    def live(self) -> None:
        consumer = self.consumer()
        try:
            producer = self.fence()
            self.fetch_offsets(consumer, self.client.places[:1])
            while not stopping.wait(self.pause):
                self.last_step = time.monotonic()
                self.transaction(producer, consumer)
                if random.random() < 0.2:
                    self.fetch_offsets(consumer, self.client.places[:1])
        except (KafkaException, SystemError) as failure:
            # The binding wraps a fatal error like this if it comes while `flush` has deliveries to report.
            if isinstance(failure, SystemError) and not isinstance(failure.__cause__, KafkaException):
                raise
            logging.warning("%s starts again: %s", self.client.name, failure)

    def fence(self) -> Producer:
        producer = self.producer(**{"transactional.id": self.client.name})
        producer.init_transactions(PATIENCE)
        return producer

    def transaction(self, producer: Producer, consumer: Consumer) -> None:
        places, number = self.client.places, next(self.transactions)
        outcome, fate = "unknown", random.random()
        try:
            producer.begin_transaction()
            # The first place is never compacted, so it always shows what became of a transaction.
            for place in (places[0], *random.choices(places, k=4)):
                self.send(producer, place, number)
            offset = TopicPartition(*topic_and_index(places[0]), number)
            producer.send_offsets_to_transaction([offset], consumer.consumer_group_metadata(), PATIENCE)
            if fate < 0.75:
                self.note(history.Ending, number)
                producer.commit_transaction(PATIENCE)
                outcome = "committed"
            elif not producer.flush(PATIENCE) and fate < 0.98:
                producer.abort_transaction(PATIENCE)
                outcome = "aborted"
            else:
                # A producer that has been replaced goes on, and none of this may show.
                self.fence()
                self.send(producer, places[0], number)
                producer.commit_transaction(PATIENCE)
                outcome = "committed"
        except KafkaException as failure:
            if not failure.args[0].txn_requires_abort():
                raise
            producer.abort_transaction(PATIENCE)
            outcome = "aborted"
        finally:
            self.note(history.Ended, number, outcome)

    def fetch_offsets(self, consumer: Consumer, places: tuple[str, ...]) -> None:
        began = history.now()
        for each in consumer.committed([TopicPartition(*topic_and_index(at)) for at in places], PATIENCE):
            if not each.error:
                self.note(history.Fetched, place_of(each), max(each.offset, -1), began)

    def commit(self, consumer: Consumer, positions: dict[str, int]) -> None:
        began = history.now()
        for place, offset in positions.items():
            self.note(history.Committing, place, offset, began)
        offsets = [TopicPartition(*topic_and_index(place), offset) for place, offset in positions.items()]
        positions.clear()
        for each in consumer.commit(offsets=offsets, asynchronous=False):
            if not each.error:
                self.note(history.Committed, place_of(each), each.offset, began)

    def poll(self, consumer: Consumer, timeout: float) -> Message | None:
        message = consumer.poll(timeout)
        if message is not None and message.error():
            logging.warning("%s: %s", self.client.name, message.error())
        elif message is not None:
            self.note(history.Read, *sighting(message))
            return message
        return None

    def read(self) -> None:
        consumer, positions = self.consumer(), dict[str, int]()

        def moved(_consumer: Consumer, partitions: list[TopicPartition]) -> None:
            for place in map(place_of, partitions):
                self.note(history.Placed, place)
                positions.pop(place, None)

        wanted = [TopicPartition(*topic_and_index(place), OFFSET_BEGINNING) for place in self.client.places]
        if self.client.is_member:
            consumer.subscribe(list({each.topic for each in wanted}), on_assign=moved, on_revoke=moved)
        else:
            consumer.assign(wanted)
        while not stopping.wait(self.pause):
            while (message := self.poll(consumer, 0)) is not None:
                place, offset, _ = sighting(message)
                positions[place] = offset + 1
            with contextlib.suppress(KafkaException):
                if self.client.is_member and random.random() < 0.3:
                    self.fetch_offsets(consumer, self.client.places)
                elif self.client.is_member and positions:
                    self.commit(consumer, positions)

    def browse(self) -> None:
        consumer = self.consumer()
        while not stopping.wait(5 * self.pause):
            place = random.choice(self.client.places)
            partition = TopicPartition(*topic_and_index(place))
            with contextlib.suppress(KafkaException):
                partition.offset = random.randint(*sorted(consumer.get_watermark_offsets(partition, 1)))
                self.note(history.Placed, place)
                consumer.assign([partition])
                self.poll(consumer, 1)
                consumer.unassign()


def main(brokers: str, file: str, pause_ms: str, *work: str) -> None:
    writers = []
    for name, role, places in (each.split(":") for each in work):
        worker = Worker(Client(name, role, tuple(places.split(","))), brokers, Path(file), int(pause_ms))
        thread = threading.Thread(target=worker.run)
        thread.start()
        writers += [thread] if worker.client.writes else []
    sys.stdin.read()
    stopping.set()
    for thread in writers:
        thread.join()
    # Closing a consumer can wait long for its coordinator.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
