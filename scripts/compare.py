#!/usr/bin/env python3
"""Measures Penstock beside Apache Kafka, and fails if a ratio misses its target.

It needs two idle cores, Java, Maven and a Rust toolchain. docs/commands.md describes the method.
"""

import argparse
import json
import os
import sys
from pathlib import Path

from comparison import report
from comparison.contender import Contender
from comparison.rows import ROWS
from comparison.setup import METHOD, Pace, Setup
from harness import CACHE, penstock_binary, run_script


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)} (default: all)")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument("--dir", type=Path, default=CACHE, help="where the brokers keep their data")
    quick = parser.add_argument_group("for profiling; a run with any of these does not follow the method")
    quick.add_argument(
        "--only",
        action="append",
        choices=[contender.value for contender in Contender],
        help="measure only this; may be repeated",
    )
    quick.add_argument("--seconds", type=float, default=METHOD.seconds, help="the length of a round")
    quick.add_argument("--rounds", type=int, default=METHOD.rounds, help="how many are measured")
    quick.add_argument("--warm-ups", type=int, default=METHOD.warm_ups, help="the most that come before")
    quick.add_argument("--gib", type=float, default=METHOD.gib, help="the most that a round writes")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}: choose from {', '.join(ROWS)}")
    if min(arguments.seconds, arguments.rounds, arguments.gib) <= 0 or arguments.warm_ups < 0:
        parser.error("--seconds, --rounds and --gib must be above 0, and --warm-ups at least 0")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    contenders = [each for each in Contender if each.value in (arguments.only or [each.value])]
    pace = Pace(arguments.seconds, arguments.rounds, arguments.warm_ups, arguments.gib)
    setup = Setup.for_this_machine(pace, arguments.dir, penstock_binary(release=True))
    # This script and the load that it starts stay off the broker's core.
    os.sched_setaffinity(0, {setup.load_cpu})

    lines: list[report.Line] = []
    for row in (ROWS[name] for name in arguments.rows or ROWS):
        results = {each: row.measure(each, setup) for each in contenders if row.concerns(each)}
        lines += report.judge(row, results)
        print(report.table(lines[-len(row.figures) :]), end="\n\n", file=sys.stderr)

    is_warm = all(result.is_warm for line in lines for result in line.results.values())
    follows_method = is_warm and pace == METHOD and contenders == list(Contender)
    if arguments.json:
        rows = [line.as_json() for line in lines]
        print(json.dumps({"follows_method": follows_method, "setup": setup.describe(), "rows": rows}))
    else:
        print(report.page(lines, setup, follows_method))
    return 1 if any(line.misses for line in lines) else 0


if __name__ == "__main__":
    run_script(main)
