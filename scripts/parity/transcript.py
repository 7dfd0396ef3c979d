"""What a broker answered in one case, in a form that can be compared with another broker's.

A reply is flattened to paths such as `responses/0/partitions/1/error_code`. Only these are evened out:

- Ids and group epochs, which a broker chooses, become `topic 1`, `topic 2` and so on, so it still shows
  which are the same.
- The broker's own port, and times from its own clock, become words.
- Message texts and throttle times are dropped.
- Lists whose order means nothing are sorted.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from parity.batches import read_batches
from parity.codec import NO_ID, Message

ABSENT = "(absent)"
STARTED_MS = int(time.time() * 1000)

ID_KINDS = {
    "topic_id": "topic",
    "cluster_id": "cluster",
    "producer_id": "producer",
    "session_id": "session",
    "member_id": "member",
    "leader": "member",
    "log_dir": "directory",
    # Kafka counts these from 2, and Penstock from 1.
    **dict.fromkeys(["member_epoch", "group_epoch", "assignment_epoch"], "epoch"),
}
NOT_IDS = (None, "", 0, -1, -2, NO_ID)
CLOCK_FIELDS = {
    "log_append_time_ms",
    "max_timestamp",
    "timestamp",
    "last_timestamp",
    "transaction_start_time_ms",
}
DROPPED = {"throttle_time_ms", "error_message", "batch_index_error_message", "documentation"}
SORT_FIELDS = (
    *("resource_type", "resource_name", "name", "topic", "topic_name", "topic_id", "group_id", "key"),
    "transactional_id",
    *("index", "partition", "partition_index", "member_id", "producer_id", "error_code"),
    *("user", "entity_type", "mechanism"),
)
ORDERED_APIS = ("Fetch", "DescribeTopicPartitions")
ORDERED_LISTS = {"synonyms", "records", "record_errors"}
SETS = {"partitions", "subscribed_topic_names"}


@dataclass
class Step:
    where: str
    values: dict[str, Any]
    # Each deliberate difference: its wording, and Penstock's values by the ends of their paths.
    declared: list[tuple[str, Message]] = field(default_factory=list)


class Transcript:
    def __init__(self, ports: set[int]) -> None:
        self.steps: list[Step] = []
        self._ports = ports
        self._aliases: dict[str, dict[Any, str]] = {kind: {} for kind in ID_KINDS.values()}

    def add(self, where: str, api: str, reply: Message) -> None:
        ordered = api.partition(" ")[0] in ORDERED_APIS
        self.steps.append(Step(f"{where} {api}".strip(), dict(self._flatten("", "", reply, ordered))))

    def alias(self, name: str, value: Any) -> Any:
        is_first_producer = name == "producer_id" and value == 0
        if name not in ID_KINDS or (value in NOT_IDS and not is_first_producer):
            return value
        known = self._aliases[ID_KINDS[name]]
        return known.setdefault(value, f"{ID_KINDS[name]} {len(known) + 1}")

    def _flatten(self, path: str, name: str, value: Any, ordered: bool) -> Iterator[tuple[str, Any]]:
        if name == "records" and isinstance(value, bytes):
            value = read_batches(value)
        if isinstance(value, dict):
            for key, inner in value.items():
                if key == "producer_id" and inner == 0 and value.get("error_code"):
                    # Beside an error, 0 is the field's default and not the first producer.
                    yield f"{path}/{key}", inner
                elif key not in DROPPED:
                    yield from self._flatten(f"{path}/{key}", key, inner, ordered)
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            items = value if ordered or name in ORDERED_LISTS else sorted(value, key=self._sort_key)
            for index, item in enumerate(items):
                label = item["name"] if name == "configs" else index
                yield from self._flatten(f"{path}/{label}", "", item, ordered)
        elif isinstance(value, list):
            yield path, sorted(value) if name in SETS else value
        elif name == "port" and value in self._ports:
            yield path, "its own"
        elif name in CLOCK_FIELDS and STARTED_MS <= value <= time.time() * 1000:
            yield path, "now"
        else:
            yield path, self.alias(name, value)

    def _sort_key(self, item: Message) -> list[str]:
        def known(name: str) -> Any:
            return self._aliases[ID_KINDS[name]].get(item[name], "~") if name in ID_KINDS else item[name]

        return [str(known(name)) for name in SORT_FIELDS if name in item]


def differences(kafka: list[Step], penstock: list[Step]) -> Iterator[str]:
    """Each way in which Penstock's replies are not Kafka's with the declared differences applied."""
    for theirs, ours in zip(kafka, penstock, strict=False):
        paths = list(theirs.values | ours.values)
        expected = dict(theirs.values)
        for difference, values in theirs.declared:
            before = dict(expected)
            for end, value in values.items():
                matching = [path for path in paths if fnmatchcase(path, f"*/{end}")]
                expected |= dict.fromkeys(matching or ([] if value == ABSENT else [f"/{end}"]), value)
            if expected == before:
                yield f"{theirs.where}: Kafka no longer differs: {difference}"
        if "/outcome" in theirs.values.keys() ^ ours.values.keys() and not theirs.declared:
            yield f"{theirs.where}: Kafka: {summary(theirs)}; Penstock: {summary(ours)}"
            continue
        for path in dict.fromkeys([*paths, *expected]):
            wanted, got = expected.get(path, ABSENT), ours.values.get(path, ABSENT)
            if wanted != got:
                source = "Kafka" if wanted == theirs.values.get(path, ABSENT) else "declared"
                yield f"{theirs.where}: {path[1:]}: {source} {wanted!r:.100}, Penstock {got!r:.100}"
    if len(kafka) != len(penstock):
        yield f"Kafka gave {len(kafka)} replies, and Penstock {len(penstock)}"


def summary(step: Step) -> str:
    """The step's outcome if it has no reply, or else its error codes."""
    codes = [value for path, value in step.values.items() if path.endswith("/error_code")]
    return str(step.values.get("/outcome") or (f"error codes {codes}" if codes else step.values))
