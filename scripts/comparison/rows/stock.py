"""Real clients with their default settings write records and read them back.

The client sets the pace here, and the figure is still the broker's CPU.
"""

import tempfile
import time
from abc import abstractmethod
from pathlib import Path

from comparison.arena import Arena, Round
from comparison.contender import Contender
from comparison.row import CPU_PER_RECORD, LIKE_FOR_LIKE, Figure, SteadyRow
from harness import HarnessError, run
from harness.kafka import load_command
from interop import install

RECORDS, RECORD_BYTES = 1_000_000, 200
TOPICS = 1000


class StockClient(SteadyRow):
    figures = (Figure(CPU_PER_RECORD, 1),)
    contenders = LIKE_FOR_LIKE

    @abstractmethod
    def write_and_read(self, address: str, topic: str) -> int:
        """How many records came back."""

    def round(self, arena: Arena, contender: Contender) -> Round:
        with arena.topic(partitions=6) as topic:
            return self.timed(arena, topic.name)

    def timed(self, arena: Arena, topic: str) -> Round:
        def load() -> float:
            started = time.monotonic()
            if (count := self.write_and_read(arena.cluster.address, topic)) != RECORDS:
                raise HarnessError(f"{count} of {RECORDS} records came back")
            return time.monotonic() - started

        arena.settle()
        with arena.ballast(2 * RECORDS * RECORD_BYTES):
            seconds, cpu = arena.timed(load)
        return Round({CPU_PER_RECORD: cpu.work * 1e9 / RECORDS}, RECORDS / seconds, seconds, cpu)


class Kcat(StockClient):
    """Debian's kcat speaks versions from before the flexible ones: Produce v7 and Fetch v11."""

    name = "kcat"

    def write_and_read(self, address: str, topic: str) -> int:
        with tempfile.TemporaryDirectory() as folder:
            lines = Path(folder, "lines")
            lines.write_text(f"{'x' * RECORD_BYTES}\n" * RECORDS)
            run(["kcat", "-b", address, "-t", topic, "-P", "-l", lines])
        return len(run(["kcat", "-b", address, "-t", topic, "-C", "-c", str(RECORDS), "-f", "."]).stdout)


class Java(StockClient):
    name = "java"

    def write_and_read(self, address: str, topic: str) -> int:
        target = (f"--bootstrap-server={address}", f"--topic={topic}", f"--num-records={RECORDS}")
        run(load_command("ProducerPerformance", *target, f"--record-size={RECORD_BYTES}", "--throughput=-1"))
        return int(run(load_command("ConsumerPerformance", *target)).stdout.splitlines()[-1].split(", ")[4])

    def settings(self, contender: Contender) -> dict[str, str]:
        return {} if contender is Contender.KAFKA else {"group.initial.rebalance.delay.ms": "0"}


class ManyTopics(StockClient):
    """One librdkafka client spreads its records over topics of one partition, which all rounds share."""

    name = "topics-1000"

    def write_and_read(self, address: str, topic: str) -> int:
        sizes = map(str, (TOPICS, RECORDS, RECORD_BYTES))
        return int(run([*install.python("topics"), address, topic, *sizes]).stdout)

    def round(self, arena: Arena, contender: Contender) -> Round:
        return self.timed(arena, "many")
