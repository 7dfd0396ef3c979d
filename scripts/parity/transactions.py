"""A transactional producer, for the cases on transactions."""

from collections import Counter
from typing import Any

from parity.batches import CONTROL, TRANSACTIONAL, batch, read_batches
from parity.codec import Message
from parity.requests import at, fetch, produce
from parity.session import Error, Session, Topic

TIMEOUT_MS = 60_000
COMMITTED = 1
# The last version of each request that follows the old protocol.
OLD = {"Produce": 11, "TxnOffsetCommit": 4, "EndTxn": 4, "AddPartitionsToTxn": 3}


class Producer:
    """Has its id and its first epoch. With `old` it keeps to the old protocol, unless a version is given."""

    def __init__(self, s: Session, *, old: bool = False, timeout_ms: int = TIMEOUT_MS) -> None:
        self.s, self.old, self.timeout_ms = s, old, timeout_ms
        self.name, self.id, self.epoch = s.name(), -1, -1
        self._written = Counter[tuple[str, int, int]]()

        def ready() -> bool:
            s.call("FindCoordinator", key_type=1, coordinator_keys=[self.name])
            return bool(self.init()["error_code"] == Error.NONE)

        s.until(ready, "the transaction's coordinator")
        s.transcript.alias("producer_id", self.id)

    def identity(self) -> Message:
        return {"transactional_id": self.name, "producer_id": self.id, "producer_epoch": self.epoch}

    def _version(self, api: str, version: int | None) -> int | None:
        return OLD.get(api) if version is None and self.old else version

    def _adopt(self, reply: Message) -> Message:
        if reply["error_code"] == Error.NONE and "producer_id" in reply:
            self.id, self.epoch = reply["producer_id"], reply["producer_epoch"]
        return reply

    def init(self, version: int | None = None, **fields: Any) -> Message:
        own: Message = {"transactional_id": self.name, "transaction_timeout_ms": self.timeout_ms}
        return self._adopt(self.s.call("InitProducerId", version, **own | fields))

    def add(self, topic: Topic, *partitions: int, version: int = 3, **fields: Any) -> Message:
        own = (
            self.identity()
            | {"topics": [{"name": topic.name, "partitions": list(partitions or [0])}]}
            | fields
        )
        old: Message = {f"v3and_below_{name}": value for name, value in own.items() if name != "verify_only"}
        return self.s.call("AddPartitionsToTxn", version, transactions=[own], **old)

    def add_group(self, group: str, version: int | None = None, **fields: Any) -> Message:
        return self.s.call("AddOffsetsToTxn", version, group_id=group, **self.identity() | fields)

    def write(
        self, topic: Topic, partition: int = 0, version: int | None = None, name: Any = ..., **header: int
    ) -> Message:
        """Writes one record. `header` replaces fields of its batch, and `name` the transactional id."""
        stream = (topic.name, partition, header.get("producer_epoch", self.epoch))
        own = {"producer_id": self.id, "producer_epoch": self.epoch, "base_sequence": self._written[stream]}
        fields: Message = {"flags": TRANSACTIONAL} | own | header
        version, name = self._version("Produce", version), self.name if name is ... else name
        reply = produce(self.s, topic, batch(**fields), partition, version, transactional_id=name)
        if reply["responses"][0]["partition_responses"][0]["error_code"] == Error.NONE:
            self._written[stream] = fields["base_sequence"] + 1
        return reply

    def begin(self, topic: Topic, partition: int = 0) -> None:
        """Adds the partition if its protocol asks for that, and writes to it."""
        if self.old:
            self.add(topic, partition)
        self.write(topic, partition)

    def commit_offset(
        self,
        group: str,
        topic: Topic,
        offset: int,
        version: int | None = None,
        partition: int = 0,
        **fields: Any,
    ) -> Message:
        partitions = [{"partition_index": partition, "committed_offset": offset}]
        topics = [{"name": topic.name, "topic_id": topic.id, "partitions": partitions}]
        version = self._version("TxnOffsetCommit", version)
        return self.s.call(
            "TxnOffsetCommit", version, group_id=group, topics=topics, **self.identity() | fields
        )

    def end(self, committed: bool, version: int | None = None, **fields: Any) -> Message:
        """Returns once the markers are written."""
        version = self._version("EndTxn", version)
        reply = self._adopt(self.s.call("EndTxn", version, committed=committed, **self.identity() | fields))
        self.await_state("Empty", "Ongoing", "CompleteCommit", "CompleteAbort")
        return reply

    def describe(self) -> Message:
        [state] = self.s.call("DescribeTransactions", transactional_ids=[self.name])["transaction_states"]
        return dict(state)

    def await_state(self, *states: str) -> None:
        self.s.until(lambda: self.describe()["transaction_state"] in states, f"one of {states}")


def outline(reply: Message) -> Message:
    """A Fetch reply with each batch reduced to what does not depend on a clock."""

    def brief(each: Message) -> Message:
        kept = ("base_offset", "attributes", "producer_id", "producer_epoch", "base_sequence", "crc_matches")
        return {name: each[name] for name in kept} | {
            "marker": each["attributes"] & CONTROL and each["contents"]
        }

    [partition] = reply["responses"][0]["partitions"]
    return dict(partition) | {"records": [brief(each) for each in read_batches(partition["records"])]}


def read(s: Session, topic: Topic, offset: int = 0, limit: int = 1 << 20, **fields: Any) -> Message:
    """Fetches as a reader of committed records."""
    return fetch(s, topic, at(offset, limit=limit), keep=outline, **{"isolation_level": COMMITTED} | fields)
