#!/usr/bin/env python3
"""Splits the network between three real nodes under load, and checks a ledger of acknowledgements.

Each cut comes alone, and writes must go on while it lasts. Clients still reach every node.
"""

import argparse
import contextlib
import itertools
import json
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message, Producer, TopicPartition

from harness import Cluster, HarnessError, penstock_binary, run, run_script, wait_until
from harness.network import Network, NetworkedNode, between

PARTITIONS = range(6)
CUT_SECONDS = 12
TAKEOVER_SECONDS = 15
REJOIN_SECONDS = 60


class Node(NetworkedNode):
    def ask(self, words: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Runs a command beside the node, on its side of any cut."""
        command = [*self.inside, str(self.binary), *words.split(), "--brokers", self.address]
        return run(command, stdin=stdin, check=False)

    def json(self, words: str) -> Any:
        return json.loads(self.ask(f"{words} --json").stdout or "null")

    def acknowledges(self, partition: int, acks: str) -> bool:
        return (
            self.ask(f"produce probe --partition {partition} --acks {acks} --timeout 2s", "x\n").returncode
            == 0
        )


class Ledger:
    """An idempotent producer that numbers its records, and notes where each was acknowledged."""

    def __init__(self, address: str) -> None:
        self.client = {"bootstrap.servers": address, "log_level": 2}
        self.acknowledged: dict[tuple[int | None, int | None], bytes | None] = {}
        self.failures: list[KafkaError] = []
        self.sent = 0
        self.newest = dict.fromkeys(PARTITIONS, -1)
        """The highest number that each partition has acknowledged."""

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        producer, done = Producer({**self.client, "enable.idempotence": True}), threading.Event()

        def write() -> None:
            while not done.wait(0.02):
                for partition in PARTITIONS:
                    producer.produce("ledger", b"%d" % self.sent, partition=partition, on_delivery=self._note)
                    self.sent += 1
                producer.poll(0)

        thread = threading.Thread(target=write)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
        producer.flush(REJOIN_SECONDS)

    def _note(self, error: KafkaError | None, message: Message) -> None:
        if error:
            self.failures.append(error)
        else:
            number = int(message.value() or b"")
            self.acknowledged[message.partition(), message.offset()] = message.value()
            self.newest[number % len(PARTITIONS)] = number

    def await_writes(self) -> None:
        """Waits until every partition has acknowledged a record that is not sent yet."""
        first = self.sent + 1
        wait_until(lambda: min(self.newest.values()) >= first, "writes to every partition", TAKEOVER_SECONDS)

    def check(self) -> None:
        if self.failures or len(self.acknowledged) != self.sent:
            raise HarnessError(f"{len(self.acknowledged)} of {self.sent} acknowledged: {self.failures[:3]}")
        read, unfinished = {}, set(PARTITIONS)
        settings = {
            **self.client,
            "group.id": "unused",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
        }
        with contextlib.closing(Consumer(settings)) as consumer:
            consumer.assign([TopicPartition("ledger", partition, 0) for partition in PARTITIONS])
            while unfinished:
                if (message := consumer.poll(REJOIN_SECONDS)) is None:
                    raise HarnessError(f"partitions {unfinished} cannot be read to their ends")
                if (error := message.error()) is None:
                    read[message.partition(), message.offset()] = message.value()
                elif error.code() == KafkaError._PARTITION_EOF:
                    unfinished -= {message.partition()}
        if differences := read.items() ^ self.acknowledged.items():
            raise HarnessError(f"{len(differences)} records differ from the ledger: {list(differences)[:5]}")


def await_health(nodes: Sequence[Node]) -> Node:
    """Returns the controller, once each node sees all replicas in sync and leads its share."""

    def is_well(node: Node) -> bool:
        status = node.json("cluster status")
        return bool(status) and not status["problems"] and len({it["leaders"] for it in status["nodes"]}) == 1

    wait_until(lambda: all(map(is_well, nodes)), "all nodes to be in sync", REJOIN_SECONDS, interval=0.2)
    controller: int = nodes[0].json("cluster status")["controller"]
    return nodes[controller - 1]


def deliver(producer: Producer, partition: int) -> None:
    errors: list[KafkaError | None] = []
    producer.produce("probe", b"x", partition=partition, on_delivery=lambda error, _: errors.append(error))
    producer.flush(TAKEOVER_SECONDS)
    if errors != [None]:
        raise HarnessError(f"a client of one node did not find the partition's leader: {errors}")


def split(
    network: Network, ledger: Ledger, nodes: Sequence[Node], node: Node, others: Sequence[Node]
) -> None:
    controller = await_health(nodes)
    leaders = [partition["leader"] for partition in node.json("topic describe probe")["partitions"]]
    own = leaders.index(node.id)
    if not (node.acknowledges(own, "all") and node.acknowledges(own, "1")):
        raise HarnessError(f"node {node.id} takes no write even before the cut")
    # This client has no reason to connect to any other node.
    loyal = Producer({"bootstrap.servers": node.address, "enable.idempotence": True, "log_level": 2})
    deliver(loyal, own)
    print(
        f"node {node.id} cut from {[it.id for it in others]}, controller {controller.id}: ",
        end="",
        flush=True,
    )
    is_isolated = len(others) == len(nodes) - 1
    with network.cut(between([node.id], [it.id for it in others])), ThreadPoolExecutor() as pool:
        began = time.monotonic()
        # At once, while the node still takes itself for the leader.
        probe = pool.submit(lambda: is_isolated and node.acknowledges(own, "all"))
        moved = pool.submit(deliver, loyal, own)
        ledger.await_writes()
        moved.result()
        print(f"writes after {time.monotonic() - began:.1f} s, ", end="", flush=True)
        if probe.result():
            raise HarnessError(f"node {node.id} acknowledged acks=all on its own")
        if is_isolated:
            wait_until(lambda: not node.acknowledges(own, "1"), "acks=1 to be refused", TAKEOVER_SECONDS)
        # Writes must go on, also past the time at which connections and leases run out.
        while time.monotonic() < began + CUT_SECONDS:
            ledger.await_writes()
    healed = time.monotonic()
    await_health(nodes)
    print(f"in sync {time.monotonic() - healed:.1f} s after healing", flush=True)


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    # A build may need the machine's network.
    penstock_binary()
    network = Network(3)
    nodes = [Node(network, node_id) for node_id in network.ids]
    with Cluster(nodes) as cluster:
        ledger = Ledger(cluster.address)
        try:
            for topic in ("ledger", "probe"):
                nodes[0].ask(f"topic create {topic} -p {len(PARTITIONS)} -r 3").check_returncode()
            with ledger.writing():
                # The first controller is cut off first, and each node has its turn.
                first = await_health(nodes)
                for node in sorted(nodes, key=lambda it: it is not first):
                    split(network, ledger, nodes, node, [it for it in nodes if it is not node])
                for node, other in itertools.combinations(nodes, 2):
                    split(network, ledger, nodes, node, [other])
            ledger.check()
        except HarnessError:
            for node in nodes:
                print(f"\nnode {node.id}:\n{node.output()[-4000:]}")
            raise
    print(f"ok: all {ledger.sent} records were acknowledged, and read back once at their offsets")
    return 0


if __name__ == "__main__":
    run_script(main)
