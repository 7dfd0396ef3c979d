"""Holds results against their targets, and prints them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from comparison.arena import Round
from comparison.contender import Contender
from comparison.row import Figure, Result
from comparison.rows import ROWS, VARIATIONS
from comparison.setup import Setup

BUSY = Figure("peak MB of a shard", limit=256)
HEADER = ["row", "figure", "broker", "value", "per second", "core used", "peak MB", "ratio", "target", ""]
TEXT_COLUMNS = {0, 1, 2, 9}


@dataclass(frozen=True)
class Line:
    """One figure of one row."""

    row: str
    figure: Figure
    results: Mapping[Contender, Result]
    note: str = ""

    def value(self, contender: Contender) -> float:
        return self.results[contender].figures[self.figure.name]

    def ratio(self, contender: Contender) -> float | None:
        if contender is Contender.KAFKA or not {contender, Contender.KAFKA} <= self.results.keys():
            return None
        return self.value(Contender.KAFKA) / self.value(contender)

    @property
    def checks(self) -> dict[str, bool]:
        """Whether each condition holds that can be judged from what was measured, by the name of its miss."""
        checks: dict[str, bool] = {}
        if Contender.PENSTOCK in self.results and self.figure.limit is not None:
            checks["limit"] = self.value(Contender.PENSTOCK) <= self.figure.limit
        if (ratio := self.ratio(Contender.PENSTOCK)) is not None and self.figure.target is not None:
            checks["ratio"] = ratio >= self.figure.target
            ours, theirs = (self.results[each].per_second for each in (Contender.PENSTOCK, Contender.KAFKA))
            if ours is not None and theirs is not None:
                checks["rate below Kafka's"] = ours >= theirs
        return checks

    @property
    def misses(self) -> list[str]:
        return [what for what, holds in self.checks.items() if not holds]

    def as_json(self) -> dict[str, object]:
        return {
            "row": self.row,
            "figure": self.figure.name,
            "target": self.figure.target,
            "limit": self.figure.limit,
            "ratio": self.ratio(Contender.PENSTOCK),
            "misses": self.misses,
            "note": self.note,
            "results": {contender.value: asdict(result) for contender, result in self.results.items()},
        }

    def cells(self, contender: Contender) -> list[str]:
        result, ratio, value = self.results[contender], self.ratio(contender), self.value(contender)
        target, remarks = "", [] if result.is_warm else ["not warm"]
        if contender is Contender.PENSTOCK and self.checks:
            target = f"{self.figure.target:g}x" if self.figure.limit is None else f"<={self.figure.limit:g}"
            remarks = [f"MISSED: {', '.join(self.misses)}" if self.misses else "met", *remarks, self.note]
        return [
            self.row,
            self.figure.name,
            contender.value,
            f"{value:,.0f}" if value >= 100 else f"{value:.3g}",
            "" if result.per_second is None else f"{result.per_second:,.0f}",
            "" if result.core_used is None else f"{result.core_used:.0%}",
            "" if result.peak_resident_bytes is None else f"{result.peak_resident_bytes / 1e6:,.0f}",
            "" if ratio is None else f"{ratio:.2f}x",
            target,
            "; ".join(filter(None, remarks)),
        ]


@dataclass
class Report:
    setup: Setup
    is_whole: bool
    """Whether it was asked for at full length, and for every contender."""
    measured: list[Line] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def lines(self) -> list[Line]:
        """With `busy` last: Penstock's largest peak in any row but the variations, syncing or not."""
        peaks = [
            (result.peak_resident_bytes, line.row)
            for line in self.measured
            if ROWS[line.row] not in VARIATIONS
            for contender, result in line.results.items()
            if contender is not Contender.KAFKA and result.peak_resident_bytes is not None
        ]
        if not peaks:
            return self.measured
        peak, row = max(peaks)
        result = Result.of([Round({BUSY.name: peak / 1e6 / len(self.setup.broker_cpus)})], peak)
        return [*self.measured, Line("busy", BUSY, {Contender.PENSTOCK: result}, note=f"in {row}")]

    @property
    def follows_method(self) -> bool:
        return self.is_whole and all(
            result.is_warm for line in self.lines for result in line.results.values()
        )

    def as_json(self) -> dict[str, object]:
        return {
            "follows_method": self.follows_method,
            "setup": self.setup.describe(),
            "rows": [line.as_json() for line in self.lines],
            "failures": self.failures,
        }

    def page(self) -> str:
        setup = ", ".join(f"{name}: {value}" for name, value in self.setup.describe().items())
        parts = [setup, table(self.lines), *(f"FAILED: {what}: {why}" for what, why in self.failures.items())]
        if not self.follows_method:
            parts.append(
                "NOT THE METHOD: this run was shortened, one-sided or not warm. Do not quote its figures."
            )
        return "\n\n".join(parts)


def table(lines: Sequence[Line]) -> str:
    rows = [HEADER, *(line.cells(contender) for line in lines for contender in line.results)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def aligned(place: int, cell: str) -> str:
        return cell.ljust(widths[place]) if place in TEXT_COLUMNS else cell.rjust(widths[place])

    return "\n".join("  ".join(aligned(*cell) for cell in enumerate(row)).rstrip() for row in rows)
