"""The topics, and what each client does with them. A *place* is a partition, written as `topic-index`."""

from dataclasses import dataclass

SMALL_SEGMENTS = {"internal.segment.bytes": "65536"}
COMPACTION = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0.1", "delete.retention.ms": "60000"}


@dataclass(frozen=True)
class Topic:
    name: str
    partitions: int
    settings: dict[str, str]

    @property
    def places(self) -> tuple[str, ...]:
        return tuple(f"{self.name}-{index}" for index in range(self.partitions))


SYNCED = Topic("synced", 3, SMALL_SEGMENTS)
CACHED = Topic("cached", 2, SMALL_SEGMENTS | {"write.caching": "true"})
OUTPUT = Topic("output", 3, SMALL_SEGMENTS)
COMPACTED = Topic("compacted", 1, COMPACTION | {"internal.segment.bytes": "16384"})
TRIMMED = Topic("trimmed", 1, {"internal.segment.bytes": "400000"})
"""The clients pad its records, so that its segments are large enough to have index files."""
HASTY = Topic("hasty", 1, SMALL_SEGMENTS)
LONE = Topic("lone", 1, SMALL_SEGMENTS)
"""Its one replica always comes back as the leader, so here `acks=1` must survive."""
SCRATCH = Topic("scratch", 1, {})
"""It is deleted and made again, so its offsets repeat."""
LASTING = (SYNCED, CACHED, OUTPUT, COMPACTED, TRIMMED, HASTY, LONE)

SPARED_NODE = 1
"""It holds the only copy of `LONE`, and so is never wiped or damaged."""


def places(*topics: Topic) -> tuple[str, ...]:
    return tuple(place for topic in topics for place in topic.places)


def topic_and_index(place: str) -> tuple[str, int]:
    topic, _, index = place.rpartition("-")
    return topic, int(index)


@dataclass(frozen=True)
class Client:
    """One producer or consumer of one library.

    | Role | Does |
    | --- | --- |
    | idempotent | writes with `acks=all`, and retries for ever |
    | once | writes with `acks=all` and `retries=0`, so its errors are the broker's own |
    | hasty | the same with `acks=1` |
    | transactional | writes records, and its transaction's number as an offset, and now and then is fenced |
    | tail | reads everything from the start, uncommitted records too |
    | browse | reads a few records from random offsets |
    | classic, consumer | reads committed records as a member of the group of that name and protocol |
    """

    name: str
    role: str
    places: tuple[str, ...]

    @property
    def writes(self) -> bool:
        return self.role in ("idempotent", "once", "hasty", "transactional")

    @property
    def may_repeat(self) -> bool:
        """Even with `retries=0`, librdkafka repeats what was in flight to a node that left the metadata."""
        return self.role in ("once", "hasty") and self.name.startswith("librdkafka")

    @property
    def is_member(self) -> bool:
        return self.role in ("classic", "consumer")

    @property
    def team(self) -> str:
        """The readers of a team must see every record between them."""
        return f"group {self.role}" if self.is_member else self.name


def _clients(library: str) -> list[Client]:
    work = [
        ("idempotent", "idempotent", places(SYNCED, CACHED, COMPACTED, TRIMMED)),
        ("once", "once", places(SYNCED)),
        ("scratch", "once", places(SCRATCH)),
        ("hasty", "hasty", places(HASTY, LONE)),
        ("transactional", "transactional", places(OUTPUT, COMPACTED)),
        ("tail", "tail", places(*LASTING)),
        ("classic", "classic", places(SYNCED, OUTPUT)),
        ("consumer", "consumer", places(CACHED, OUTPUT, COMPACTED)),
    ]
    return [Client(f"{library}-{name}", role, used) for name, role, used in work]


LIBRARIES = {
    "java": _clients("java"),
    "librdkafka": [*_clients("librdkafka"), Client("librdkafka-browse", "browse", places(*LASTING))],
}
CLIENTS = {client.name: client for clients in LIBRARIES.values() for client in clients}
