#!/usr/bin/env python3
"""Times the commands against a Penstock node, and fails if `produce` or `consume` is slower than kcat."""

import argparse
import os
import random
import shlex
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from comparison.ballast import ballast
from comparison.contender import Contender
from comparison.setup import METHOD, Setup
from harness import CACHE, HarnessError, penstock_binary, run, run_script

# Lines, and the bytes of each.
INPUTS = ((1, 100), (5_000_000, 10), (3_000_000, 100), (50_000, 10_000))
TOPICS, PARTITIONS = 1000, 10_000
# In this order, each finds what it needs.
OTHERS = (
    "topic create events --partitions 6",
    f"topic create wide --partitions {PARTITIONS}",
    "topic list",
    "topic describe events",
    "topic describe wide",
    "topic alter events --set retention.ms=86400000",
    "topic add-partitions events --total 12",
    "topic trim wide --before end",
    "group reset readers --topic wide --to start",
    "group list",
    "group describe readers",
    "group delete readers",
    "transaction list",
    "cluster status",
    "topic delete wide",
)


def seconds(command: list[str | Path], stdin: Path | None = None, stdout: Path | None = None) -> float:
    with open(stdin or os.devnull, "rb") as source, open(stdout or os.devnull, "wb") as sink:
        started = time.monotonic()
        done = subprocess.run(command, stdin=source, stdout=sink, stderr=subprocess.PIPE, text=True)
    if done.returncode != 0:
        raise HarnessError(f"{shlex.join(map(str, command))}: {done.stderr}")
    return time.monotonic() - started


def race(binary: Path, address: str, lines: Path, rounds: int) -> dict[str, list[float]]:
    """The median times of Penstock's command and of kcat, each way. Both get back what they wrote."""
    ways: dict[str, list[list[str | Path]]] = {
        "produce": [[binary, "produce", "-b", address], ["kcat", "-b", address, "-P", "-t"]],
        "consume": [[binary, "consume", "-b", address], ["kcat", "-b", address, "-C", "-e", "-q", "-t"]],
    }
    times: dict[str, list[list[float]]] = {way: [[], []] for way in ways}
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as output:
        for _ in range(rounds):
            for tool in range(2):
                run([binary, "topic", "create", "lines", "--partitions=6", "-b", address])
                with ballast(3 * lines.stat().st_size):
                    times["produce"][tool].append(seconds([*ways["produce"][tool], "lines"], stdin=lines))
                    copy = Path(output.name)
                    times["consume"][tool].append(seconds([*ways["consume"][tool], "lines"], stdout=copy))
                if copy.stat().st_size != lines.stat().st_size:
                    raise HarnessError(f"{ways['consume'][tool][0]} did not read back all that was written")
                run([binary, "topic", "delete", "lines", "-b", address])
    return {way: [statistics.median(each) for each in both] for way, both in times.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="the median of so many counts")
    rounds = parser.parse_args().rounds
    setup = Setup.for_this_machine(METHOD, CACHE, penstock_binary(release=True))
    os.sched_setaffinity(0, {setup.load_cpu})
    is_slower = False
    with Contender.PENSTOCK.cluster(setup, 1, {}) as cluster:
        lines = cluster.nodes[0].folder / "lines"
        for count, size in INPUTS:
            lines.write_bytes((random.randbytes(size // 2).hex().encode() + b"\n") * count)
            for way, (ours, theirs) in race(setup.binary, cluster.address, lines, rounds).items():
                is_slower |= ours > theirs
                print(f"{way} {count:,} lines of {size:,} B: {ours:.3f} s, kcat {theirs:.3f} s", flush=True)
        for number in range(TOPICS):
            run([setup.binary, "topic", "create", f"topic-{number}", "-b", cluster.address])
        for words in OTHERS:
            print(f"{words}: {seconds([setup.binary, *words.split(), '-b', cluster.address]) * 1000:.0f} ms")
    return int(is_slower)


if __name__ == "__main__":
    run_script(main)
