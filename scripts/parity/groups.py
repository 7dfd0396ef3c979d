"""Members of groups, for the cases on both protocols and on committed offsets."""

import uuid
from typing import Any

from parity.codec import Message, message_format
from parity.session import Error, Session, Topic

# Also the longest that a broker holds a JoinGroup, so a reply within a session's patience is no time-out.
TIMEOUT_MS = 60_000


def new_group(s: Session) -> str:
    """An unused group id, whose coordinator is ready."""
    group = s.name()

    def ready() -> bool:
        s.call("FindCoordinator", coordinator_keys=[group])
        return bool(s.call("OffsetFetch", 7, group_id=group)["error_code"] == Error.NONE)

    s.until(ready, "the group's coordinator")
    return group


def subscription(*topics: Topic) -> bytes:
    names = [topic.name for topic in topics]
    return bytes(2) + message_format("ConsumerProtocolSubscription", 0).encode({"topics": names})


def assignment(topic: Topic, *partitions: int) -> bytes:
    assigned = [{"topic": topic.name, "partitions": list(partitions)}]
    return bytes(2) + message_format("ConsumerProtocolAssignment", 0).encode(
        {"assigned_partitions": assigned}
    )


class Classic:
    """A member of a classic group, on a connection of its own. `joining` replaces fields of its JoinGroup."""

    def __init__(self, s: Session, group: str, instance: str | None = None, **joining: Any) -> None:
        self.s, self.group, self.instance = s, group, instance
        self.id, self.generation, self.protocol = "", -1, ""
        self.connection = s.connect()
        self.joining = {
            "session_timeout_ms": TIMEOUT_MS,
            "rebalance_timeout_ms": TIMEOUT_MS,
            "protocol_type": "test",
            "protocols": [{"name": "first", "metadata": b"\xffopaque"}],
        } | joining

    def _send(self, api: str, version: int | None, fields: Message) -> None:
        identity = {"group_id": self.group, "member_id": self.id, "group_instance_id": self.instance}
        self.s.send(api, version, self.connection, **identity | fields)

    def ask_to_join(self, version: int | None = None, **fields: Any) -> None:
        self._send("JoinGroup", version, self.joining | fields)

    def joined(self) -> Message:
        reply = self.s.receive(self.connection)
        self.id = reply["member_id"] or self.id
        if reply["error_code"] == Error.NONE:
            self.generation, self.protocol = reply["generation_id"], reply["protocol_name"]
        return reply

    def join(self, version: int | None = None, **fields: Any) -> Message:
        self.ask_to_join(version, **fields)
        return self.joined()

    def ask_to_sync(self, shares: dict["Classic", bytes], version: int | None = None, **fields: Any) -> None:
        assignments = [{"member_id": member.id, "assignment": data} for member, data in shares.items()]
        agreed = {"generation_id": self.generation, "protocol_type": self.joining["protocol_type"]}
        self._send(
            "SyncGroup",
            version,
            agreed | {"protocol_name": self.protocol, "assignments": assignments} | fields,
        )

    def sync(self, shares: dict["Classic", bytes], version: int | None = None, **fields: Any) -> Message:
        self.ask_to_sync(shares, version, **fields)
        return self.s.receive(self.connection)

    def heartbeat(self, version: int | None = None, **fields: Any) -> Message:
        self._send("Heartbeat", version, {"generation_id": self.generation} | fields)
        return self.s.receive(self.connection)

    def await_rebalance(self) -> None:
        self.s.until(lambda: self.heartbeat()["error_code"] == Error.REBALANCE_IN_PROGRESS, "a rebalance")

    def leave(self, version: int | None = None) -> None:
        members = [{"member_id": self.id, "group_instance_id": self.instance}]
        self.s.call("LeaveGroup", version, group_id=self.group, member_id=self.id, members=members)

    def settle(self, share: bytes = b"all") -> "Classic":
        """Becomes the only member of a stable group."""
        if self.join()["error_code"] != Error.NONE:
            self.join()
        assert self.sync({self: share})["error_code"] == Error.NONE
        return self

    def admit(self, other: "Classic") -> None:
        """As the only member, rebalances with a second one up to the point where both must sync."""
        if other.instance is None:
            other.join()
        other.ask_to_join()
        self.await_rebalance()
        self.join()
        other.joined()


def _untimed(reply: Message) -> Message:
    """Penstock's interval depends on how long ago the group changed. One case compares it."""
    return reply | {"heartbeat_interval_ms": reply["heartbeat_interval_ms"] > 0}


class Consumer:
    """A member of a KIP-848 group."""

    def __init__(self, s: Session, group: str, number: int = 1, version: int | None = None) -> None:
        self.s, self.group, self.version = s, group, version
        self.id = "" if version == 0 else str(uuid.UUID(int=number))
        self.epoch = 0
        self.assigned: list[Message] = []

    def beat(self, **fields: Any) -> Message:
        identity: Message = {"group_id": self.group, "member_id": self.id, "member_epoch": self.epoch}
        keep = fields.pop("keep", _untimed)
        reply = self.s.call("ConsumerGroupHeartbeat", self.version, keep, **identity | fields)
        if reply.get("error_code") == Error.NONE:
            self.id, self.epoch = reply["member_id"] or self.id, reply["member_epoch"]
            if reply["assignment"] is not None:
                self.assigned = reply["assignment"]["topic_partitions"]
        return reply

    def join(self, *topics: Topic, **fields: Any) -> Message:
        first = {"member_epoch": 0, "rebalance_timeout_ms": TIMEOUT_MS, "topic_partitions": []}
        return self.beat(**first | {"subscribed_topic_names": [topic.name for topic in topics]} | fields)

    def acknowledge(self) -> Message:
        return self.beat(topic_partitions=self.assigned)


def commit(
    s: Session,
    group: str,
    topic: Topic,
    *partitions: Message,
    version: int | None = None,
    member: str = "",
    generation: int = -1,
    **fields: Any,
) -> None:
    """Commits these partitions, or else offset 5 of partition 0."""
    committed = list(partitions) or [{"committed_offset": 5}]
    topics = [{"name": topic.name, "topic_id": topic.id, "partitions": committed}]
    identity: Message = {"group_id": group, "member_id": member, "generation_id_or_member_epoch": generation}
    s.call("OffsetCommit", version, topics=topics, **identity | fields)


def committed(
    s: Session,
    group: str,
    asked: dict[Topic, list[int]] | None = None,
    version: int | None = None,
    **fields: Any,
) -> None:
    """Fetches the offsets of these partitions, or else all of the group's."""
    named = [{"name": topic.name, "partition_indexes": indexes} for topic, indexes in (asked or {}).items()]
    with_ids = [each | {"topic_id": topic.id} for each, topic in zip(named, asked or {}, strict=True)]
    groups = [{"group_id": group, "topics": None if asked is None else with_ids} | fields]
    s.call("OffsetFetch", version, group_id=group, topics=None if asked is None else named, groups=groups)
