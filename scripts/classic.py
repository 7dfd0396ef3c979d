#!/usr/bin/env python3
"""Runs the classic Kafka benchmark on Penstock and on Kafka, with `penstock bench` and with Kafka's tools.

It writes report.json and report.html. docs/tuning.md describes the tests.
"""

import argparse
import contextlib
import json
import os
import shutil
import sys
from collections.abc import Generator
from dataclasses import asdict
from pathlib import Path
from typing import get_args

from comparison.arena import Arena
from comparison.contender import KAFKA_FLAGS, Contender
from comparison.setup import GIB, METHOD, SPARE_DISK_BYTES, Setup
from harness import CACHE, HarnessError, kafka_classpath, newest_java, penstock_binary, run_script
from suite.loads import BENCH, LOADS, TOOLS
from suite.page import render
from suite.plan import PARTITIONS, Section, Test, plan
from suite.results import Report, describe_machine, measure, memory_bytes
from suite.site import Site

RECORDS, FULL_RECORDS = 10_000_000, 50_000_000
# Kafka's tools are so much slower than the brokers that they would take most of the time.
TOOL_SHARE = 0.2
LOAD_FLAGS = {"bench": BENCH, "tools": TOOLS}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    size = parser.add_mutually_exclusive_group()
    size.add_argument(
        "--full", action="store_true", help="50 million records, and more stored than fits memory"
    )
    size.add_argument("--records", type=int, default=RECORDS, help="in each test (default: %(default)s)")
    parser.add_argument(
        "--tool-share", type=float, help=f"of those sizes for Kafka's tools (default: {TOOL_SHARE})"
    )
    parser.add_argument("--stored-gib", type=float, help="where the test of stored data ends")
    parser.add_argument("--load", choices=LOAD_FLAGS, help="run the tests in this way only")
    parser.add_argument("--section", action="append", choices=get_args(Section), help="run only these tests")
    parser.add_argument("--steps", type=int, default=8, help="the points in the test of stored data")
    parser.add_argument("--brokers", metavar="HOST:PORT,...", help="measure this cluster, and start none")
    parser.add_argument("--replicas", type=int, choices=(1, 2, 3), default=3, help="also the nodes to start")
    parser.add_argument("--warm-ups", type=int, default=METHOD.warm_ups, help="the most rounds of warming up")
    parser.add_argument("--dir", type=Path, default=CACHE, help="where the brokers keep their data")
    parser.add_argument("--out", type=Path, default=CACHE / "classic", help="the folder for the report")
    arguments = parser.parse_args()
    if arguments.full:
        arguments.records = FULL_RECORDS
    if arguments.tool_share is None:
        arguments.tool_share = 1 if arguments.full else TOOL_SHARE
    if not 0 < arguments.tool_share <= 1:
        parser.error("--tool-share must be above 0 and at most 1")
    if arguments.stored_gib is None:
        arguments.stored_gib = (1.5 * memory_bytes() if arguments.full else 400 * arguments.records) / GIB
    if not (arguments.records > 0 and arguments.steps > 0 and 0 < arguments.stored_gib < 1e6):
        parser.error("--records, --steps and --stored-gib must be above 0, and --stored-gib below a million")
    return arguments


def sites(arguments: argparse.Namespace, binary: Path, needed: int) -> Generator[Site, None, None]:
    """Each in turn. One that is started here is removed before the next starts."""
    if arguments.brokers:
        print(f"The cluster needs {needed / GIB:.2f} GiB free, over all its nodes.", file=sys.stderr)
        site = Site("Your cluster", arguments.brokers, binary)
        # One that cannot be reached would otherwise fail every test in turn.
        with site.topic(arguments.replicas):
            pass
        yield site
        return
    setup = Setup.for_this_machine(METHOD, arguments.dir, binary)
    if (free := shutil.disk_usage(setup.folder).free) < needed + SPARE_DISK_BYTES:
        raise HarnessError(
            f"{setup.folder} has {free / GIB:.1f} GiB free, and the suite needs "
            f"{(needed + SPARE_DISK_BYTES) / GIB:.1f}: make room, or pass --dir, --records or --stored-gib"
        )
    os.sched_setaffinity(0, {setup.load_cpu})
    for name, contender in (("Penstock", Contender.PENSTOCK), ("Kafka", Contender.KAFKA)):
        with contender.cluster(setup, arguments.replicas, {}) as cluster:
            site = Site.of(name, Arena(cluster, setup))
            site.warm_up(arguments.warm_ups, arguments.replicas, needed // arguments.replicas)
            yield site


def describe_settings(arguments: argparse.Namespace) -> dict[str, str]:
    started = (
        f"{arguments.replicas} of each kind in turn, on this machine and all on one core, with the load on "
        f"another. Neither syncs: Penstock has write.caching=true. Kafka has {' '.join(KAFKA_FLAGS)}."
    )
    return {
        "brokers": arguments.brokers or started,
        "topics": f"{PARTITIONS} partitions, replication factor {arguments.replicas} where a test replicates",
        "size": f"{arguments.records:,} records a test, and up to {arguments.stored_gib:.3g} GiB stored; "
        f"{arguments.tool_share:.0%} of that with Kafka's tools",
        "producers": "acks=1 and batch.size=8196; synchronous, acks=all and 64000; by record size, 128000",
        "Java": newest_java().parents[1].name,
    }


def run_test(site: Site, load: str, test: Test, report: Report) -> None:
    """A failure costs only this result."""
    label = f"{site.name}, {load}, {test.title}"
    try:
        for result in measure(site, load, test):
            report.results.append(result)
            is_timed = test.section == "latency"
            figure = f"{result.latency_ms} ms" if is_timed else f"{result.records_per_second:,.0f} records/s"
            print(f"{label}: {figure}", file=sys.stderr)
    except HarnessError as error:
        report.failures[label] = str(error)
        print(f"{label} FAILED: {error}", file=sys.stderr)


def planned(arguments: argparse.Namespace) -> list[tuple[str, Test]]:
    """Each test that was asked for, with the load that runs it."""
    runs = []
    for load in [LOAD_FLAGS[arguments.load]] if arguments.load else LOADS:
        share = arguments.tool_share if load == TOOLS else 1
        records, stored = max(1, int(arguments.records * share)), int(arguments.stored_gib * share * GIB)
        tests = plan(records, arguments.replicas, stored, arguments.steps)
        runs += [(load, test) for test in tests if test.section in (arguments.section or [test.section])]
    return runs


def main() -> int:
    arguments = parse_arguments()
    runs = planned(arguments)
    needed = max(test.step_bytes * test.steps for _, test in runs)
    binary = penstock_binary(release=True)
    kafka_classpath()
    report = Report(describe_machine(binary), describe_settings(arguments))
    arguments.out.mkdir(parents=True, exist_ok=True)
    try:
        with contextlib.closing(sites(arguments, binary, needed)) as each_site:
            for site in each_site:
                for load, test in runs:
                    run_test(site, load, test, report)
        report.is_finished = True
    finally:
        if report.results or report.failures:
            (arguments.out / "report.json").write_text(json.dumps(asdict(report), indent=1))
            (arguments.out / "report.html").write_text(render(report), encoding="utf-8")
            print(arguments.out / "report.html")
    return 1 if report.failures else 0


if __name__ == "__main__":
    run_script(main)
