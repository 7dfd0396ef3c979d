#!/usr/bin/env python3
"""Measures Penstock beside Apache Kafka, and fails if a ratio misses its target.

It needs two idle cores, Java, Maven and a Rust toolchain. docs/performance.md describes the method.
"""

import argparse
import contextlib
import json
import os
import sys
import time
import traceback
from pathlib import Path

from comparison.contender import Contender
from comparison.report import Line, Report, table
from comparison.row import Result, Row
from comparison.rows import ROWS, TARGETS, VARIATIONS
from comparison.setup import METHOD, Pace, Setup
from comparison.venue import Venue
from harness import CACHE, HarnessError, penstock_binary, run_script


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)} (default: those with targets)"
    )
    parser.add_argument("--variations", action="store_true", help="run the rows that vary the others' shapes")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument("--dir", type=Path, default=CACHE, help="where the brokers keep their data")
    parser.add_argument(
        "--save", type=Path, default=CACHE / "comparison.json", help="gets the JSON so far after each row"
    )
    parser.add_argument("--fresh", action="store_true", help="start Kafka anew for each row, which is slower")
    quick = parser.add_argument_group("for profiling; a run with any of these does not follow the method")
    quick.add_argument(
        "--only",
        action="append",
        choices=[contender.value for contender in Contender],
        help="measure only this; may be repeated",
    )
    quick.add_argument("--shards", type=int, default=1, help="the broker's cores")
    quick.add_argument("--seconds", type=float, default=METHOD.seconds, help="the length of a round")
    quick.add_argument("--rounds", type=int, default=METHOD.rounds, help="how many are measured")
    quick.add_argument("--warm-ups", type=int, default=METHOD.warm_ups, help="the most that come before")
    quick.add_argument("--gib", type=float, default=METHOD.gib, help="the most that a round stores")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}: choose from {', '.join(ROWS)}")
    if (
        min(arguments.seconds, arguments.rounds, arguments.gib, arguments.shards) <= 0
        or arguments.warm_ups < 0
    ):
        parser.error("--shards, --seconds, --rounds and --gib must be above 0, and --warm-ups at least 0")
    return arguments


def measure(row: Row, contenders: list[Contender], venue: Venue, report: Report) -> None:
    """Adds the row to the report. A failure costs only that contender's result in that row."""
    results: dict[Contender, Result] = {}
    started = time.monotonic()
    for contender in (each for each in row.contenders if each in contenders):
        try:
            results[contender] = row.measure(contender, venue)
        except Exception as error:
            cause = str(error) if isinstance(error, HarnessError) else traceback.format_exc()
            report.failures[f"{row.name}, {contender.value}"] = cause.strip()
            print(f"{row.name}, {contender.value} FAILED: {cause}", file=sys.stderr)
    lines = [Line(row.name, figure, results) for figure in row.figures if results]
    report.measured += lines
    print(
        f"{table(lines)}\n{row.name} took {time.monotonic() - started:.0f} s\n", file=sys.stderr, flush=True
    )


def main() -> int:
    arguments = parse_arguments()
    contenders = [each for each in Contender if each.value in (arguments.only or [each.value])]
    pace = Pace(arguments.seconds, arguments.rounds, arguments.warm_ups, arguments.gib)
    setup = Setup.for_this_machine(pace, arguments.dir, penstock_binary(release=True), arguments.shards)
    # This script and the load that it starts stay off the broker's core.
    os.sched_setaffinity(0, {setup.load_cpu})

    report = Report(setup, is_whole=(pace, arguments.shards) == (METHOD, 1) and contenders == list(Contender))
    arguments.save.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(Venue(setup, shares_kafka=not arguments.fresh)) as venue:
        for row in [ROWS[name] for name in arguments.rows] or (
            VARIATIONS if arguments.variations else TARGETS
        ):
            measure(row, contenders, venue, report)
            arguments.save.write_text(json.dumps(report.as_json()))
    print(json.dumps(report.as_json()) if arguments.json else report.page())
    return 1 if report.failures or any(line.misses for line in report.lines) else 0


if __name__ == "__main__":
    run_script(main)
