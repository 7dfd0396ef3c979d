"""Several nodes of one broker on this machine, all of them voters."""

import contextlib
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from harness.broker import LOOPBACK, Broker, free_port
from harness.kafka import Kafka, new_cluster_id
from harness.penstock import Penstock


class Cluster:
    """Entering starts all nodes together, since none serves without a majority. Leaving removes them.

    The node with id N is `nodes[N - 1]`.
    """

    def __init__(self, nodes: Sequence[Broker]) -> None:
        self.nodes = list(nodes)
        self.address = ",".join(node.address for node in nodes)

    @classmethod
    def of_penstock(
        cls,
        settings: Mapping[str, str] | None = None,
        *,
        size: int = 3,
        cpus: Sequence[int] = (),
        parent: Path | None = None,
        cores: int = 2,
        binary: Path | None = None,
    ) -> Self:
        peers, voters = _quorum(size)
        secret = secrets.token_hex(16)

        def node(node_id: int) -> Broker:
            flags = (f"--node-id={node_id}", f"--peer-listen={peers[node_id]}", f"--peers={voters}")
            made = Penstock(settings, cpus=cpus, parent=parent, cores=cores, binary=binary, arguments=flags)
            (made.folder / "peer.secret").write_text(secret)
            made.settings["peer.secret.file"] = str(made.folder / "peer.secret")
            return made

        return cls([node(node_id) for node_id in peers])

    @classmethod
    def of_kafka(
        cls,
        settings: Mapping[str, str] | None = None,
        *,
        size: int = 3,
        cpus: Sequence[int] = (),
        parent: Path | None = None,
        jvm_flags: tuple[str, ...] = ("-Xmx512m",),
    ) -> Self:
        (peers, voters), cluster_id, replicas = _quorum(size), new_cluster_id(), str(min(size, 3))
        shared = {
            "controller.quorum.voters": voters,
            "default.replication.factor": replicas,
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            **(settings or {}),
        }

        def node(node_id: int) -> Broker:
            kafka = Kafka(shared | {"node.id": str(node_id)}, cpus=cpus, parent=parent, jvm_flags=jvm_flags)
            kafka.cluster_id, kafka.controller = cluster_id, peers[node_id]
            return kafka

        return cls([node(node_id) for node_id in peers])

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_exception: object) -> None:
        with contextlib.ExitStack() as cleanup:
            for node in self.nodes:
                cleanup.push(node)

    def start(self) -> None:
        """Returns once every node answers requests."""
        for node in self.nodes:
            node.launch()
        for node in self.nodes:
            node.await_answer()


def _quorum(size: int) -> tuple[dict[int, str], str]:
    """Each node's address for its peers, and all of them as a list of voters."""
    peers = {node_id: f"{LOOPBACK}:{free_port()}" for node_id in range(1, size + 1)}
    return peers, ",".join(f"{node_id}@{address}" for node_id, address in peers.items())
