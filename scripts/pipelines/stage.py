"""What an example runs on: a cluster, its topics, a folder, the jobs, and the faults."""

import contextlib
import functools
import re
import secrets
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Generic, NamedTuple, Self, TypeVar

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_STORED,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic

from harness import CACHE, Broker, Cluster, HarnessError, wait_until
from harness.librdkafka import read_all
from pipelines.build import EXAMPLES
from pipelines.job import Job

OFFSETS = "__consumer_offsets"
PARTITIONS = 3
# In seconds, for any one step.
PATIENCE = 300
# In seconds, between two items that trickle in.
DRIP = 0.05

Item = TypeVar("Item")


class Record(NamedTuple):
    """Without a timestamp it is written with the present time, and without a partition where Java puts it."""

    key: str | None
    value: str | None
    timestamp: int = 0
    partition: int = -1


class Input(Generic[Item]):
    """A job's input, which goes to `write` in order: in bursts, and in a trickle across the kills."""

    def __init__(self, items: Sequence[Item], write: Callable[[Sequence[Item]], object]) -> None:
        self.fed = 0
        self._items, self._write, self._lock = items, write, threading.Lock()

    def feed(self, count: int | None = None) -> int:
        """Writes so many more, or all the rest. Returns how many have been written by then."""
        with self._lock:
            chosen = self._items[self.fed :][:count]
            self._write(chosen)
            self.fed += len(chosen)
            return self.fed

    @contextlib.contextmanager
    def trickling(self) -> Iterator[None]:
        """Feeds one at a time for as long as the block lasts."""
        ended = threading.Event()

        def trickle() -> None:
            while not ended.wait(DRIP):
                self.feed(1)

        with ThreadPoolExecutor() as threads:
            outcome = threads.submit(trickle)
            try:
                yield
            finally:
                ended.set()
            outcome.result()


