"""Writes record batches, well formed or not, and reads them back."""

import gzip
import struct
import time
from collections.abc import Callable, Sequence

import cramjam
import crc32c
import lz4.frame
import zstandard

from parity.codec import Message, Reader, varint

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
LOG_APPEND_TIME, TRANSACTIONAL, CONTROL, DELETE_HORIZON = 0x08, 0x10, 0x20, 0x40
XERIAL_HEADER = b"\x82SNAPPY\0" + struct.pack(">ii", 1, 1)
HEADER = struct.Struct(">qiibIhiqqqhii")
HEADER_FIELDS = (
    *("base_offset", "length", "leader_epoch", "magic", "crc", "attributes", "last_offset_delta"),
    *("base_timestamp", "max_timestamp", "producer_id", "producer_epoch", "base_sequence", "count"),
)
LENGTH_END, CRC_END = 12, 21

# A day ago: within retention, and never taken for a broker's own clock.
T0 = (int(time.time()) - 86_400) * 1000


def signed(number: int) -> bytes:
    return varint(number * 2 if number >= 0 else -number * 2 - 1)


def _blob(data: bytes | None) -> bytes:
    return signed(-1) if data is None else signed(len(data)) + data


def sized(body: bytes) -> bytes:
    return signed(len(body)) + body


def record(
    delta: int = 0,
    value: bytes | None = b"value",
    key: bytes | None = b"key",
    headers: Sequence[tuple[bytes | None, bytes | None]] = (),
    after: int = 0,
) -> bytes:
    """`delta` is the offset's distance from the batch's first, and `after` the timestamp's."""
    fields = b"\0" + signed(after) + signed(delta) + _blob(key) + _blob(value) + signed(len(headers))
    return sized(fields + b"".join(_blob(name) + _blob(text) for name, text in headers))


def raw_snappy(data: bytes) -> bytes:
    return bytes(cramjam.snappy.compress_raw(data))


def xerial_snappy(data: bytes, block: int = 32_768) -> bytes:
    blocks = (raw_snappy(data[at : at + block]) for at in range(0, len(data), block))
    return XERIAL_HEADER + b"".join(struct.pack(">i", len(each)) + each for each in blocks)


COMPRESS: dict[str, Callable[[bytes], bytes]] = {
    "none": bytes,
    "gzip": lambda data: gzip.compress(data, mtime=0),
    "snappy": xerial_snappy,
    "lz4": lambda data: lz4.frame.compress(data, block_linked=False, store_size=False),
    "zstd": zstandard.compress,
}


def batch(
    records: int | Sequence[bytes] = 1,
    codec: str = "none",
    compress: Callable[[bytes], bytes] | None = None,
    flags: int = 0,
    **overrides: int,
) -> bytes:
    """A batch of these records, or of so many plain ones. `overrides` replace any of `HEADER_FIELDS`."""
    if isinstance(records, int):
        records = [record(delta) for delta in range(records)]
    payload = (compress or COMPRESS[codec])(b"".join(records))
    length, attributes = HEADER.size - LENGTH_END + len(payload), CODECS.index(codec) | flags
    values = (0, length, -1, 2, 0, attributes, len(records) - 1, T0, T0, -1, -1, -1, len(records))
    header = dict(zip(HEADER_FIELDS, values, strict=True)) | overrides
    if "crc" not in overrides:
        header["crc"] = crc32c.crc32c(HEADER.pack(*header.values())[CRC_END:] + payload)
    return HEADER.pack(*header.values()) + payload


def read_batches(data: bytes) -> list[Message]:
    """The whole batches in a fetch reply. Like a client, this drops one that is cut off at the end."""
    batches = []
    while len(data) >= HEADER.size:
        header: Message = dict(zip(HEADER_FIELDS, HEADER.unpack_from(data), strict=True))
        end = LENGTH_END + header.pop("length")
        if end > len(data):
            break
        header["crc_matches"] = header.pop("crc") == crc32c.crc32c(data[CRC_END:end])
        reader = Reader(_decompress(CODECS[header["attributes"] & 7], data[HEADER.size : end]))
        header["contents"] = [reader.take(reader.varint() // 2) for _ in range(header["count"])]
        batches.append(header)
        data = data[end:]
    return batches


def _decompress(codec: str, data: bytes) -> bytes:
    if codec == "snappy" and data.startswith(XERIAL_HEADER):
        reader, plain = Reader(data[len(XERIAL_HEADER) :]), b""
        while length := reader.read(4):
            plain += bytes(cramjam.snappy.decompress_raw(reader.take(int.from_bytes(length))))
        return plain
    if codec == "snappy":
        return bytes(cramjam.snappy.decompress_raw(data))
    return data if codec == "none" else bytes(getattr(cramjam, codec).decompress(data))
