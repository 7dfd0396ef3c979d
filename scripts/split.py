#!/usr/bin/env python3
"""Splits the network between three real nodes under load, and checks a ledger of acknowledgements.

Each node has a network namespace, joined by a veth pair to that of this script, which routes between them.
A cut drops packets silently, and clients still reach every node. The namespaces have no names, so they end
with their processes.
"""

import argparse
import contextlib
import ctypes
import itertools
import json
import os
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message, Producer, TopicPartition

from harness import Cluster, HarnessError, Penstock, penstock_binary, run, run_script, wait_until

IDS = (1, 2, 3)
PARTITIONS = range(6)
CLONE_NEWNET = 0x40000000
CUT_SECONDS = 12
TAKEOVER_SECONDS = 15
REJOIN_SECONDS = 60


def enter_new_namespace() -> str:
    """Returns a path to it that lasts as long as this process."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
        raise HarnessError(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}; run as root")
    return f"/proc/{os.getpid()}/fd/{os.open('/proc/thread-self/ns/net', os.O_RDONLY)}"


def host(node_id: int) -> str:
    return f"10.0.{node_id}.2"


def ip(*commands: str, inside: Sequence[str] = ()) -> None:
    run([*inside, "ip", "-batch", "-"], stdin="\n".join(commands) + "\n")


class Node(Penstock):
    def __init__(self, node_id: int, namespace: str) -> None:
        peers = ",".join(f"{each}@{host(each)}:9093" for each in IDS)
        flags = (f"--node-id={node_id}", f"--peer-listen={host(node_id)}:9093", f"--peers={peers}")
        super().__init__(arguments=flags, cores=1 + node_id % 2)
        self.id, self.inside = node_id, ("nsenter", f"--net={namespace}")
        self.host = host(node_id)
        self.address = self.listeners = f"{self.host}:{self.port}"
        secret = self.folder / "peer.secret"
        secret.write_text("known only inside these namespaces")
        self.settings["peer.secret.file"] = str(secret)
        link, router = f"node{node_id}", f"10.0.{node_id}.1"
        ip(
            f"link add name {link} type veth peer name eth0 netns {namespace}",
            f"address add {router}/24 dev {link}",
            f"link set {link} up",
        )
        ip(
            f"address add {self.host}/24 dev eth0",
            "link set lo up",
            "link set eth0 up",
            f"route add default via {router}",
            inside=self.inside,
        )

    def prepare(self) -> list[str | Path]:
        return [*self.inside, *super().prepare()]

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


@contextlib.contextmanager
def cut(node: Node, others: Sequence[Node]) -> Iterator[None]:
    ways = [(a.host, b.host) for other in others for a, b in ((node, other), (other, node))]
    ip(*(f"rule add from {source} to {target} blackhole" for source, target in ways))
    yield
    ip(*(f"rule del from {source} to {target} blackhole" for source, target in ways))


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


def split(ledger: Ledger, nodes: Sequence[Node], node: Node, others: Sequence[Node]) -> None:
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
    with cut(node, others), ThreadPoolExecutor() as pool:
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
    namespaces = [enter_new_namespace() for _ in IDS]
    enter_new_namespace()
    ip("link set lo up")
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    nodes = list(itertools.starmap(Node, zip(IDS, namespaces, strict=True)))
    with Cluster(nodes) as cluster:
        ledger = Ledger(cluster.address)
        try:
            for topic in ("ledger", "probe"):
                nodes[0].ask(f"topic create {topic} -p {len(PARTITIONS)} -r 3").check_returncode()
            with ledger.writing():
                # The first controller is cut off first, and each node has its turn.
                first = await_health(nodes)
                for node in sorted(nodes, key=lambda it: it is not first):
                    split(ledger, nodes, node, [it for it in nodes if it is not node])
                for node, other in itertools.combinations(nodes, 2):
                    split(ledger, nodes, node, [other])
            ledger.check()
        except HarnessError:
            for node in nodes:
                print(f"\nnode {node.id}:\n{node.output()[-4000:]}")
            raise
    print(f"ok: all {ledger.sent} records were acknowledged, and read back once at their offsets")
    return 0


if __name__ == "__main__":
    run_script(main)
