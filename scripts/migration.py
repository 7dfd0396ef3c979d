#!/usr/bin/env python3
"""Moves running applications from Kafka to Penstock with the commands of docs/mirroring.md.

Both clusters have three nodes, which are killed while the mirror runs. Afterwards every record must be at its
old offset, and each group must go on with nothing lost or repeated.
"""

import contextlib
import itertools
import json
import re
import subprocess
import threading
import time
from collections.abc import Iterator

from exactly_once import Copier
from harness import (
    ROOT,
    Cluster,
    HarnessError,
    penstock_binary,
    run,
    run_script,
    run_tool,
    tool_command,
    wait_until,
)
from interop.install import python

PARTITIONS = 2
KEYS = 50
PROTOCOLS = ("classic", "consumer")
READ_ON_KAFKA = 500
PATIENCE = 300
EAGER = {"log.cleaner.backoff.ms": "500", "offsets.topic.num.partitions": "3"}
KAFKA_SETTINGS = EAGER | {
    "transaction.state.log.num.partitions": "3",
    "min.insync.replicas": "2",
    "group.initial.rebalance.delay.ms": "0",
}
TOPICS = {
    "orders": [],
    "invoices": [],
    "prices": ["cleanup.policy=compact", "segment.ms=1000", "min.cleanable.dirty.ratio=0.01"],
}

# By partition and offset: a record's timestamp, key and value.
Records = dict[tuple[int, int], tuple[str, str, str]]


def check(holds: bool, what: str) -> None:
    if not holds:
        raise HarnessError(f"it is not so that {what}")
    print(f"ok {what}", flush=True)


def penstock(cluster: Cluster, *words: str) -> str:
    return run([penstock_binary(), *words, f"--brokers={cluster.address}", "--timeout=2m"]).stdout


def guide(kafka: Cluster, target: Cluster) -> Iterator[str]:
    """Runs the guide's next command at each step, and gives its output."""
    page = (ROOT / "docs" / "mirroring.md").read_text().replace("kafka-1:9092", kafka.address)
    variables = [f"PENSTOCK_BROKERS={target.address}", f"BINARY={penstock_binary()}"]
    for block in re.findall(r"```sh\n(.*?)```", page, re.S):
        print(f"$ {block.strip()}", flush=True)
        output = run(["env", *variables, "bash", "-ec", f'penstock() {{ "$BINARY" "$@"; }}\n{block}']).stdout
        print(output, flush=True)
        yield output


@contextlib.contextmanager
def shop(cluster: Cluster, numbers: Iterator[int]) -> Iterator[None]:
    """Kafka's Java producer writes each number as an order and as a price, until the block is left."""
    flags = [f"--bootstrap-server={cluster.address}", "--reader-property=parse.key=true"]
    flags += ["--command-property=enable.idempotence=true", "--command-property=acks=all"]
    flags += ["--command-property=retries=1000000", "--command-property=request.timeout.ms=10000"]
    writers = [
        subprocess.Popen(
            tool_command("ConsoleProducer", *flags, f"--topic={topic}", f"--compression-codec={codec}"),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
        )
        for topic, codec in (("orders", "lz4"), ("prices", "zstd"))
    ]
    done = threading.Event()

    def write() -> None:
        while True:
            lines = "".join(f"{number % KEYS}\t{number}\n" for number in itertools.islice(numbers, 20))
            for writer in writers:
                assert writer.stdin is not None
                writer.stdin.write(lines.encode())
                writer.stdin.flush()
            if done.wait(0.1):
                return

    thread = threading.Thread(target=write, daemon=True)
    thread.start()
    try:
        yield
        done.set()
        thread.join()
        for writer in writers:
            writer.communicate(timeout=PATIENCE)
    finally:
        done.set()
        for writer in writers:
            writer.kill()
            writer.wait()


@contextlib.contextmanager
def billing(cluster: Cluster, counts: list[int]) -> Iterator[list[Copier]]:
    """librdkafka turns orders into invoices in transactions, and aborts some. Leaving the block kills it."""
    log = cluster.nodes[0].folder / "billing.log"
    copiers = [
        Copier([*python("copier"), cluster.address, "orders", "invoices", str(partition), str(count)], log)
        for partition, count in enumerate(counts)
    ]
    try:
        keep_running(copiers)
        yield copiers
    finally:
        for copier in copiers:
            copier.close()


def keep_running(copiers: list[Copier]) -> bool:
    """Says whether all have finished."""
    return all([copier.is_done() for copier in copiers])


def read_as_group(cluster: Cluster, protocol: str, count: int) -> list[int]:
    """Kafka's Java consumer, whose commits carry the leader epochs of the cluster that it reads."""
    flags = [f"--bootstrap-server={cluster.address}", "--topic=orders", f"--group={protocol}"]
    flags += [f"--command-property=group.protocol={protocol}", "--from-beginning"]
    flags += [f"--max-messages={count}", "--timeout-ms=60000"]
    lines = run_tool("consumer.ConsoleConsumer", *flags).stdout.splitlines()
    return [int(line) for line in lines if line.isdigit()]


