"""Adds to the history what is left at the end: the partitions as a consumer reads them, and on each disk."""

import contextlib
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from campaign.admin import Admin, Unserved, partitions
from campaign.clients.librdkafka import sighting
from campaign.history import Alarm, Bounds, Held, Recorder, Stored, Visible
from campaign.node import Node
from campaign.workload import LASTING, SCRATCH, SPARED_NODE, places, topic_and_index
from parity.batches import LENGTH_END, read_batches
from parity.codec import Reader
from parity.requests import EARLIEST, LATEST

# Well past the timeout of a transaction that a client has left open.
PATIENCE = 40


def _bounds(admin: Admin) -> Iterator[tuple[str, int, int, int, str]]:
    for place, state in partitions(admin.nodes[SPARED_NODE]).items():
        start, end = admin.offset(place, EARLIEST), admin.offset(place, LATEST)
        stable = min(admin.offset(place, LATEST, committed=True), end)
        yield place, start, stable, end, ",".join(map(str, state["replica_nodes"]))


def _read(brokers: str, kind: type[Stored | Visible], note: Recorder) -> bool:
    isolation = "read_committed" if kind is Visible else "read_uncommitted"
    settings = {"group.id": "final", "enable.auto.commit": False, "enable.partition.eof": True}
    settings |= {"bootstrap.servers": brokers, "isolation.level": isolation, "check.crcs": True}
    unfinished = set(places(*LASTING, SCRATCH))
    with contextlib.closing(Consumer(settings)) as consumer:
        consumer.assign([TopicPartition(*topic_and_index(place), OFFSET_BEGINNING) for place in unfinished])
        deadline = time.monotonic() + PATIENCE
        while unfinished and time.monotonic() < deadline and (message := consumer.poll(PATIENCE)) is not None:
            if (error := message.error()) is None:
                note(kind, *sighting(message))
                deadline = time.monotonic() + PATIENCE
            elif error.code() == KafkaError._PARTITION_EOF:
                unfinished.discard(sighting(message)[0])
    if unfinished:
        note(Alarm, "no-recovery", f"{sorted(unfinished)} cannot be read to their ends")
    return not unfinished


def read_partitions(admin: Admin, brokers: str, note: Recorder) -> None:
    bounds, deadline = [], time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with contextlib.suppress(Unserved):
            bounds = list(_bounds(admin))
            if all(stable == end for _, _, stable, end, _ in bounds):
                break
        time.sleep(1)
    if not bounds:
        note(Alarm, "no-recovery", "the partitions' ends cannot be had")
    elif _read(brokers, Stored, note) and _read(brokers, Visible, note):
        for each in bounds:
            note(Bounds, *each)


def _records(segment: bytes) -> Iterator[tuple[int, int]]:
    """Each offset, with a digest of all that compaction leaves as it is."""
    position = 0
    while position < len(segment):
        end = (
            position + LENGTH_END + int.from_bytes(segment[position + LENGTH_END - 4 : position + LENGTH_END])
        )
        for batch in read_batches(segment[position:end]):
            origin = b"%d %d %d" % (batch["leader_epoch"], batch["producer_id"], batch["producer_epoch"])
            for record in map(Reader, batch["contents"]):
                _attributes, _timestamp, delta = record.take(1), record.varint(), record.varint() // 2
                yield batch["base_offset"] + delta, zlib.crc32(origin + record.read())
        position = end


def read_disk(node: Node, note: Recorder) -> None:
    """The node must have stopped cleanly, so that its segments hold everything."""
    report = node.inspect()
    if report is None or report["damage"]:
        note(Alarm, "replicas-differ", f"node {node.id} ends with damage: {report and report['damage']}")
        return
    for partition in report["partitions"]:
        place = f"{partition['topic']}-{partition['partition']}"
        if partition["topic"] is None and partition["segments"]:
            note(Alarm, "undeleted", f"node {node.id} keeps files of a deleted topic: {partition}")
        for segment in partition["segments"]:
            for offset, digest in _records(Path(segment["file"]).read_bytes()[: segment["bytes"]]):
                note(Held, place, node.id, offset, digest)
