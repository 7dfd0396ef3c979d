"""Clients that misbehave, and connect again whenever they are closed."""

import contextlib
import random
import select
import socket
import struct
from collections.abc import Sequence
from dataclasses import dataclass

from endurance.crew import Job
from harness import Broker
from parity.batches import batch, record

MIB = 1 << 20
PRODUCE, FETCH, METADATA = 0, 1, 3


def _frame(key: int, version: int, body: bytes) -> bytes:
    request = struct.pack(">hhih", key, version, 0, -1) + body
    return struct.pack(">i", len(request)) + request


def _topic(name: str, partitions: Sequence[bytes]) -> bytes:
    head = struct.pack(f">ih{len(name)}si", 1, len(name), name.encode(), len(partitions))
    return head + b"".join(partitions)


def produce(topic: str, partition: int, acks: int, size: int) -> bytes:
    records = batch([record(value=random.randbytes(size))])
    share = struct.pack(">ii", partition, len(records)) + records
    return _frame(PRODUCE, 3, struct.pack(">hhi", -1, acks, 30_000) + _topic(topic, [share]))


def fetch_everything(topic: str, partitions: int) -> bytes:
    wanted = [struct.pack(">iqi", partition, 0, 50 * MIB) for partition in range(partitions)]
    return _frame(FETCH, 4, struct.pack(">iiiib", -1, 0, 1, 50 * MIB, 0) + _topic(topic, wanted))


def all_metadata() -> bytes:
    return _frame(METADATA, 1, struct.pack(">i", -1))


def half_a_request(size: int) -> bytes:
    return _frame(PRODUCE, 3, bytes(size))[: size // 2]


@dataclass
class Pests:
    """`count` connections that each send the same bytes."""

    count: int
    sends: bytes
    repeats: bool = True
    reads: bool = False
    sent: int = 0
    closed: int = 0

    def job(self, broker: Broker) -> Job:
        unsent: dict[socket.socket, memoryview] = {}
        try:
            while True:
                while len(unsent) < self.count:
                    unsent[self._connect(broker)] = memoryview(self.sends)
                for connection, rest in list(unsent.items()):
                    try:
                        unsent[connection] = self._pump(connection, rest)
                    except ConnectionError:
                        self.closed += 1
                        del unsent[connection]
                        connection.close()
                yield
        finally:
            for connection in unsent:
                connection.close()

    def _connect(self, broker: Broker) -> socket.socket:
        connection = socket.socket()
        # The sockets of both ends share one machine's memory.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 256 << 10)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 << 10)
        connection.connect((broker.host, broker.port))
        connection.setblocking(False)
        return connection

    def _pump(self, connection: socket.socket, rest: memoryview) -> memoryview:
        """Sends what the socket takes, and returns the rest."""
        hangup = select.poll()
        hangup.register(connection, select.POLLRDHUP)
        if hangup.poll(0):
            raise ConnectionError
        with contextlib.suppress(BlockingIOError):
            if rest:
                sent = connection.send(rest)
                self.sent += sent
                rest = rest[sent:]
            if self.reads:
                connection.recv(MIB)
        return memoryview(self.sends) if self.repeats and not rest else rest