class Stage:
    """Leaving kills the jobs and removes the folder. On a user's cluster, it deletes what has `prefix`."""

    def __init__(self, cluster: Cluster | str, *, kills: bool = False, prefix: str = "") -> None:
        self.kills = kills
        """Whether the example is to kill a broker and its job midway."""
        self.nodes = [] if isinstance(cluster, str) else cluster.nodes
        self.address = cluster if isinstance(cluster, str) else cluster.address
        self.prefix = prefix if self.nodes else f"example-{secrets.token_hex(4)}-"
        """Starts the name of every topic, group and transactional id."""
        self.jobs: list[Job] = []
        # librdkafka would log each connection that a killed broker refuses.
        self.client: dict[str, str | int] = {"bootstrap.servers": self.address, "log_level": 0}
        self.admin = AdminClient({**self.client})
        self._producer = Producer(
            {**self.client, "enable.idempotence": True, "partitioner": "murmur2_random"}
        )
        self._cleanup = contextlib.ExitStack()
        CACHE.mkdir(parents=True, exist_ok=True)
        self.folder = Path(
            self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="stage-", dir=CACHE))
        )

    def __enter__(self) -> Self:
        if not self.nodes:
            self._cleanup.callback(self._delete_own, "groups", self._delete_groups)
            self._cleanup.callback(self._delete_own, "topics", self._delete_topics)
        return self

    def __exit__(self, *_exception: object) -> None:
        self._cleanup.close()

    def topic(
        self, name: str, partitions: int = PARTITIONS, settings: Mapping[str, str] | None = None
    ) -> str:
        """Creates a topic, and returns its whole name."""
        name = self.prefix + name
        self.admin.create_topics([NewTopic(name, partitions, config=dict(settings or {}))])[name].result()
        return name

    def feed(self, topic: str, records: Iterable[Record]) -> None:
        """Returns once all are acknowledged."""
        errors: list[KafkaError | None] = []
        for key, value, timestamp, partition in records:
            self._producer.produce(
                topic, value, key, partition, timestamp=timestamp, on_delivery=lambda e, _: errors.append(e)
            )
        if self._producer.flush(PATIENCE) or any(errors):
            raise HarnessError(f"could not write to {topic}: {next(filter(None, errors), 'timed out')}")

    def read(self, topic: str, isolation: str = "read_committed", group: str = "") -> list[Record]:
        """All that the topic holds now, or all that `group` has yet to read, partition by partition."""
        start, group = (OFFSET_STORED, group) if group else (OFFSET_BEGINNING, f"{self.prefix}reader")
        settings = {"group.id": group, "isolation.level": isolation, "fetch.wait.max.ms": 10}
        consumer = Consumer(
            {**self.client, **settings, "enable.auto.commit": False, "enable.partition.eof": True}
        )
        with contextlib.closing(consumer):
            partitions = len(consumer.list_topics(topic, PATIENCE).topics[topic].partitions)
            logs = read_all(consumer, topic, partitions, start)
        return [
            Record(_text(message.key()), _text(message.value()), message.timestamp()[1], partition)
            for partition, log in enumerate(logs)
            for message in log
        ]

    def configure(self, template: str, **values: str) -> Path:
        """Copies a file of `examples/` to the folder, with each `@NAME@` filled in."""
        values |= {"BROKERS": self.address, "PREFIX": self.prefix, "FOLDER": str(self.folder)}
        path = self.folder / Path(template).name
        path.write_text(
            re.sub(r"@([A-Z]+)@", lambda name: values[name[1]], (EXAMPLES / template).read_text())
        )
        return path

    def start(self, name: str, command: Sequence[str | Path]) -> Job:
        job = Job(name, command, self.folder)
        self._cleanup.callback(job.kill)
        job.start()
        self.jobs.append(job)
        return job

    def wait(self, condition: Callable[[], bool], what: str, interval: float = 0.25) -> None:
        """As `wait_until`, but fails as soon as a job does."""

        def holds() -> bool:
            for job in self.jobs:
                job.has_finished()
            return condition()

        wait_until(holds, what, PATIENCE, interval)

    def check(self, holds: bool, what: str) -> None:
        if not holds:
            raise HarnessError(f"it is not so that {what}")
        print(f"  ok {what}", flush=True)

    def check_midway(self, done: int, due: int, what: str) -> None:
        """`done` is counted after the job's kill, and `due` is what the input from before it should give."""
        self.check(0 < done < due, f"the job was killed at work, at {done} of {due} {what}")

    def committed(self, group: str, topic: str) -> list[int]:
        """The group's offset in each partition, or 0 where it has none."""
        partitions = [TopicPartition(topic, each) for each in range(PARTITIONS)]
        with contextlib.closing(Consumer({**self.client, "group.id": group})) as consumer:
            return [max(each.offset, 0) for each in consumer.committed(partitions, PATIENCE)]

    def leader(self, topic: str, partition: int = 0) -> Broker:
        described = self.admin.list_topics(topic, PATIENCE).topics[topic]
        return self._node(described.partitions[partition].leader)

    def coordinator(self, group: str) -> Broker:
        """By Java's hash of its name, since librdkafka describes only groups of consumers."""
        unsigned = functools.reduce(lambda sofar, letter: (31 * sofar + ord(letter)) % 2**32, group, 0)
        partitions = self.admin.list_topics(OFFSETS, PATIENCE).topics[OFFSETS].partitions
        return self._node(partitions[min(unsigned, 2**32 - unsigned) % len(partitions)].leader)

    @contextlib.contextmanager
    def killed(self, node: Broker) -> Iterator[None]:
        """The node is killed with SIGKILL, is down for the block, and is then started again."""
        node.kill()
        yield
        node.start()

    def _node(self, node_id: int) -> Broker:
        if node_id < 1:
            raise HarnessError("there is no leader to kill")
        return self.nodes[node_id - 1]

    def _delete_own(self, what: str, delete: Callable[[], None]) -> None:
        try:
            delete()
        except KafkaException as error:
            raise HarnessError(f"could not delete the {what} of {self.prefix}: {error}") from None

    def _delete_topics(self) -> None:
        if topics := [name for name in self.admin.list_topics(timeout=30).topics if self.prefix in name]:
            for outcome in self.admin.delete_topics(topics).values():
                outcome.result()

    def _delete_groups(self) -> None:
        def has_no_groups() -> bool:
            """A group refuses until the sessions of its members have expired."""
            # The newer `list_consumer_groups` leaves out those of Connect's workers.
            names = [str(group.id) for group in self.admin.list_groups(timeout=30)]
            groups = [name for name in names if self.prefix in name]
            outcomes = self.admin.delete_consumer_groups(groups).values() if groups else []
            return not any([outcome.exception() for outcome in outcomes])

        wait_until(has_no_groups, f"the groups of {self.prefix} to be deleted", timeout=90, interval=1)


def append_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)


def _text(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="backslashreplace")
