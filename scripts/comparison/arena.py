"""A running broker, and what a round does with it."""

import contextlib
import itertools
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from comparison.ballast import ballast
from comparison.meter import Cpu, Meter
from comparison.setup import Setup
from harness import Broker, run, wait_until

# Work that a broker puts off until just after the load still counts.
AFTERMATH = 1.0


@dataclass(frozen=True)
class Round:
    figures: dict[str, float]
    """By the names of the row's figures. Lower is better."""
    per_second: float
    seconds: float
    cpu: Cpu


class Arena:
    def __init__(self, broker: Broker, setup: Setup) -> None:
        self.broker = broker
        self.setup = setup
        self.meter = Meter(broker.pid)
        self.duration = f"--duration={setup.pace.seconds * 1000:.0f}ms"
        self._topic_numbers = itertools.count()
        self._most_written: int | None = None

    def penstock(self, *arguments: str) -> Any:
        """Runs a client command against the broker, and returns its JSON."""
        flags = ["--brokers", self.broker.address, "--timeout", "120s", "--json"]
        return json.loads(run([self.setup.binary, *arguments, *flags], timeout=900).stdout)

    @contextlib.contextmanager
    def topic(self, partitions: int, settings: Sequence[str] = ()) -> Iterator[str]:
        """A new topic, whose files are gone by the time that the block is left."""
        self.setup.check_space()
        name = f"round-{next(self._topic_numbers)}-topic"
        flags = [f"--partitions={partitions}", *(f"--set={setting}" for setting in settings)]
        topic_id = self.penstock("topic", "create", name, *flags)["id"]
        yield name
        self.penstock("topic", "delete", name)

        def is_gone() -> bool:
            # Kafka names a partition's folder for the topic, and Penstock for the topic's id.
            folders = [folder for folder, _, _ in os.walk(self.broker.data_dir)]
            return not any(name in folder or topic_id in folder for folder in folders)

        wait_until(is_gone, f"the files of {name} to be removed", timeout=300, interval=0.2)

    def settle(self) -> None:
        """Lets the broker and the disk finish earlier work, so that it does not fall into the next round."""
        self.meter.await_idle()
        os.sync()

    def timed(self, load: Callable[[], Any]) -> tuple[Any, Cpu]:
        """The load's result, and the broker's CPU time from its start until a second after its end."""
        before = self.meter.cpu()
        result = load()
        self.meter.check_confined_to(self.setup.broker_cpu)
        time.sleep(AFTERMATH)
        return result, self.meter.cpu() - before

    def write(self, kind: str, workload: str, topic: str) -> tuple[Any, Cpu]:
        """One timed round of `penstock bench` that writes, under the ballast."""
        size = self.setup.round_bytes
        if self._most_written is not None:
            # Touching memory is slow, so there is only as much as a broker that gets faster may need.
            size = min(size, 3 * self._most_written + (256 << 20))
        self.settle()
        with ballast(size):
            report, cpu = self.timed(
                lambda: self.bench(kind, workload, topic, self.duration, f"--max-bytes={size}")
            )
        self._most_written = max(self._most_written or 0, report["bytes"])
        return report, cpu

    def bench(self, kind: str, workload: str, topic: str, *flags: str) -> Any:
        return self.penstock("bench", kind, f"--workload={workload}", f"--topic={topic}", *flags)
