"""The soak's load. Some clients stay throughout. Others come, use names that are never used again, and go."""

import itertools
import random
import socket
import struct
import time
from collections.abc import Sequence

from confluent_kafka import TopicPartition

from endurance.crew import Crew, Job
from harness import HarnessError, Penstock
from harness.librdkafka import TIMEOUT, Clients, Settings, create_topic, deliver, flush, must_succeed, receive

PARTITIONS = 6
PROTOCOLS: dict[str, Settings] = {
    "classic": {"group.protocol": "classic", "session.timeout.ms": 10_000, "heartbeat.interval.ms": 1000},
    "consumer": {"group.protocol": "consumer"},
}
CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
LIVE_KEYS = 2000

EXPIRY = {
    "log.retention.ms": "30000",
    "log.retention.check.interval.ms": "5000",
    "log.roll.ms": "15000",
    "log.cleaner.backoff.ms": "5000",
    "log.cleaner.delete.retention.ms": "15000",
    "producer.id.expiration.ms": "60000",
    "transactional.id.expiration.ms": "60000",
    "offsets.retention.minutes": "1",
    "offsets.retention.check.interval.ms": "5000",
    "offsets.topic.num.partitions": str(PARTITIONS),
    "transaction.state.log.num.partitions": str(PARTITIONS),
    "group.consumer.session.timeout.ms": "10000",
    "group.consumer.heartbeat.interval.ms": "1000",
    "auto.create.topics.enable": "false",
}
"""Under these, all that the load leaves behind is due to go within two minutes."""


def start(crew: Crew, clients: Clients, nodes: Sequence[Penstock]) -> None:
    admin = clients.admin()
    create_topic(admin, "events", PARTITIONS, {"segment.bytes": 1 << 20})
    create_topic(admin, "state", PARTITIONS, {"cleanup.policy": "compact"})
    create_topic(admin, "orders", PARTITIONS)
    crew.start("plain writes", events(clients), every=0.1)
    crew.start("keyed writes", state(clients), every=0.2)
    crew.start("transactions", resident_transactions(clients), every=0.5)
    crew.start("transactional ids", passing_transactions(clients), every=1)
    crew.start("topics", passing_topics(clients), every=1)
    crew.start("broken connections", broken_connections(nodes), every=0.1)
    crew.start("scrapes", scrapes(nodes), every=1)
    for protocol in PROTOCOLS:
        crew.start(f"{protocol} reads", resident_member(clients, protocol), every=0.2)
        crew.start(f"{protocol} members", passing_members(clients, protocol), every=4)


def events(clients: Clients) -> Job:
    producer = clients.producer({"acks": 1, "linger.ms": 5})
    for step in itertools.count():
        # Now and then enough to skip the journal.
        size = 10_000 if step % 10 == 0 else 200
        deliver(producer, "events", [random.randbytes(size) for _ in range(20)], step % 61 % PARTITIONS)
        yield


def state(clients: Clients) -> Job:
    """Each key is written several times and then deleted, so compaction must drop tombstones to keep up."""
    producer = clients.producer({"enable.idempotence": True, "linger.ms": 5, "compression.type": "lz4"})
    for oldest in itertools.count(step=5):
        for key in random.sample(range(oldest + 5, oldest + LIVE_KEYS), 15):
            producer.produce("state", random.randbytes(200), b"%d" % key, on_delivery=must_succeed)
        for key in range(oldest, oldest + 5):
            producer.produce("state", None, b"%d" % key, on_delivery=must_succeed)
        flush(producer)
        yield


def resident_transactions(clients: Clients) -> Job:
    producer = clients.producer({"transactional.id": "resident", "linger.ms": 5})
    producer.init_transactions(TIMEOUT)
    for step in itertools.count():
        producer.begin_transaction()
        deliver(producer, "orders", [b"order"] * 5)
        (producer.abort_transaction if step % 3 == 0 else producer.commit_transaction)(TIMEOUT)
        yield


def passing_transactions(clients: Clients) -> Job:
    """Each id commits an offset for a new group. Its transaction commits, aborts or times out."""
    for step in itertools.count():
        producer = clients.producer({"transactional.id": f"id-{step}", "transaction.timeout.ms": 20_000})
        # Otherwise librdkafka waits half a second before it looks for its coordinator.
        producer.list_topics("orders", TIMEOUT)
        producer.init_transactions(TIMEOUT)
        producer.begin_transaction()
        deliver(producer, "orders", [b"order"] * 5)
        with clients.consumer(f"pipeline-{step}") as consumer:
            offsets = [TopicPartition("events", step % PARTITIONS, step)]
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata(), TIMEOUT)
        if step % 20:
            (producer.abort_transaction if step % 3 == 0 else producer.commit_transaction)(TIMEOUT)
        yield


def passing_topics(clients: Clients) -> Job:
    """Each is written by a new producer and read by a new group. Half of the groups are left to expire."""
    admin = clients.admin()
    for step in itertools.count():
        name, values = f"passing-{step}", [b"%d " % number * 100 for number in range(30)]
        create_topic(admin, name, 3)
        writing = {"enable.idempotence": step % 3 > 0, "compression.type": CODECS[step % len(CODECS)]}
        deliver(clients.producer({**writing, "linger.ms": 5, "client.id": name}), name, values)
        reading = {**random.choice(list(PROTOCOLS.values())), "client.id": name, "fetch.wait.max.ms": 100}
        with clients.consumer(name, reading) as consumer:
            consumer.subscribe([name])
            if {receive(consumer).value() for _ in values} != set(values):
                raise HarnessError(f"{name} did not return what was written")
            consumer.commit(asynchronous=False)
        if step % 2:
            admin.delete_consumer_groups([name])[name].result(TIMEOUT)
        admin.delete_topics([name])[name].result(TIMEOUT)
        yield


def _member(protocol: str) -> Settings:
    return {**PROTOCOLS[protocol], "enable.auto.commit": True, "auto.commit.interval.ms": 1000}


def resident_member(clients: Clients, protocol: str) -> Job:
    # A least size lets several appends share a fetch.
    with clients.consumer(protocol, {**_member(protocol), "fetch.min.bytes": 50_000}) as consumer:
        consumer.subscribe(["events", "state", "orders"])
        last_read = time.monotonic()
        while time.monotonic() < last_read + TIMEOUT:
            for message in consumer.consume(10_000, 0):
                must_succeed(message.error(), message)
                last_read = time.monotonic()
            yield
    raise HarnessError(f"read nothing for {TIMEOUT} s")


def passing_members(clients: Clients, protocol: str) -> Job:
    """Each joins the resident's group. A static one does not say that it leaves, so its session runs out."""
    for step in itertools.count():
        static = {"group.instance.id": f"instance-{step}"} if step % 10 == 9 else {}
        with clients.consumer(protocol, {**_member(protocol), **static}) as consumer:
            consumer.subscribe(["events", "state", "orders"])
            receive(consumer)
        yield


def broken_connections(nodes: Sequence[Penstock]) -> Job:
    """Each is reset in the middle of a request."""
    for node in itertools.cycle(nodes):
        with node.greeted_connection() as connection:
            connection.sendall(struct.pack(">i", 100_000) + bytes(random.randrange(50_000)))
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        yield


def scrapes(nodes: Sequence[Penstock]) -> Job:
    for node in itertools.cycle(nodes):
        node.metrics()
        yield
