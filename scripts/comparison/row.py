"""A row of the comparison: warming up, measuring, and taking the median."""

import statistics
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from comparison.arena import Arena, Round
from comparison.contender import Contender
from comparison.meter import Cpu
from comparison.setup import Setup
from harness import Broker

# The JVM is warm once its compiler has taken less than this share of two rounds in a row.
QUIET_SHARE = 0.02
QUIET_ROUNDS = 2
CPU_PER_RECORD = "CPU ns/record"


@dataclass(frozen=True)
class Figure:
    name: str
    target: float
    """The least that Kafka's figure, divided by Penstock's, may be."""


@dataclass(frozen=True)
class Result:
    """One contender's medians in one row."""

    figures: dict[str, float]
    per_second: float
    core_used: float
    """The broker's CPU time over the load's duration. Well below 1, the broker was not the bottleneck."""
    peak_resident_bytes: int
    is_warm: bool
    rounds: list[Round]


class Row(ABC):
    name: str
    figures: tuple[Figure, ...]
    is_paced = False
    """Whether the load has a fixed rate, so that rates are not compared."""

    @abstractmethod
    def round(self, arena: Arena, contender: Contender) -> Round:
        """Runs the workload once."""

    def concerns(self, contender: Contender) -> bool:
        return True

    def broker(self, contender: Contender, setup: Setup) -> Broker:
        return contender.broker(setup)

    def measure(self, contender: Contender, setup: Setup) -> Result:
        """Each row gets a broker of its own, so that it does not depend on which rows came before."""
        with self.broker(contender, setup) as broker:
            arena = Arena(broker, setup)
            is_warm = self._warm_up(arena, contender)
            rounds = [self._logged_round(arena, contender, "round") for _ in range(setup.pace.rounds)]
            return Result(
                figures={f.name: statistics.median(r.figures[f.name] for r in rounds) for f in self.figures},
                per_second=statistics.median(r.per_second for r in rounds),
                core_used=statistics.median(r.cpu.work / r.seconds for r in rounds),
                peak_resident_bytes=arena.meter.peak_resident_bytes(),
                is_warm=is_warm,
                rounds=rounds,
            )

    def _warm_up(self, arena: Arena, contender: Contender) -> bool:
        quiet, needed = 0, QUIET_ROUNDS if contender is Contender.KAFKA else 1
        for _ in range(arena.setup.pace.warm_ups):
            done = self._logged_round(arena, contender, "warm-up")
            quiet = quiet + 1 if done.cpu.compiler < QUIET_SHARE * done.seconds else 0
            if quiet == needed:
                return True
        return False

    def _logged_round(self, arena: Arena, contender: Contender, stage: str) -> Round:
        done = self.round(arena, contender)
        figures = ", ".join(f"{value:,.3f} {name}" for name, value in done.figures.items())
        print(
            f"{self.name}, {contender.value} (pid {arena.broker.pid}), {stage}: {figures}, "
            f"{done.per_second:,.0f}/s for {done.seconds:.1f} s, "
            f"CPU {done.cpu.work:.2f} s, compiler {done.cpu.compiler:.2f} s",
            file=sys.stderr,
        )
        return done


def cpu_per_record(report: Any, cpu: Cpu) -> Round:
    """The round of a `penstock bench` report."""
    figures = {CPU_PER_RECORD: cpu.work * 1e9 / report["records"]}
    return Round(figures, report["records_per_second"], report["seconds"], cpu)
