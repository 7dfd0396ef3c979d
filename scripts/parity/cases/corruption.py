"""Produce: batches that are damaged or break the format. None may be stored."""

import struct
import zlib
from collections.abc import Callable, Mapping

import lz4.frame

from parity.batches import CODECS, COMPRESS, CONTROL, T0, TRANSACTIONAL, batch, record, signed, sized
from parity.codec import Message
from parity.requests import LATEST, codes, list_offset, produce, producing, share
from parity.session import Error, Session, case
from parity.transcript import ABSENT

NAMED = "A damaged batch gets an error that names the fault."
CHECKED = "Offset deltas, record lengths and bytes after the batch are checked."


def old_message(magic: int) -> bytes:
    body = (
        bytes([magic, 0]) + (struct.pack(">q", T0) if magic else b"") + struct.pack(">ii", -1, 60) + bytes(60)
    )
    return struct.pack(">qiI", 0, len(body) + 4, zlib.crc32(body)) + body


def holding(payload: bytes, codec: str) -> bytes:
    return batch(3, codec, lambda _: payload)


def offer(
    s: Session, variants: Mapping[str, bytes], declared: Mapping[str, tuple[str, Message]] | None = None
) -> None:
    """Offers each variant to a partition of its own. `declared` holds the differences, by variant."""
    topic = s.topic(len(variants))
    for partition, name in enumerate(s.each({name: name for name in variants})):
        with s.unrecorded():
            [outcome] = produce(s, topic, variants[name], partition)["responses"][0]["partition_responses"]
            end = list_offset(s, topic, LATEST, partition=partition)["topics"][0]["partitions"][0]["offset"]
        blamed = [each["batch_index"] for each in outcome["record_errors"]]
        s.note(error_code=outcome["error_code"], blamed=blamed, stored=end)
        if declared and name in declared:
            s.differs(*declared[name])


def refused(difference: str, code: Error = Error.INVALID_RECORD, *blamed: int) -> tuple[str, Message]:
    return difference, {"error_code": code, "blamed": list(blamed), "stored": 0}


def plain_and_compressed(variants: dict[str, Callable[[str], bytes]]) -> dict[str, bytes]:
    return {f"{name}, {codec}": make(codec) for name, make in variants.items() for codec in ["none", "gzip"]}


@case
def framing(s: Session) -> None:
    good = batch(2)
    variants = {
        "empty": b"",
        "five bytes": good[:5],
        "no magic": good[:14],
        "half a header": good[:40],
        "one byte short": good[:-1],
        "two batches": good + good,
        "negative length": batch(length=-1),
        "length 0": batch(length=0),
        "length within the header": batch(length=30)[:42],
        "huge length": batch(length=2**31 - 1),
        "magic 0": old_message(0),
        "magic 1": old_message(1),
        "magic 3": batch(magic=3),
        "magic -1": batch(magic=-1),
    }
    declared = {
        "length within the header": refused(NAMED, Error.CORRUPT_MESSAGE),
        "huge length": refused(NAMED),
    }
    offer(s, variants, declared)


@case
def null_records(s: Session) -> None:
    s.send("Produce", **producing(share(s.topic(), (0, None))))
    s.receive(patience=3, keep=codes)
    s.differs(NAMED, outcome=ABSENT, error_codes=[Error.INVALID_RECORD])


@case
def bytes_after_the_batch(s: Session) -> None:
    variants = {"three": batch() + bytes(3), "half a batch": batch() + batch()[:40]}
    offer(s, variants, dict.fromkeys(variants, refused(CHECKED)))


