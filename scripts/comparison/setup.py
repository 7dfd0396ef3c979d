"""The machine that a comparison runs on, and how long it measures."""

import os
import platform
import re
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from harness import KAFKA_VERSION, HarnessError, kernel_bytes

GIB = 1 << 30
# Kafka's heap, and what else it and the load need.
PROCESS_BYTES = 3 * GIB
# For the rows that need stored data. It is far more than a processor's caches or a broker's own buffers hold.
STORED_BYTES = 2_000_000_000
# For journals, metadata, and segments that are allocated ahead.
SPARE_DISK_BYTES = 4 * GIB


@dataclass(frozen=True)
class Pace:
    seconds: float
    rounds: int
    warm_ups: int
    """The most. Warming up ends sooner once the compiler is quiet."""
    gib: float
    """A round ends early once it has written this much, so that it fits the ballast and the disk."""


METHOD = Pace(seconds=5, rounds=3, warm_ups=24, gib=8)


def congestion_control() -> str:
    """It belongs with any figure: BBR paces with timers, which can cost more than the sending."""
    return Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().strip()


@dataclass(frozen=True)
class Setup:
    pace: Pace
    binary: Path
    folder: Path
    broker_cpus: Sequence[int]
    """One for each of Penstock's shards."""
    load_cpu: int
    round_bytes: int

    @classmethod
    def for_this_machine(cls, pace: Pace, folder: Path, binary: Path, shards: int = 1) -> Self:
        cpus = sorted(os.sched_getaffinity(0))
        if len(cpus) < max(2, shards):
            raise HarnessError("the comparison needs a core for each shard, and at least two")
        # Half is left, or the ballast would push the kernel into reclaiming and throttling writes.
        memory = (kernel_bytes(Path("/proc/meminfo"), "MemAvailable") - PROCESS_BYTES) // 2
        if memory < GIB // 2:
            raise HarnessError("the comparison needs 4 GiB of available memory")
        folder.mkdir(parents=True, exist_ok=True)
        # Where no core is left for the load, it shares the last shard's.
        load_cpu = cpus[min(shards, len(cpus) - 1)]
        setup = cls(pace, binary, folder.resolve(), cpus[:shards], load_cpu, min(int(pace.gib * GIB), memory))
        setup.check_space()
        return setup

    @property
    def stored_bytes(self) -> int:
        return min(STORED_BYTES, self.round_bytes)

    def check_space(self) -> None:
        free, needed = shutil.disk_usage(self.folder).free, self.round_bytes + SPARE_DISK_BYTES
        if free < needed:
            raise HarnessError(
                f"{self.folder} has {free / GIB:.1f} GiB free, and a round needs {needed / GIB:.1f}: "
                "make room, or name another disk with --dir"
            )

    def describe(self) -> dict[str, object]:
        model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
        machine = {
            "cpu": model[1] if model else platform.machine(),
            "linux": platform.release(),
            "tcp": congestion_control(),
        }
        return {
            **machine,
            "kafka": KAFKA_VERSION,
            "shards": len(self.broker_cpus),
            **asdict(self.pace),
            "gib": round(self.round_bytes / GIB, 2),
        }
