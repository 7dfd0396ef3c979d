"""Holds results against their targets, and prints them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from comparison.contender import Contender
from comparison.row import Figure, Result, Row
from comparison.setup import Setup

MAX_RESIDENT_BYTES = 256_000_000
HEADER = ["row", "figure", "broker", "value", "per second", "core used", "peak MB", "ratio", "target", ""]
TEXT_COLUMNS = {0, 1, 2, 9}


@dataclass(frozen=True)
class Line:
    """One figure of one row."""

    row: Row
    figure: Figure
    results: Mapping[Contender, Result]

    def ratio(self, contender: Contender) -> float | None:
        if contender is Contender.KAFKA or not {contender, Contender.KAFKA} <= self.results.keys():
            return None
        name = self.figure.name
        return self.results[Contender.KAFKA].figures[name] / self.results[contender].figures[name]

    @property
    def misses(self) -> list[str]:
        """Why the target is missed. With only one side measured there is nothing to miss."""
        if (ratio := self.ratio(Contender.PENSTOCK)) is None:
            return []
        penstock, kafka = self.results[Contender.PENSTOCK], self.results[Contender.KAFKA]
        checks = {
            "ratio": ratio >= self.figure.target,
            "rate below Kafka's": self.row.is_paced or penstock.per_second >= kafka.per_second,
            f"memory above {MAX_RESIDENT_BYTES / 1e6:.0f} MB": penstock.peak_resident_bytes
            <= MAX_RESIDENT_BYTES,
        }
        return [what for what, holds in checks.items() if not holds]

    def as_json(self) -> dict[str, object]:
        return {
            "row": self.row.name,
            "figure": self.figure.name,
            "target": self.figure.target,
            "ratio": self.ratio(Contender.PENSTOCK),
            "misses": self.misses,
            "results": {contender.value: asdict(result) for contender, result in self.results.items()},
        }

    def cells(self, contender: Contender) -> list[str]:
        result, ratio = self.results[contender], self.ratio(contender)
        value = result.figures[self.figure.name]
        is_judged = contender is Contender.PENSTOCK and ratio is not None
        remarks = [] if result.is_warm else ["not warm"]
        if is_judged:
            remarks.insert(0, f"MISSED: {', '.join(self.misses)}" if self.misses else "met")
        return [
            self.row.name,
            self.figure.name,
            contender.value,
            f"{value:,.0f}" if value >= 100 else f"{value:.3g}",
            f"{result.per_second:,.0f}",
            f"{result.core_used:.0%}",
            f"{result.peak_resident_bytes / 1e6:,.0f}",
            "" if ratio is None else f"{ratio:.2f}x",
            f"{self.figure.target:g}x" if is_judged else "",
            "; ".join(remarks),
        ]


def judge(row: Row, results: Mapping[Contender, Result]) -> list[Line]:
    return [Line(row, figure, results) for figure in row.figures]


def table(lines: Sequence[Line]) -> str:
    rows = [HEADER, *(line.cells(contender) for line in lines for contender in line.results)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def aligned(place: int, cell: str) -> str:
        return cell.ljust(widths[place]) if place in TEXT_COLUMNS else cell.rjust(widths[place])

    return "\n".join("  ".join(aligned(*cell) for cell in enumerate(row)).rstrip() for row in rows)


def page(lines: Sequence[Line], setup: Setup, follows_method: bool) -> str:
    parts = [", ".join(f"{name}: {value}" for name, value in setup.describe().items()), table(lines)]
    if not follows_method:
        parts.append(
            "NOT THE METHOD: this run was shortened, one-sided or not warm. Do not quote its figures."
        )
    return "\n\n".join(parts)
