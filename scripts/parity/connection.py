"""One socket to a broker: request frames out, decoded replies in."""

import contextlib
import select
import socket
import struct

from parity.codec import Message, Reader, api_key, message_format, varint

CLOSED = "connection closed"
SILENT = "no reply"
PATIENCE = 20.0


def framed(body: bytes) -> bytes:
    return struct.pack(">i", len(body)) + body


class Connection:
    def __init__(self, address: str) -> None:
        host, _, port = address.rpartition(":")
        self._socket = socket.create_connection((host, int(port)), timeout=PATIENCE)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._asked: list[tuple[str, int]] = []
        self._answered = -1

    def close(self) -> None:
        self._socket.close()

    def request(
        self,
        api: str,
        version: int,
        fields: Message,
        *,
        client_id: bytes | None = b"parity",
        header_tag: bytes | None = None,
        answered_in: int | None = None,
    ) -> bytes:
        """A request without its length. Its reply will be read in version `answered_in`, if that is given."""
        body = message_format(f"{api}Request", version)
        length = -1 if client_id is None else len(client_id)
        header = struct.pack(">hhih", api_key(api), version, len(self._asked), length) + (client_id or b"")
        if body.flexible:
            header += b"\0" if header_tag is None else b"\x01\x63" + varint(len(header_tag)) + header_tag
        self._asked.append((api, version if answered_in is None else answered_in))
        return header + body.encode(fields)

    def write(self, data: bytes) -> None:
        # The next read reports a connection that the broker has closed.
        with contextlib.suppress(ConnectionError):
            self._socket.sendall(data)

    def read(self, patience: float = PATIENCE) -> tuple[str, Message]:
        """The next reply, with its API and version. `outcome` is the only field of one that never came."""
        if not select.select([self._socket], [], [], patience)[0]:
            return "", {"outcome": SILENT}
        try:
            reader = Reader(self._take(int.from_bytes(self._take(4))))
        except ConnectionError:
            return "", {"outcome": CLOSED}
        correlation_id = reader.number("i")
        if not self._answered < correlation_id < len(self._asked):
            raise ValueError(f"reply {correlation_id} is out of order")
        self._answered = correlation_id
        api, version = self._asked[correlation_id]
        body = message_format(f"{api}Response", version)
        if body.flexible and api != "ApiVersions" and reader.varint() != 0:
            raise ValueError("the reply's header has tagged fields")
        reply = body.decode(reader)
        if spare := reader.read():
            raise ValueError(f"{len(spare)} spare bytes follow {api} v{version}")
        return f"{api} v{version}", reply

    def _take(self, count: int) -> bytes:
        data = bytearray()
        while len(data) < count:
            if not (piece := self._socket.recv(count - len(data))):
                raise ConnectionResetError
            data += piece
        return bytes(data)
