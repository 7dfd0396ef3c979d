#!/usr/bin/env python3
"""Overloads one node in every way at once, and checks its memory, its service to others, and its recovery.

It has 10,000 idle connections, clients that never read, clients that send half a request, and producers that
are faster than its disk. Meanwhile well-behaved clients write and read small and large records.
"""

import argparse
import contextlib
import random
import resource
from collections.abc import Sequence

from endurance import pests
from endurance.crew import Crew
from endurance.pests import MIB, Pests
from endurance.probe import Probe, Times
from harness import HarnessError, Penstock, run_script
from harness.disk import fresh_disk
from harness.librdkafka import Clients, create_topic, deliver

IDLE_CONNECTIONS = 10_000
DISK_BYTES, DISK_RATE = 8192 * MIB, 40 * MIB
TOPICS = {"flood": 8, "files": 4, "tails": 200, "many": 5000, "small": 4, "large": 4}
PROBE_SIZES = {"small": 100, "large": 500_000}
SAMPLE_SECONDS = 5

# The sizing in docs/operations.md.
SHARD_BYTES, REPLICA_BYTES, CONNECTION_BYTES = 256_000_000, 10_000, 10_000
LONGEST_MS = 15_000
"""Half of the time after which Kafka's clients give up on a request."""
RECOVERY_SECONDS, RECOVERED_MS = 60, 100
NEW_FILES = 300
"""The segments and journal files that the run may leave open."""


def all_pests() -> dict[str, Pests]:
    def flood(acks: int) -> bytes:
        return b"".join(pests.produce("flood", each, acks, 1_000_000) for each in range(TOPICS["flood"]))

    return {
        "unread fetches of files": Pests(20, pests.fetch_everything("files", TOPICS["files"]) * 100),
        "unread fetches of tails": Pests(60, pests.fetch_everything("tails", TOPICS["tails"]) * 100),
        "unread metadata": Pests(40, pests.all_metadata() * 1000),
        "half of 10 KB": Pests(100, pests.half_a_request(10_000), repeats=False),
        "half of 1 MB": Pests(100, pests.half_a_request(1_000_000), repeats=False),
        "half of 50 MB": Pests(40, pests.half_a_request(50_000_000), repeats=False),
        "floods with acks=all": Pests(16, flood(-1), reads=True),
        "floods with acks=1": Pests(16, flood(1), reads=True),
    }


def fill(clients: Clients) -> None:
    admin, producer = clients.admin(), clients.producer()
    for topic, partitions in TOPICS.items():
        create_topic(admin, topic, partitions, {"retention.ms": -1})
    deliver(producer, "files", [random.randbytes(900_000)] * 60)
    for partition in range(TOPICS["tails"]):
        deliver(producer, "tails", [random.randbytes(30_000)], partition)


def held(node: Penstock, use: str) -> float:
    """Of the shards' budgets, in MiB."""
    return sum(value for series, value in node.metrics().items() if f'use="{use}"' in series) / MIB


def watch(node: Penstock, crew: Crew, probes: dict[str, Probe]) -> list[Times]:
    crew.wait(SAMPLE_SECONDS)
    times = {name: probe.take() for name, probe in probes.items()}
    budgets = ", ".join(f"{use} {held(node, use):.0f}" for use in ("requests", "replies", "tails"))
    served = (
        f"{name}: {it.records} records, median {it.median:.0f} ms, longest {it.longest:.0f} ms"
        for name, it in times.items()
    )
    print(f"{node.memory() / MIB:4.0f} MiB ({budgets})", *served, sep=" | ", flush=True)
    return list(times.values())


def has_recovered(node: Penstock, times: Sequence[Times], usual_descriptors: int) -> bool:
    is_quick = all(each.median < RECOVERED_MS for each in times)
    is_unburdened = held(node, "requests") + held(node, "replies") < 2
    return is_quick and is_unburdened and node.descriptors() <= usual_descriptors + NEW_FILES


def overload(node: Penstock, crowd: dict[str, Pests], seconds: int) -> float:
    """Returns the longest time that a well-behaved client's record took."""
    clients, times = Clients(node.address), []
    fill(clients)
    probes = {topic: Probe(clients, topic, TOPICS[topic], size) for topic, size in PROBE_SIZES.items()}
    with Crew() as well_behaved:
        for name, probe in probes.items():
            well_behaved.start(name, probe.job(), every=0.1)
        print("before:")
        watch(node, well_behaved, probes)
        descriptors = node.descriptors()
        with contextlib.ExitStack() as connections, Crew() as ill_behaved:
            idle = [connections.enter_context(node.greeted_connection()) for _ in range(IDLE_CONNECTIONS)]
            print("overloaded:")
            for name, each in crowd.items():
                ill_behaved.start(name, each.job(node), every=0.03)
            for _ in range(0, seconds, SAMPLE_SECONDS):
                times += watch(node, well_behaved, probes)
            for connection in idle:
                node.greet(connection)
        print("after:")
        for _ in range(0, RECOVERY_SECONDS, SAMPLE_SECONDS):
            times += (latest := watch(node, well_behaved, probes))
            if has_recovered(node, latest, descriptors):
                return max(each.longest for each in times if each.records)
        raise HarnessError(f"the node has not recovered after {RECOVERY_SECONDS} s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="of overload")
    seconds = parser.parse_args().seconds
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most_files < 2 * IDLE_CONNECTIONS:
        raise HarnessError(f"this needs a hard limit of {2 * IDLE_CONNECTIONS} open files (ulimit -Hn)")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    crowd = all_pests()
    with fresh_disk("ext4", DISK_BYTES, DISK_RATE) as disk:
        node = Penstock()
        node.data_dir = disk.path / "data"
        with node:
            longest = overload(node, crowd, seconds)
            peak = node.memory("VmHWM")
    for name, each in crowd.items():
        print(f"{each.count} {name}: sent {each.sent / MIB:.0f} MiB, and were closed {each.closed} times")
    connections = IDLE_CONNECTIONS + sum(each.count for each in crowd.values())
    budget = node.cores * SHARD_BYTES + sum(TOPICS.values()) * REPLICA_BYTES + connections * CONNECTION_BYTES
    print(f"at most {peak / MIB:.0f} MiB of {budget / MIB:.0f} MiB, and {longest:.0f} ms of {LONGEST_MS} ms")
    return 0 if peak <= budget and longest <= LONGEST_MS else 1


if __name__ == "__main__":
    run_script(main)
