"""Administers the cluster with single requests, which no client library repeats or delays."""

import contextlib
import random
import threading
from collections.abc import Iterator
from typing import Any

from campaign.history import Deleted, Effect, Recorder, Trimmed, Trimming, now
from campaign.node import Node
from campaign.workload import LONE, SCRATCH, SPARED_NODE, TRIMMED, Topic, topic_and_index
from parity.codec import Message
from parity.connection import Connection
from parity.requests import LATEST

PATIENCE_MS = 3000
CHORES = ("reassign", "delete-records", "delete-topic")


class Unserved(Exception):
    """The node did not answer, or answered with an error."""


def _errors(value: Any) -> list[int]:
    if isinstance(value, dict):
        return [value["error_code"]] if value.get("error_code") else _errors(list(value.values()))
    return [code for item in value for code in _errors(item)] if isinstance(value, list) else []


def call(node: Node, api: str, version: int, *, strict: bool = True, **fields: Any) -> Message:
    try:
        with contextlib.closing(Connection(node.address)) as connection:
            request = connection.request(api, version, fields)
            connection.write(len(request).to_bytes(4) + request)
            answered, reply = connection.read(PATIENCE_MS / 1000 + 1)
    except OSError as error:
        raise Unserved(f"{api} on node {node.id}: {error}") from None
    if not answered or (strict and _errors(reply)):
        raise Unserved(f"{api} on node {node.id}: {reply}")
    return reply


def partitions(node: Node) -> dict[str, Message]:
    """By place, as this node sees them."""
    topics = call(node, "Metadata", 12, strict=False, topics=None)["topics"]
    return {
        f"{topic['name']}-{each['partition_index']}": each for topic in topics for each in topic["partitions"]
    }


class Admin:
    def __init__(self, nodes: dict[int, Node], note: Recorder, seed: int) -> None:
        self.nodes, self.note = nodes, note
        self._rng = random.Random(seed)

    def _any_node(self) -> Node:
        return self._rng.choice(list(self.nodes.values()))

    def _leader(self, place: str) -> Node:
        leader = partitions(self._any_node()).get(place, {}).get("leader_id")
        if leader not in self.nodes:
            raise Unserved(f"{place} has no leader")
        return self.nodes[leader]

    def create(self, topic: Topic) -> None:
        """Leaves a topic that exists as it is."""
        node = self._any_node()
        shape: Message = {"num_partitions": topic.partitions, "replication_factor": 3}
        if topic == LONE:
            assignment = {"partition_index": 0, "broker_ids": [SPARED_NODE]}
            shape = {"num_partitions": -1, "replication_factor": -1, "assignments": [assignment]}
        configs = [{"name": name, "value": value} for name, value in topic.settings.items()]
        if topic.places[0] not in partitions(node):
            wanted = {"name": topic.name, "configs": configs, **shape}
            call(node, "CreateTopics", 7, topics=[wanted], timeout_ms=PATIENCE_MS)

    def offset(self, place: str, which: int, *, committed: bool = False) -> int:
        topic, index = topic_and_index(place)
        topics = [{"name": topic, "partitions": [{"partition_index": index, "timestamp": which}]}]
        fields = {"replica_id": -1, "isolation_level": int(committed), "topics": topics}
        reply = call(self._leader(place), "ListOffsets", 7, strict=True, **fields)
        return int(reply["topics"][0]["partitions"][0]["offset"])

    def ailments(self) -> Iterator[str]:
        """Nothing, once all nodes vote, no move is under way, and each sees every replica in sync."""
        metadata_log = [{"topic_name": "__cluster_metadata", "partitions": [{"partition_index": 0}]}]
        try:
            for node in self.nodes.values():
                [quorum] = call(node, "DescribeQuorum", 1, topics=metadata_log)["topics"][0]["partitions"]
                if len(quorum["current_voters"]) < len(self.nodes) or quorum["observers"]:
                    yield f"node {node.id} sees the quorum as {quorum}"
                for topic in call(node, "ListPartitionReassignments", 0, topics=None)["topics"]:
                    yield f"node {node.id} sees a move of {topic}"
                for place, state in partitions(node).items():
                    if state["leader_id"] < 0 or set(state["isr_nodes"]) != set(state["replica_nodes"]):
                        yield f"node {node.id} sees {place} as {state}"
        except Unserved as failure:
            yield str(failure)

    def do_chores(self, until: threading.Event) -> None:
        chores = (self._reassign, self._delete_records, self._remake_scratch)
        while not until.wait(self._rng.uniform(0, 2)):
            with contextlib.suppress(Unserved):
                self.create(SCRATCH)
                self._rng.choices(chores, [5, 2, 1])[0]()

    def _reassign(self) -> None:
        node = self._any_node()
        if not (movable := sorted(partitions(node).keys() - set(LONE.places))):
            return
        topic, index = topic_and_index(place := self._rng.choice(movable))
        [count] = self._rng.choices([2, 3, len(self.nodes)], [1, 6, 1])
        move = {"partition_index": index, "replicas": self._rng.sample(sorted(self.nodes), count)}
        topics = [{"name": topic, "partitions": [move]}]
        call(node, "AlterPartitionReassignments", 0, topics=topics, timeout_ms=PATIENCE_MS)
        self.note(Effect, "reassign", f"{place} to {move['replicas']}")

    def _delete_records(self) -> None:
        [place] = TRIMMED.places
        # A producer's latest batches stay, since a new replica learns of the producer only from them.
        if (offset := self.offset(place, LATEST) - self._rng.randint(600, 1200)) <= 0:
            return
        topics = [{"name": TRIMMED.name, "partitions": [{"partition_index": 0, "offset": offset}]}]
        self.note(Trimming, place, offset)
        call(self._leader(place), "DeleteRecords", 2, topics=topics, timeout_ms=PATIENCE_MS)
        self.note(Trimmed, place, offset)
        self.note(Effect, "delete-records", f"{place} before {offset}")

    def _remake_scratch(self) -> None:
        began = now()
        call(self._any_node(), "DeleteTopics", 5, topic_names=[SCRATCH.name], timeout_ms=PATIENCE_MS)
        self.note(Deleted, began)
        self.note(Effect, "delete-topic", SCRATCH.name)
        self.create(SCRATCH)
