#!/usr/bin/env python3
"""Runs a mixed load on three nodes, with clients and topics coming and going, and fails if anything grows.

The first quarter of the run is the warm-up. Each measure's median over the last quarter may exceed that over
the second only by its allowance. Every operation of the load must succeed.
"""

import argparse
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

from endurance import mix
from endurance.crew import Crew
from endurance.probe import Probe
from harness import Cluster, Penstock, run, run_script
from harness.librdkafka import Clients, create_topic

SAMPLE_SECONDS = 10
MIB = 1 << 20

Sample = dict[str, list[float]]
"""By measure: a value for each node, or one for the cluster."""


@dataclass
class Allowance:
    share: float
    amount: float


ALLOWANCES = {
    "memory MiB": Allowance(0.05, 2),
    "descriptors": Allowance(0.05, 5),
    "threads": Allowance(0.1, 2),
    "disk MiB": Allowance(0.05, 2),
    "files": Allowance(0.05, 5),
    "median ms": Allowance(0.5, 1),
    "longest ms": Allowance(1, 10),
}


def disk_use(node: Penstock, *flags: str) -> int:
    # du fails if a file goes while it counts, but still prints the sum.
    return int(run(["du", "--summarize", *flags, node.data_dir], check=False).stdout.split()[0])


def sample(nodes: Sequence[Penstock], probe: Probe) -> Sample:
    _, median, longest = probe.take()
    return {
        "memory MiB": [node.memory() / MIB for node in nodes],
        "descriptors": [node.descriptors() for node in nodes],
        "threads": [node.threads() for node in nodes],
        "disk MiB": [disk_use(node, "--block-size=1") / MIB for node in nodes],
        "files": [disk_use(node, "--inodes") for node in nodes],
        "median ms": [median],
        "longest ms": [longest],
    }


def medians(samples: Sequence[Sample], measure: str) -> list[float]:
    return [statistics.median(each) for each in zip(*(it[measure] for it in samples), strict=True)]


def show(values: Sequence[float]) -> str:
    return " ".join(f"{round(value, 1):g}" for value in values)


def is_flat(samples: Sequence[Sample]) -> bool:
    quarter, flat = len(samples) // 4, True
    for measure, allowance in ALLOWANCES.items():
        first, last = medians(samples[quarter : 2 * quarter], measure), medians(samples[-quarter:], measure)
        limits = [value * (1 + allowance.share) + allowance.amount for value in first]
        holds = all(value <= limit < float("inf") for value, limit in zip(last, limits, strict=True))
        verdict = "ok  " if holds else "GREW"
        print(f"{verdict} {measure}: {show(first)}, then {show(last)} (limit {show(limits)})")
        flat &= holds
    return flat


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60, help="memory takes some 15 minutes to settle")
    minutes = parser.parse_args().minutes
    if minutes < 1:
        parser.error("--minutes must be 1 or more")
    samples = []
    with Cluster.of_penstock(mix.EXPIRY) as cluster, Crew() as crew:
        nodes = [node for node in cluster.nodes if isinstance(node, Penstock)]
        clients = Clients(cluster.address)
        create_topic(clients.admin(), "probe", mix.PARTITIONS)
        probe = Probe(clients, "probe", mix.PARTITIONS)
        crew.start("probes", probe.job(), every=0.2)
        mix.start(crew, clients, nodes)
        began = time.monotonic()
        for second in range(SAMPLE_SECONDS, 60 * minutes + 1, SAMPLE_SECONDS):
            crew.wait(began + second - time.monotonic())
            samples.append(sample(nodes, probe))
            print(
                f"{second:5} s",
                *(f"{name} {show(it)}" for name, it in samples[-1].items()),
                sep=" | ",
                flush=True,
            )
    print(", ".join(f"{count} {name}" for name, count in sorted(crew.steps.items())))
    return 0 if is_flat(samples) else 1


if __name__ == "__main__":
    run_script(main)
