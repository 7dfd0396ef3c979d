"""A network that can be cut: a namespace for each node, one for the script and its clients, and a router.

The namespaces have no names, so they end with their processes.
"""

import contextlib
import itertools
import os
import select
import socket
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from harness.penstock import Penstock
from harness.script import run, unshare

CLIENTS = 0
"""Stands in place of a node's id for the script and the processes that it starts."""
PEER_PORT = 9093
CLONE_NEWNET = 0x40000000

Way = tuple[int, int]
"""From one host to another."""


def _enter_new_network() -> str:
    """Returns a path to its namespace that lasts as long as this process."""
    unshare(CLONE_NEWNET)
    return f"/proc/{os.getpid()}/fd/{os.open('/proc/thread-self/ns/net', os.O_RDONLY)}"


def _ip(namespace: str, *commands: str) -> None:
    run(["nsenter", f"--net={namespace}", "ip", "-batch", "-"], stdin="\n".join(commands) + "\n")


def host(host_id: int) -> str:
    return f"10.0.{host_id}.2"


def between(some: Iterable[int], others: Iterable[int]) -> list[Way]:
    """Both ways between each of some hosts and each of the others."""
    return [way for one, other in itertools.product(some, others) for way in ((one, other), (other, one))]


class Network:
    """Making one takes the script off the machine's network, so build and download first."""

    def __init__(self, size: int) -> None:
        self.ids = range(1, size + 1)
        self.namespaces: dict[int, str] = {}
        self._probes: dict[int, socket.socket] = {}
        self._probing = threading.Lock()
        self._priorities = itertools.count(1)
        self._router = _enter_new_network()
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        for host_id in (*self.ids, CLIENTS):
            self._add(host_id)

    def _add(self, host_id: int) -> None:
        namespace = self.namespaces[host_id] = _enter_new_network()
        link, gateway = f"host{host_id}", f"10.0.{host_id}.1"
        _ip(
            self._router,
            f"link add name {link} type veth peer name eth0 netns {namespace}",
            f"address add {gateway}/24 dev {link}",
            f"link set {link} up",
        )
        _ip(
            namespace,
            f"address add {host(host_id)}/24 dev eth0",
            "link set lo up",
            "link set eth0 up",
            f"route add default via {gateway}",
        )
        self._probes[host_id] = socket.socket(type=socket.SOCK_DGRAM)
        self._probes[host_id].bind((host(host_id), PEER_PORT))

    @contextlib.contextmanager
    def cut(self, ways: Sequence[Way], *, only_dialling: bool = False) -> Iterator[None]:
        """Drops packets silently. With `only_dialling`, connections that the far end makes still work."""
        priority, port = next(self._priorities), f"dport {PEER_PORT}" if only_dialling else ""
        rules = [f"priority {priority} from {host(a)} to {host(b)} {port} blackhole" for a, b in ways]
        _ip(self._router, *(f"rule add {rule}" for rule in rules))
        try:
            yield
        finally:
            _ip(self._router, *(f"rule del {rule}" for rule in rules))

    def carries(self, way: Way) -> bool:
        """Whether a packet for the peers' port gets through."""
        source, target = (self._probes[end] for end in way)
        with self._probing:
            source.sendto(b"?", target.getsockname())
            return bool(select.select([target], [], [], 0.05)[0] and target.recv(1))


class NetworkedNode(Penstock):
    """A voter in its own namespace. Neighbours differ in their counts of cores."""

    def __init__(self, network: Network, node_id: int, settings: Mapping[str, str] | None = None) -> None:
        peers = ",".join(f"{each}@{host(each)}:{PEER_PORT}" for each in network.ids)
        flags = (f"--node-id={node_id}", f"--peer-listen={host(node_id)}:{PEER_PORT}", f"--peers={peers}")
        super().__init__(settings, arguments=flags, cores=1 + node_id % 2)
        self.id, self.inside = node_id, ("nsenter", f"--net={network.namespaces[node_id]}")
        self.host = host(node_id)
        self.address = self.listeners = f"{self.host}:{self.port}"
        secret = self.folder / "peer.secret"
        secret.write_text("known only inside these namespaces")
        self.settings["peer.secret.file"] = str(secret)

    def prepare(self) -> list[str | Path]:
        return [*self.inside, *super().prepare()]