@case
def headers(s: Session) -> None:
    variants: dict[str, Callable[[str], bytes]] = {
        "wrong CRC": lambda codec: batch(2, codec, crc=1),
        "a flipped bit": lambda codec: batch(2, codec)[:-1] + b"\x01",
        "base offset": lambda codec: batch(2, codec, base_offset=5),
        "no records": lambda codec: batch(0, codec),
        "count 0": lambda codec: batch(1, codec, count=0),
        "negative count": lambda codec: batch(1, codec, count=-1, last_offset_delta=-2),
        "last delta too large": lambda codec: batch(2, codec, last_offset_delta=2),
        "last delta too small": lambda codec: batch(2, codec, last_offset_delta=0),
        "too few records": lambda codec: batch(2, codec, count=3, last_offset_delta=2),
        "too many records": lambda codec: batch(3, codec, count=2, last_offset_delta=1),
        "control": lambda codec: batch([record(0, bytes(6), bytes(4))], codec, flags=CONTROL),
        "no sequence": lambda codec: batch(1, codec, producer_id=5, producer_epoch=0),
    }
    offer(s, plain_and_compressed(variants))


@case
def unknown_codecs(s: Session) -> None:
    variants = {str(codec): batch(attributes=codec) for codec in [5, 6, 7]}
    offer(s, variants, dict.fromkeys(variants, refused(NAMED, Error.UNSUPPORTED_COMPRESSION_TYPE)))


@case
def a_transactional_batch_outside_a_transaction(s: Session) -> None:
    with_producer = batch(flags=TRANSACTIONAL, producer_id=5, producer_epoch=0, base_sequence=0)
    offer(s, {"with a producer": with_producer, "without": batch(flags=TRANSACTIONAL)})


@case
def offset_deltas(s: Session) -> None:
    variants: dict[str, Callable[[str], bytes]] = {
        "repeated": lambda codec: batch([record(0), record(0)], codec),
        "swapped": lambda codec: batch([record(1), record(0)], codec),
        "negative": lambda codec: batch([record(-1)], codec),
        "beyond the last": lambda codec: batch([record(0), record(7)], codec),
    }
    blamed = {"repeated": [1], "swapped": [0, 1], "negative": [0], "beyond the last": [1]}
    declared = {
        f"{name}, {codec}": refused(difference, Error.INVALID_RECORD, *indexes)
        for name, indexes in blamed.items()
        for codec, difference in [("none", CHECKED), ("gzip", NAMED)]
    }
    offer(s, plain_and_compressed(variants), declared)


@case
def records(s: Session) -> None:
    start, null = b"\0\0\0", signed(-1)
    body = start + null + null + signed(0)
    damaged = {
        "length too large": signed(len(body) + 1) + body,
        "length too small": signed(len(body) - 1) + body,
        "negative length": signed(-3) + body,
        "length 0": signed(0),
        "spare byte within": sized(body + b"\0"),
        "spare byte after": sized(body) + b"\0",
        "key past the end": sized(start + signed(50) + null + signed(0)),
        "value past the end": sized(start + null + signed(50) + signed(0)),
        "negative header count": sized(start + null + null + signed(-1)),
        "missing headers": sized(start + null + null + signed(1000)),
        "null header key": record(headers=[(None, b"")]),
        "endless varint": sized(b"\0\0" + b"\xff" * 11),
    }
    variants = {
        f"{name}, {codec}": batch([bad], codec) for name, bad in damaged.items() for codec in ["none", "gzip"]
    }
    offer(s, variants, dict.fromkeys(["length too large, gzip", "length too small, gzip"], refused(CHECKED)))


@case
def compressed_payloads(s: Session) -> None:
    variants: dict[str, bytes] = {}
    for codec in CODECS[1:]:
        whole = COMPRESS[codec](b"".join(record(delta) for delta in range(3)))
        payloads = {"empty": b"", "noise": b"this is not compressed", "cut": whole[: len(whole) // 2]}
        for name, payload in payloads.items():
            variants[f"{name}, {codec}"] = holding(payload, codec)
    text = [record(value=b"ab" * 100_000)]
    variants["linked lz4 blocks"] = batch(
        text, "lz4", lambda data: lz4.frame.compress(data, block_linked=True)
    )
    offer(s, variants, dict.fromkeys(variants.keys() - {"empty, zstd"}, refused(NAMED)))