def records(cluster: Cluster, topic: str, isolation: str = "committed") -> Records:
    flags = ["-b", cluster.address, "-t", topic, "-X", f"isolation.level=read_{isolation}"]
    lines = run(["kcat", "-C", "-e", "-q", "-X", "check.crcs=true", "-f", r"%p,%o,%T,%k,%s\n", *flags]).stdout
    fields = (line.split(",") for line in lines.splitlines())
    return {(int(index), int(offset)): (stamp, key, value) for index, offset, stamp, key, value in fields}


def values(found: Records, partition: int) -> list[str]:
    return [value for (index, _), (_, _, value) in sorted(found.items()) if index == partition]


def await_in_sync(cluster: Cluster, copiers: list[Copier]) -> None:
    def is_whole() -> bool:
        keep_running(copiers)
        described = (json.loads(penstock(cluster, "topic", "describe", name, "--json")) for name in TOPICS)
        return all(len(it["in_sync"]) == 3 for topic in described for it in topic["partitions"])

    wait_until(is_whole, "all replicas to be in sync", PATIENCE, interval=1)


def has_gaps(found: Records) -> bool:
    return len(values(found, 0)) <= max((offset for index, offset in found if index == 0), default=-1)


def check_copy(kafka: Cluster, target: Cluster) -> None:
    for topic, isolation in itertools.product(("orders", "invoices"), ("uncommitted", "committed")):
        theirs, ours = records(kafka, topic, isolation), records(target, topic, isolation)
        check(bool(ours) and ours == theirs, f"{len(ours)} {isolation} {topic} are at their old offsets")
    check(len(records(target, "invoices", "uncommitted")) > len(ours), "some invoices were aborted")
    # Each side compacts by itself, so they may differ in what a later record has replaced.
    theirs, ours = records(kafka, "prices"), records(target, "prices")
    last = [{record[1]: (place, record) for place, record in sorted(it.items())} for it in (theirs, ours)]
    is_same = last[0] == last[1] and all(theirs.get(place, it) == it for place, it in ours.items())
    check(is_same and len(last[0]) == KEYS and has_gaps(ours), "the compacted prices keep offsets and gaps")


def run_and_mirror(kafka: Cluster, target: Cluster, steps: Iterator[str], numbers: Iterator[int]) -> None:
    with shop(kafka, numbers), billing(kafka, [1 << 62] * PARTITIONS) as copiers:
        for node in kafka.nodes[:2]:
            node.stop()
            node.start()
            await_in_sync(kafka, copiers)
        wait_until(lambda: has_gaps(records(kafka, "prices")), "Kafka to compact", PATIENCE, interval=1)
        next(steps)
        wait_until(lambda: "prices" in penstock(target, "topic", "list"), "the topics", PATIENCE, interval=1)
        for theirs, ours in zip(reversed(kafka.nodes), target.nodes, strict=True):
            print("killing a node on each side", flush=True)
            for node in (theirs, ours):
                node.kill()
                time.sleep(2)
            for node in (theirs, ours):
                node.start()
            for cluster in (kafka, target):
                await_in_sync(cluster, copiers)
        check("stopped" not in next(steps), "no topic is stopped")


def main() -> int:
    numbers = itertools.count()
    with Cluster.of_kafka(KAFKA_SETTINGS) as kafka, Cluster.of_penstock(EAGER) as target:
        for name, settings in TOPICS.items():
            flags = [f"--partitions={PARTITIONS}", *(f"--set={setting}" for setting in settings)]
            penstock(kafka, "topic", "create", name, *flags)
        steps = guide(kafka, target)
        run_and_mirror(kafka, target, steps, numbers)
        read = {protocol: read_as_group(kafka, protocol, READ_ON_KAFKA) for protocol in PROTOCOLS}
        next(steps)
        check_copy(kafka, target)
        for node in kafka.nodes:
            node.kill()

        next(steps)
        with shop(target, numbers):
            pass
        orders, written = records(target, "orders"), list(range(next(numbers)))
        check(sorted(int(value) for _, _, value in orders.values()) == written, "every order is there once")
        with billing(target, [len(values(orders, each)) for each in range(PARTITIONS)]) as copiers:
            wait_until(lambda: keep_running(copiers), "the invoices", PATIENCE)

        def is_billed_once() -> bool:
            invoices = records(target, "invoices")
            return all(values(invoices, each) == values(orders, each) for each in range(PARTITIONS))

        wait_until(is_billed_once, "each order to have one invoice", interval=1)
        print("ok the transactional pipeline went on exactly once")
        for protocol, before in read.items():
            after = read_as_group(target, protocol, len(written) - len(before))
            is_once = len(before) == READ_ON_KAFKA and sorted(before + after) == written
            check(
                is_once, f"the {protocol} group read {len(before)} orders there and {len(after)} here, once"
            )
        check(next(steps, None) is None, "the guide has no other step")
    return 0


if __name__ == "__main__":
    run_script(main)
