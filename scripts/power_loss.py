#!/usr/bin/env python3
"""Cuts the power of a node's disk at random moments under load, and checks all that it had acknowledged.

The node is on a real file system, over a drive with a volatile cache (harness/drive.py). It recovers and goes
on with the same data, with another number of shards each time.
"""

import argparse
import collections
import functools
import random
import time
from collections.abc import Callable

from confluent_kafka import Consumer, KafkaException

from endurance.crew import Crew, Job
from endurance.ledgers.records import Records, Shape, Table
from endurance.ledgers.state import Offsets, Topics, Transactions
from harness import HarnessError, Penstock, run, run_script
from harness.disk import FILE_SYSTEMS, Disk, fresh_disk
from harness.librdkafka import Clients

MIB = 1 << 20
DISK_BYTES = 512 * MIB
SETTINGS = {
    "log.retention.check.interval.ms": "700",
    "log.cleaner.backoff.ms": "500",
    "log.roll.ms": "20000",
    "offsets.topic.num.partitions": "2",
    "transaction.state.log.num.partitions": "2",
    "auto.create.topics.enable": "false",
}
SHAPES = (
    Shape("small", partitions=3, sizes=range(1000), burst=10, kept_bytes=MIB),
    # These skip the journal.
    Shape("large", partitions=2, sizes=range(33_000, 400_000), burst=3, kept_bytes=8 * MIB),
    Shape("mixed", partitions=6, sizes=range(50_000), burst=8, kept_bytes=MIB),
    # Enough files for a checkpoint to sync the whole file system.
    Shape("wide", partitions=200, sizes=range(1000), burst=100, kept_bytes=MIB // 32),
)
EAGER = {
    "log_level": 0,
    "reconnect.backoff.ms": 10,
    "reconnect.backoff.max.ms": 50,
    "retry.backoff.ms": 10,
    "retry.backoff.max.ms": 50,
}
READING = {"enable.partition.eof": True, "check.crcs": True, "fetch.wait.max.ms": 1}

READY = " serving "
EVIDENCE = ("acks=1 records lost", "cuts in recovery", "records compacted", "records expired")
"""A run without any of these has not tested what it claims."""


class Trial:
    def __init__(self, disk: Disk, node: Penstock) -> None:
        self.tally: collections.Counter[str] = collections.Counter()
        self._disk, self._node, self._start_seconds = disk, node, 0.1
        self._clients = Clients(node.address, EAGER)

    def run(self, rounds: int) -> None:
        clients, tally = self._clients, self.tally
        with clients.consumer("committer") as committer:
            logs = [Records(clients, tally, shape) for shape in SHAPES]
            table, offsets = Table(clients, tally), Offsets(clients, tally, committer)
            transactions, topics = Transactions(clients, tally), Topics(clients, tally)
            jobs: list[Callable[[], Job]] = [table.job, offsets.job, transactions.job, topics.job]
            jobs += [
                functools.partial(log.job, writer) for log in logs for writer in (b"synced", b"unsynced")
            ]
            checks = [
                table.check,
                offsets.check,
                transactions.check,
                topics.check,
                *(log.check for log in logs),
            ]
            for _ in range(rounds):
                # Often few at a time, since one writer's sync may cover for another's missing one.
                self._round(random.sample(jobs, random.choice((1, 2, 3, 5, len(jobs)))), checks)
                print(".", end="", flush=True)

    def _round(self, jobs: list[Callable[[], Job]], checks: list[Callable[[Consumer], None]]) -> None:
        with Crew() as crew:
            for job in jobs:
                crew.start("a writer", job(), every=random.choice((0.002, 0.02)))
            crew.wait(random.uniform(0.2, 1.5))
            self._outage(crew)
        with self._clients.consumer("reader", READING) as reader:
            for check in checks:
                check(reader)

    def _outage(self, crew: Crew) -> None:
        if random.random() < 0.2:
            # The next start finds unsynced bytes in the page cache, and must not take them for durable.
            self._node.kill()
            self._restart()
            crew.wait(random.uniform(0, 0.3))
            self.tally["kills"] += 1
        self._cut()
        crew.finish()
        while random.random() < 0.4:
            self._launch()
            time.sleep(random.uniform(0, self._start_seconds))
            self.tally["cuts in recovery"] += self._node.output().count(READY) == self._starts
            self._cut()
        self._restart()

    def _cut(self) -> None:
        self._disk.cut_power_under(self._node)
        self._disk.power_on()
        self.tally["cuts"] += 1

    def _launch(self) -> None:
        self._starts = self._node.output().count(READY)
        self._node.cores = random.randint(1, 3)
        self._node.launch()

    def _restart(self) -> None:
        self._launch()
        began = time.monotonic()
        self._node.await_answer()
        self._start_seconds = time.monotonic() - began


def test(file_system: str, rounds: int) -> None:
    print(f"{file_system} ", end="", flush=True)
    with fresh_disk(file_system, DISK_BYTES) as disk:
        node = Penstock(SETTINGS)
        node.data_dir = disk.path / "data"
        with node:
            trial = Trial(disk, node)
            try:
                trial.run(rounds)
            except (HarnessError, KafkaException) as error:
                print(f"\n{node.output()[-3000:]}")
                raise HarnessError(f"after {trial.tally['cuts']} cuts: {error}") from None
            node.stop()
            run([node.binary, "inspect", node.data_dir])
    print("\n" + ", ".join(f"{count} {name}" for name, count in sorted(trial.tally.items())))
    if missing := [name for name in EVIDENCE if not trial.tally[name]]:
        raise HarnessError(f"the run had no {' and no '.join(missing)}: give it more rounds")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=FILE_SYSTEMS, help="one file system")
    parser.add_argument("--rounds", type=int, default=100, help="of load, cuts and checks, on each")
    arguments = parser.parse_args()
    for file_system in [arguments.only] if arguments.only else FILE_SYSTEMS:
        test(file_system, arguments.rounds)
    print("ok: all that was acknowledged as synced is there, once and in order")
    return 0


if __name__ == "__main__":
    run_script(main)
