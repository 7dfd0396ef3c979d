"""Running brokers, and what a round does with them."""

import contextlib
import itertools
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from comparison.ballast import ballast
from comparison.meter import Cpu, Meter
from comparison.setup import Setup
from harness import Cluster, run, wait_until

T = TypeVar("T")

# Work that a broker puts off until just after the load still counts.
AFTERMATH = 1.0

_topic_numbers = itertools.count()


@dataclass(frozen=True)
class Round:
    figures: dict[str, float]
    """By the names of the row's figures. Lower is better."""
    per_second: float | None = None
    seconds: float | None = None
    cpu: Cpu | None = None


@dataclass(frozen=True)
class Topic:
    name: str
    id: str


class Arena:
    def __init__(self, cluster: Cluster, setup: Setup) -> None:
        self.cluster = cluster
        self.setup = setup
        self.meter = Meter(cluster.nodes)
        self.seconds = setup.pace.seconds
        self.is_warming = False
        """A round that only warms up skips all that serves the measurement."""
        self.row_scope = contextlib.ExitStack()
        self._lasting: Topic | None = None
        self._fastest_writing: float | None = None

    @property
    def duration(self) -> str:
        return f"--duration={self.seconds * 1000:.0f}ms"

    def command(self, *arguments: str, brokers: str | None = None) -> list[str | Path]:
        flags = ["--brokers", brokers or self.cluster.address, "--timeout", "90s", "--json"]
        return [self.setup.binary, *arguments, *flags]

    def penstock(self, *arguments: str, brokers: str | None = None, stdin: str = "") -> Any:
        """Runs a client command, and returns its JSON."""
        return json.loads(run(self.command(*arguments, brokers=brokers), stdin=stdin, timeout=300).stdout)

    def bench(self, workload: str, topic: Topic, *flags: str, brokers: str | None = None) -> Any:
        return self.penstock("bench", workload, f"--topic={topic.name}", *flags, brokers=brokers)

    def new_topic(self, partitions: int, settings: Sequence[str] = ()) -> Topic:
        """With a replica on every node."""
        self.setup.check_space()
        name = f"round-{next(_topic_numbers)}-topic"
        flags = [f"--partitions={partitions}", f"--replicas={len(self.cluster.nodes)}"]
        flags += [f"--set={setting}" for setting in settings]
        return Topic(name, self.penstock("topic", "create", name, *flags)["id"])

    @contextlib.contextmanager
    def topic(self, partitions: int, settings: Sequence[str] = ()) -> Iterator[Topic]:
        """A new topic, whose files are gone by the time that the block is left."""
        topic = self.new_topic(partitions, settings)
        yield topic
        self.penstock("topic", "delete", topic.name)
        wait_until(lambda: not self.folders(topic), f"the files of {topic.name} to go", 120, interval=0.1)

    def lasting_topic(self, partitions: int) -> Topic:
        """One topic for all rounds of a row. It goes when `row_scope` is left."""
        if self._lasting is None:
            self._lasting = self.row_scope.enter_context(self.topic(partitions))
            # This waits until the broker has made every partition.
            self.penstock("topic", "describe", self._lasting.name)
        return self._lasting

    def stored_topic(self) -> Topic:
        """One topic full of `seed`'s records for all rounds of a row. It goes when `row_scope` is left."""
        if self._lasting is None:
            self.bench("seed", self.lasting_topic(6), f"--max-bytes={self.setup.stored_bytes}")
        return self.lasting_topic(6)

    def folders(self, topic: Topic) -> list[Path]:
        """Kafka names a partition's folder for the topic, and Penstock for the topic's id."""
        walked = (folder for node in self.cluster.nodes for folder, _, _ in os.walk(node.data_dir))
        return [Path(folder) for folder in walked if topic.name in folder or topic.id in folder]

    def evict(self, topic: Topic) -> None:
        """Takes the topic's records out of the page cache."""
        for segment in (file for folder in self.folders(topic) for file in folder.glob("*.log")):
            with segment.open("rb") as file:
                os.fdatasync(file)
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def settle(self) -> None:
        """Lets the broker and the disk finish earlier work, so that it does not fall into the next round."""
        if not self.is_warming:
            self.meter.await_idle()
            os.sync()

    def ballast(self, size: int) -> contextlib.AbstractContextManager[None]:
        """Touched memory for a round that writes `size` bytes, unless it only warms up."""
        return contextlib.nullcontext() if self.is_warming else ballast(size)

    def timed(self, load: Callable[[], T]) -> tuple[T, Cpu]:
        """The load's result, and the broker's CPU time from its start until a second after its end."""
        before = self.meter.cpu()
        result = load()
        self.meter.check_confined_to(self.setup.broker_cpus)
        time.sleep(0 if self.is_warming else AFTERMATH)
        return result, self.meter.cpu() - before

    def write(
        self,
        workload: str,
        topic: Topic,
        growth: int = 1,
        flags: Sequence[str] = (),
        brokers: str | None = None,
        beside: contextlib.AbstractContextManager[object] | None = None,
    ) -> tuple[Any, Cpu]:
        """One timed round that writes, under the ballast. A node stores `growth` bytes for each one sent."""
        copies, size = len(self.cluster.nodes) * growth, self.setup.round_bytes
        if self._fastest_writing is not None:
            # Touching memory is slow, so there is only as much as a broker that gets faster may need.
            size = min(size, int(3 * self._fastest_writing * self.seconds) * copies + (256 << 20))
        self.settle()
        with self.ballast(size), beside or contextlib.nullcontext():
            limits = (self.duration, f"--max-bytes={size // copies}")
            report, cpu = self.timed(lambda: self.bench(workload, topic, *limits, *flags, brokers=brokers))
        self._fastest_writing = max(self._fastest_writing or 0, report["bytes_per_second"])
        return report, cpu
