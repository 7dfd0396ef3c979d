#!/usr/bin/env python3
"""Plots both brokers' throughput and tail latency across the kernel's dirty ratios.

It changes the whole machine's vm.dirty_ratio and vm.dirty_background_ratio, and then restores them.
"""

import argparse
import contextlib
import json
import os
import re
import signal
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from comparison.contender import Contender
from comparison.setup import GIB, METHOD, Setup
from comparison.venue import Venue
from harness import CACHE, HarnessError, penstock_binary, run_script
from suite.markup import colour, facts, heading, page, panels, picture, table
from suite.results import describe_machine, memory_bytes
from suite.site import Site

# The three profiles, the kernel's default, and a point beyond each end.
RATIOS = ("5:1", "10:2", "20:10", "25:5", "50:10", "80:5")
THRESHOLDS = ("dirty", "dirty_background")
# Penstock runs with its own default, since the profiles are for that, and writeback delays its syncs.
BROKERS = {"Penstock": Contender.PENSTOCK_DEFAULT, "Kafka": Contender.KAFKA}
FIGURES = {"megabytes_per_second": "MB/s at full speed", "p99_ms": "p99, ms", "p999_ms": "p99.9, ms"}


@dataclass(frozen=True)
class Point:
    broker: str
    ratios: str
    megabytes_per_second: float
    p99_ms: float
    p999_ms: float


def pair(text: str) -> str:
    found = re.fullmatch(r"([0-9]{1,2}):([0-9]{1,2})", text)
    if not found or not 0 < int(found[2]) < int(found[1]):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not two percentages with the larger first, as in 20:10"
        )
    return f"{int(found[1])}:{int(found[2])}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratios", nargs="*", type=pair, default=RATIOS, metavar="DIRTY:BACKGROUND")
    parser.add_argument("--change-host-settings", action="store_true", help="nothing runs without this")
    parser.add_argument("--root", type=Path, default=Path("/"), help="use proc/sys under this directory")
    parser.add_argument("--gib", type=float, default=memory_bytes() / GIB, help="written at full speed")
    parser.add_argument("--seconds", type=int, default=60, help="the length of the latency run")
    parser.add_argument("--rate", type=int, default=100_000, help="its records of 1 KB a second")
    parser.add_argument("--warm-ups", type=int, default=METHOD.warm_ups, help="the most rounds of warming up")
    parser.add_argument("--dir", type=Path, default=CACHE, help="where the brokers keep their data")
    parser.add_argument("--out", type=Path, default=CACHE / "sweep", help="the folder for the report")
    arguments = parser.parse_args()
    if not arguments.change_host_settings:
        parser.error("this changes the whole machine's dirty ratios: pass --change-host-settings to allow it")
    if not (0 < arguments.gib < 1e6 and arguments.seconds > 0 and arguments.rate > 0):
        parser.error("--gib, --seconds and --rate must be above 0, and --gib below a million")
    return arguments


@contextlib.contextmanager
def restored(vm: Path) -> Iterator[None]:
    """Puts both thresholds back, in bytes where the host had them so."""
    saved = {}
    for name in THRESHOLDS:
        in_bytes, ratio = vm / f"{name}_bytes", vm / f"{name}_ratio"
        if not (os.access(in_bytes, os.W_OK) and os.access(ratio, os.W_OK)):
            raise HarnessError(f"cannot write {ratio}: run this as root, outside any container")
        file = in_bytes if int(in_bytes.read_text()) else ratio
        saved[file] = file.read_text()
    undo = " ".join(f"vm.{file.name}={value.strip()}" for file, value in saved.items())
    print(f"If this script is killed with SIGKILL, run: sysctl {undo}", file=sys.stderr)
    try:
        yield
    finally:
        # A second Ctrl-C must not come between the two writes.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        for file, value in saved.items():
            file.write_text(value)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def latency_bytes(arguments: argparse.Namespace) -> int:
    return int(arguments.rate * arguments.seconds * 1100)


def measure(broker: str, ratios: str, venue: Venue, arguments: argparse.Namespace) -> Point:
    """Penstock starts anew, since it reads the thresholds when it starts. Kafka stays warm."""
    size = int(arguments.gib * GIB)
    with venue.shared(BROKERS[broker], 1, {}) as arena:
        site = Site.of(broker, arena)
        site.warm_up(arguments.warm_ups, 1, min(size, venue.setup.round_bytes))
        with site.topic(1) as topic:
            flags: tuple[str, ...] = ("bench", "bulk", f"--topic={topic.name}", f"--max-bytes={size}")
            bulk, _ = site.timed(lambda: site.penstock(*flags), size)
        pace = (f"--rate={arguments.rate}", f"--duration={arguments.seconds}s")
        with site.topic(1) as topic:
            flags = ("bench", "latency", f"--topic={topic.name}", *pace)
            latency = site.timed(lambda: site.penstock(*flags), latency_bytes(arguments))[0]["latency_ms"]
    return Point(broker, ratios, bulk["bytes_per_second"] / 1e6, latency["p99"], latency["p999"])


def render(points: list[Point], about: dict[str, str]) -> str:
    figure, all_axes = panels(list(FIGURES.values()))
    for name, axes in zip(FIGURES, all_axes, strict=True):
        axes.set_xlabel("dirty:background ratio")
        for broker in BROKERS:
            own = [point for point in points if point.broker == broker]
            values = [getattr(point, name) for point in own]
            axes.plot([point.ratios for point in own], values, "o-", label=broker, color=colour(broker))
    rows = (
        [each.broker, each.ratios, *(f"{getattr(each, name):,.2f}" for name in FIGURES)] for each in points
    )
    plots = picture(figure, "Throughput and tail latency against the dirty ratios")
    parts = [plots, table(["Broker", "Ratios", *FIGURES.values()], rows), heading("This run"), facts(about)]
    return page("Throughput and tail latency across dirty ratios", parts)


def main() -> int:
    arguments = parse_arguments()
    setup = Setup.for_this_machine(METHOD, arguments.dir, penstock_binary(release=True))
    largest = max(int(arguments.gib * GIB), latency_bytes(arguments))
    replace(setup, round_bytes=largest).check_space()
    vm = arguments.root / "proc/sys/vm"
    about = describe_machine(setup.binary) | {
        "swept": str(vm),
        "throughput": f"{arguments.gib:.3g} GiB with acks=1",
        "latency": f"{arguments.rate:,} KB/s for {arguments.seconds} s; only Penstock syncs",
    }
    arguments.out.mkdir(parents=True, exist_ok=True)
    os.sched_setaffinity(0, {setup.load_cpu})
    points = []
    with restored(vm), contextlib.closing(Venue(setup, shares_kafka=True)) as venue:
        for ratios in arguments.ratios:
            for name, value in zip(THRESHOLDS, ratios.split(":"), strict=True):
                (vm / f"{name}_ratio").write_text(f"{value}\n")
            for broker in BROKERS:
                points.append(measure(broker, ratios, venue, arguments))
                print(points[-1], file=sys.stderr)
            report = {"run": about, "points": [asdict(point) for point in points]}
            (arguments.out / "report.json").write_text(json.dumps(report, indent=1))
            (arguments.out / "report.html").write_text(render(points, about), encoding="utf-8")
    print(arguments.out / "report.html")
    return 0


if __name__ == "__main__":
    run_script(main)
