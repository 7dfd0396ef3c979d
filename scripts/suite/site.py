"""A cluster under test: one that the script has started, or the user's own."""

import contextlib
import json
import secrets
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from comparison.arena import Arena
from comparison.arena import Topic as ArenaTopic
from comparison.ballast import ballast
from harness import HarnessError, run, wait_until
from suite.plan import PARTITIONS

T = TypeVar("T")

LONGEST_RUN = 4 * 3600
# A JVM is warm once its compiler takes less than this share of what its work does.
QUIET_COMPILER = 0.05


@dataclass(frozen=True)
class Topic:
    name: str
    leaders: int


@dataclass(frozen=True)
class Site:
    name: str
    address: str
    binary: Path
    arena: Arena | None = None
    """Only for brokers on this machine."""

    @classmethod
    def of(cls, name: str, arena: Arena) -> "Site":
        return cls(name, arena.cluster.address, arena.setup.binary, arena)

    def penstock(self, *arguments: str) -> Any:
        flags = [f"--brokers={self.address}", "--timeout=60s", "--json"]
        return json.loads(run([self.binary, *arguments, *flags], timeout=LONGEST_RUN).stdout)

    def _partitions_of_new(self, topic: str) -> list[Any]:
        """A topic that one of Kafka's nodes has made may be unknown to the others for a while."""
        partitions: list[Any] = []

        def is_known() -> bool:
            with contextlib.suppress(HarnessError):
                partitions.extend(self.penstock("topic", "describe", topic)["partitions"])
            return bool(partitions)

        wait_until(is_known, f"{self.name} to describe {topic}", interval=0.2)
        return partitions

    @contextlib.contextmanager
    def topic(self, replicas: int) -> Iterator[Topic]:
        """A new topic, which goes however the block is left."""
        name = f"penstock-suite-{secrets.token_hex(6)}"
        try:
            shape = (f"--partitions={PARTITIONS}", f"--replicas={replicas}")
            topic_id = self.penstock("topic", "create", name, *shape)["id"]
            partitions = self._partitions_of_new(name)
            yield Topic(name, len({partition["leader"] for partition in partitions}))
        except BaseException as cause:
            # Brokers that the script started go with all their data when it is interrupted.
            if self.arena is None or isinstance(cause, Exception):
                try:
                    self.penstock("topic", "delete", name)
                except HarnessError as error:
                    print(f"could not delete topic {name}: {error}", file=sys.stderr)
            raise
        self.penstock("topic", "delete", name)
        if arena := self.arena:
            # The free space was checked for one topic at a time.
            stored = ArenaTopic(name, topic_id)
            wait_until(lambda: not arena.folders(stored), f"the files of {name} to go", 120, interval=0.1)

    def timed(self, load: Callable[[], T], writes: int) -> tuple[T, float | None]:
        """The load's result, and the brokers' CPU seconds if they run here. It stores `writes` bytes."""
        if self.arena is None:
            return load(), None
        self.arena.settle()
        with ballast(min(writes, self.arena.setup.round_bytes)) if writes else contextlib.nullcontext():
            result, cpu = self.arena.timed(load)
        return result, cpu.work

    def warm_up(self, rounds: int, replicas: int, max_bytes: int) -> None:
        if self.arena is None:
            return
        for _ in range(rounds):
            before = self.arena.meter.cpu()
            with self.topic(replicas) as topic:
                limits = ("--duration=5s", f"--max-bytes={max_bytes}")
                self.penstock("bench", "seed", f"--topic={topic.name}", "--consumers=1", *limits)
            spent = self.arena.meter.cpu() - before
            if spent.compiler < spent.work * QUIET_COMPILER:
                return
