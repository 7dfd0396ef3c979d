#!/usr/bin/env python3
"""Copies records in transactions on three nodes that are killed and frozen: each must arrive once.

Kafka's TransactionalMessageCopier speaks the second protocol, and librdkafka the old one. Both abort at
random and are killed too. Kafka's own tools read the output and look for hanging transactions.
"""

import argparse
import contextlib
import random
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import Cluster, HarnessError, penstock_binary, run, run_script, run_tool, tool_command
from interop.install import Program, python

SOURCE = "input"
PARTITIONS = 2
# The longest that a copy may take, in seconds.
TIME_LIMIT = 1800


def java_copier(address: str, target: str, partition: int, _count: int) -> Program:
    flags = {
        "broker-list": address,
        "input-topic": SOURCE,
        "input-partition": partition,
        "output-topic": target,
        "consumer-group": target,
        "transactional-id": f"{target}-{partition}",
        "transaction-size": 1000,
        # It asks for its offset before it fences its last run, so it waits for that run's timeout.
        "transaction-timeout": 10_000,
    }
    words = [f"--{name}={value}" for name, value in flags.items()]
    return tool_command("TransactionalMessageCopier", *words, "--enable-random-aborts")


def librdkafka_copier(address: str, target: str, partition: int, count: int) -> Program:
    return [*python("copier"), address, SOURCE, target, str(partition), str(count)]


COPIERS: dict[str, Callable[[str, str, int, int], Program]] = {
    "java": java_copier,
    "librdkafka": librdkafka_copier,
}


@dataclass
class Copier:
    """A process that is started again until it succeeds."""

    command: Program
    log: Path
    process: subprocess.Popen[bytes] | None = None

    def is_done(self) -> bool:
        status = self.process.poll() if self.process else -1
        if status not in (None, 0):
            with self.log.open("ab") as log:
                self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL, stderr=log)
        return status == 0

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()


def strike(cluster: Cluster, copiers: list[Copier], rng: random.Random) -> str:
    node = rng.choice(cluster.nodes)
    [fault] = rng.choices(["node killed", "node frozen", "all killed", "copier killed"], [4, 3, 1, 1])
    match fault:
        case "node killed":
            node.kill()
            time.sleep(rng.uniform(0, 3))
            node.start()
        case "node frozen":
            node.freeze()
            time.sleep(rng.uniform(0.5, 5))
            node.thaw()
        case "all killed":
            for each in cluster.nodes:
                each.kill()
            cluster.start()
        case _:
            rng.choice(copiers).close()
    return fault


def copy_under_faults(cluster: Cluster, copiers: list[Copier], rng: random.Random) -> Counter[str]:
    faults, deadline = Counter[str](), time.monotonic() + TIME_LIMIT
    with contextlib.ExitStack() as stack:
        for copier in copiers:
            stack.callback(copier.close)
        while not all([copier.is_done() for copier in copiers]):
            if time.monotonic() > deadline:
                raise HarnessError(f"not copied in {TIME_LIMIT} s:\n{copiers[0].log.read_text()[-4000:]}")
            time.sleep(rng.uniform(2, 6))
            faults[strike(cluster, copiers, rng)] += 1
    return faults


def check_output(cluster: Cluster, target: str, count: int) -> None:
    flags = [f"--bootstrap-server={cluster.address}", f"--topic={target}", "--offset=earliest"]
    flags += ["--isolation-level=read_committed", "--timeout-ms=8000"]
    for partition in range(PARTITIONS):
        lines = run_tool("consumer.ConsoleConsumer", *flags, f"--partition={partition}").stdout.splitlines()
        # It also logs the timeout that ends it.
        read = [line for line in lines if line.isdigit()]
        if read != [str(number) for number in range(count)]:
            first = next((place for place, value in enumerate(read) if value != str(place)), len(read))
            raise HarnessError(f"{target}-{partition} has {len(read)} of {count} records; {first} is wrong")


def check_nothing_hangs(cluster: Cluster) -> None:
    def rows(*words: str) -> list[str]:
        return run_tool(
            "TransactionsCommand", f"--bootstrap-server={cluster.address}", *words
        ).stdout.splitlines()[1:]

    for node_id in range(1, len(cluster.nodes) + 1):
        if hanging := rows("find-hanging", f"--broker-id={node_id}", "--max-transaction-timeout=0"):
            raise HarnessError(f"transactions hang on node {node_id}: {hanging}")
    listed = rows("list")
    if not listed or any("Ongoing" in row or "Prepare" in row for row in listed):
        raise HarnessError(f"the coordinators have not ended every transaction: {listed}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copier", action="append", choices=COPIERS, help="only this one")
    parser.add_argument("--records", type=int, default=1_000_000, help="for each copier (default: a million)")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32), help="of the faults")
    options = parser.parse_args()
    rng, count = random.Random(options.seed), options.records // PARTITIONS
    print(f"seed {options.seed}", flush=True)
    with Cluster.of_penstock() as cluster:

        def penstock(*words: str, stdin: str = "") -> str:
            return run([penstock_binary(), *words, f"--brokers={cluster.address}"], stdin=stdin).stdout

        penstock("topic", "create", SOURCE, f"--partitions={PARTITIONS}")
        for partition in range(PARTITIONS):
            penstock("produce", SOURCE, f"--partition={partition}", stdin="\n".join(map(str, range(count))))
        for name in options.copier or COPIERS:
            penstock("topic", "create", name, f"--partitions={PARTITIONS}")
            log = cluster.nodes[0].folder / f"{name}.log"
            copiers = [
                Copier(COPIERS[name](cluster.address, name, each, count), log) for each in range(PARTITIONS)
            ]
            faults = copy_under_faults(cluster, copiers, rng)
            check_output(cluster, name, count)
            aborted = penstock("consume", name, "--isolation=uncommitted").count("\n") - count * PARTITIONS
            story = ", ".join(f"{times} x {fault}" for fault, times in sorted(faults.items()))
            print(f"ok {name}: {count * PARTITIONS} records once, {aborted} aborted; {story}", flush=True)
        check_nothing_hangs(cluster)
        print("ok no transaction hangs")
    return 0


if __name__ == "__main__":
    run_script(main)
