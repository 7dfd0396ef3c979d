"""Sets a scene and sees what a broker holds, without the client that is on trial.

It uses Penstock's commands, which work against Kafka too, and two requests of its own for what they hide.
"""

import json
import socket
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from harness import Broker, Cluster, HarnessError, penstock_binary, run
from harness.broker import LOOPBACK
from harness.security import PASSWORD
from interop.driver import Record

# In the order of their numbers in a batch's attributes.
CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
HEADER = ("trace", "abc")
FETCH, LIST_GROUPS = 1, 16


class Batch(NamedTuple):
    codec: str
    producer_id: int


class Witness:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def _command(self, *words: str, stdin: str = "") -> list[Any]:
        done = run([penstock_binary(), *words, "--json", "--brokers", self._cluster.address], stdin=stdin)
        return [json.loads(line) for line in done.stdout.splitlines()]

    def create(self, topic: str, partitions: int, *settings: str) -> None:
        flags = [f"--partitions={partitions}", *(f"--set={setting}" for setting in settings)]
        self._command("topic", "create", topic, *flags)

    def admit(self, name: str) -> None:
        """Makes a user who may write and read the topic, and use the group, of its own name."""
        self._command("user", "create", name, "--new-password-file=/dev/stdin", stdin=PASSWORD)
        self._command("acl", "allow", name, "read,write", f"--topic={name}")
        self._command("acl", "allow", name, "read", f"--group={name}")

    def topics(self) -> set[str]:
        [listed] = self._command("topic", "list")
        return {topic["name"] for topic in listed}

    def describe(self, topic: str) -> Any:
        return self._command("topic", "describe", topic)[0]

    def write(self, topic: str, partition: int, pairs: Sequence[str], codec: str = "none") -> None:
        """Appends `KEY,VALUE` pairs, each with `HEADER`."""
        flags = ["-p", str(partition), "-z", codec, "-K", ",", "-H", "=".join(HEADER)]
        self._command("produce", topic, *flags, stdin="\n".join(pairs))

    def read(self, topic: str) -> list[Record]:
        def text(record: Any) -> str:
            headers = (f"{header['key']},{header['value']}" for header in record["headers"])
            return ",".join([str(record["key"]), str(record["value"]), *headers])

        found = self._command("consume", topic)
        return sorted(Record(record["partition"], record["offset"], text(record)) for record in found)

    def batches(self, topic: str, partition: int) -> Iterator[Batch]:
        """The batches in a partition's first megabyte, as they are stored."""
        request = struct.pack(">iiiibih", -1, 0, 0, 1 << 20, 0, 1, len(topic)) + topic.encode()
        leader = self._cluster.nodes[self.describe(topic)["partitions"][partition]["leader"] - 1]
        reply = self._call(leader, FETCH, 4, request + struct.pack(">iiqi", 1, partition, 0, 1 << 20))
        layout = struct.Struct(f">14x{len(topic)}x4xh16xii")
        error, _aborted, size = layout.unpack_from(reply)
        if error or layout.size + size != len(reply):
            raise HarnessError(f"cannot fetch from {topic}: error {error}")
        position = layout.size
        while position < len(reply):
            length, attributes, producer_id = struct.unpack_from(">8xi9xh20xq", reply, position)
            yield Batch(CODECS[attributes & 7], producer_id)
            position += 12 + length

    def has_group(self, group: str, protocol: str) -> bool:
        """Whether the group exists and is of the type `classic` or `consumer`."""

        def compact(text: str) -> bytes:
            return bytes([len(text) + 1]) + text.encode()

        # No tags in the header, no filter on states, one type, no tags.
        request = b"\0\1\2" + compact(protocol) + b"\0"
        return any(
            compact(group) in self._call(node, LIST_GROUPS, 5, request) for node in self._cluster.nodes
        )

    def _call(self, node: Broker, key: int, version: int, body: bytes) -> bytes:
        request = struct.pack(">hhih", key, version, 0, -1) + body
        with socket.create_connection((LOOPBACK, node.port), timeout=30) as connection:
            connection.sendall(struct.pack(">i", len(request)) + request)
            stream = connection.makefile("rb")
            reply = stream.read(int.from_bytes(stream.read(4)))
        if not reply:
            raise HarnessError(f"the broker hung up on request {key}, version {version}")
        return reply[4:]
