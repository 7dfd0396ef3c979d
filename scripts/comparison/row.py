"""A row of the comparison: warming up, measuring, and taking the median."""

import statistics
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from comparison.arena import Arena, Round
from comparison.contender import Contender
from comparison.meter import Cpu
from comparison.venue import Venue

# The JVM is warm once its compiler has taken less than this share of two rounds in a row.
QUIET_SHARE = 0.02
# Penstock has no compiler, and only fills its buffers.
PENSTOCK_WARM_UP_SECONDS = 1.0
CPU_PER_RECORD = "CPU ns/record"
LIKE_FOR_LIKE = (Contender.KAFKA, Contender.PENSTOCK)


@dataclass(frozen=True)
class Figure:
    name: str
    target: float | None = None
    """The least that Kafka's figure, divided by Penstock's, may be."""
    limit: float | None = None
    """The most that Penstock's figure may be."""


@dataclass(frozen=True)
class Result:
    """One contender's medians in one row."""

    figures: dict[str, float]
    per_second: float | None
    core_used: float | None
    """The broker's CPU time over the load's duration. Well below 1, the broker was not the bottleneck."""
    peak_resident_bytes: int | None
    """That of the largest node."""
    is_warm: bool
    rounds: list[Round]

    @classmethod
    def of(cls, rounds: list[Round], peak_resident_bytes: int | None, is_warm: bool = True) -> "Result":
        def median(values: Sequence[float]) -> float | None:
            return statistics.median(values) if values else None

        return cls(
            figures={name: statistics.median(r.figures[name] for r in rounds) for name in rounds[0].figures},
            per_second=median([r.per_second for r in rounds if r.per_second is not None]),
            core_used=median([r.cpu.work / r.seconds for r in rounds if r.cpu and r.seconds]),
            peak_resident_bytes=peak_resident_bytes,
            is_warm=is_warm,
            rounds=rounds,
        )


class Row(ABC):
    name: str
    figures: tuple[Figure, ...]
    nodes = 1
    contenders: tuple[Contender, ...] = tuple(Contender)
    """Penstock's default is left out where it would do the same."""

    @abstractmethod
    def measure(self, contender: Contender, venue: Venue) -> Result: ...

    def settings(self, contender: Contender) -> dict[str, str]:
        """Those of the broker that this row needs beside the usual ones."""
        return {}

    def round_count(self, contender: Contender, venue: Venue) -> int:
        return 1 if contender is Contender.PENSTOCK_DEFAULT else venue.setup.pace.rounds

    def logged(self, contender: Contender, stage: str, done: Round) -> Round:
        facts = [f"{value:,.3f} {name}" for name, value in done.figures.items()]
        if done.per_second is not None:
            facts.append(f"{done.per_second:,.0f}/s")
        if done.cpu is not None and done.seconds is not None:
            facts.append(
                f"in {done.seconds:.1f} s CPU {done.cpu.work:.2f} s, compiler {done.cpu.compiler:.2f} s"
            )
        print(f"{self.name}, {contender.value}, {stage}: {', '.join(facts)}", file=sys.stderr, flush=True)
        return done


class SteadyRow(Row):
    """Measures a broker that is running and warm."""

    @abstractmethod
    def round(self, arena: Arena, contender: Contender) -> Round:
        """Runs the workload once."""

    def measure(self, contender: Contender, venue: Venue) -> Result:
        with venue.shared(contender, self.nodes, self.settings(contender)) as arena, arena.row_scope:
            pids = ", ".join(str(node.pid) for node in arena.cluster.nodes)
            print(f"{self.name}, {contender.value}: pid {pids}", file=sys.stderr, flush=True)
            rounds = self._warm_up(arena, contender)
            is_warm = bool(rounds)
            while len(rounds) < self.round_count(contender, venue):
                rounds.append(self._round(arena, contender, is_warming=False))
            return Result.of(rounds, arena.meter.peak_resident_bytes(), is_warm)

    def _warm_up(self, arena: Arena, contender: Contender) -> list[Round]:
        """Ends with two quiet rounds in a row, if it can. The second is measured in full, and returned."""
        was_quiet = False
        for _ in range(arena.setup.pace.warm_ups):
            done = self._round(arena, contender, is_warming=not was_quiet)
            assert done.cpu is not None and done.seconds is not None
            is_quiet = done.cpu.compiler < QUIET_SHARE * done.seconds
            if was_quiet and is_quiet:
                return [done]
            was_quiet = is_quiet
        return []

    def _round(self, arena: Arena, contender: Contender, is_warming: bool) -> Round:
        arena.is_warming, arena.seconds = is_warming, arena.setup.pace.seconds
        if is_warming and contender is not Contender.KAFKA:
            arena.seconds = min(arena.seconds, PENSTOCK_WARM_UP_SECONDS)
        return self.logged(contender, "warm-up" if is_warming else "round", self.round(arena, contender))


def cpu_per_record(report: Any, cpu: Cpu, figure: str = CPU_PER_RECORD) -> Round:
    """The round of a `penstock bench` report."""
    figures = {figure: cpu.work * 1e9 / report["records"]}
    return Round(figures, report["records_per_second"], report["seconds"], cpu)
