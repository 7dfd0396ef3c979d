"""What a case talks to. It runs once against each broker, and every reply that it gets is recorded."""

import contextlib
import enum
import inspect
import itertools
import secrets
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import wait_until
from parity.codec import Message, api_name
from parity.connection import PATIENCE, Connection, framed
from parity.transcript import Transcript

RUN = secrets.token_hex(3)
# How long a broker must stay quiet for that to count as no reply.
QUIET = 0.3
TOPIC, BROKER = 2, 4
METADATA_CHANGES = {
    *("CreateTopics", "DeleteTopics", "CreatePartitions"),
    *("AlterConfigs", "IncrementalAlterConfigs"),
    *("CreateAcls", "DeleteAcls", "AlterUserScramCredentials", "AlterClientQuotas"),
}


class Error(enum.IntEnum):
    """The error codes that cases name."""

    NONE = 0
    CORRUPT_MESSAGE = 2
    UNKNOWN_TOPIC_OR_PARTITION = 3
    MESSAGE_TOO_LARGE = 10
    INVALID_TOPIC = 17
    REBALANCE_IN_PROGRESS = 27
    INVALID_PARTITIONS = 37
    INVALID_CONFIG = 40
    INVALID_REQUEST = 42
    OUT_OF_ORDER_SEQUENCE_NUMBER = 45
    DUPLICATE_SEQUENCE_NUMBER = 46
    GROUP_ID_NOT_FOUND = 69
    FETCH_SESSION_ID_NOT_FOUND = 70
    UNSUPPORTED_COMPRESSION_TYPE = 76
    INVALID_RECORD = 87
    UNKNOWN_TOPIC_ID = 100


@dataclass(frozen=True)
class Topic:
    name: str
    id: uuid.UUID


MISSING = Topic("missing", uuid.UUID(int=0xDEAD << 64))


class Target:
    """A running broker. `lags` says that it acts on a change of metadata only some time after its reply."""

    def __init__(self, address: str, guarded: str, *, lags: bool) -> None:
        self.address = address
        self.guarded = guarded
        """The address of the listener that has logins."""
        self.lags = lags
        self.sent: set[tuple[str, int]] = set()
        self._marks = itertools.count(1_000_000)
        self.versions = {
            api_name(each["api_key"]): range(each["min_version"], each["max_version"] + 1)
            for each in self._ask("ApiVersions", 3, client_software_name="a", client_software_version="1")[
                "api_keys"
            ]
        }
        if lags:
            self._ask("CreateTopics", 7, topics=[new_topic(f"{RUN}-mark")])

    def catch_up(self) -> None:
        """Waits until earlier changes are in force. The first mark may show while they are being applied."""
        for _ in range(2 if self.lags else 0):
            self._pass_mark(str(next(self._marks)))

    def _pass_mark(self, mark: str) -> None:
        resource = {"resource_type": TOPIC, "resource_name": f"{RUN}-mark"}
        edit = {"name": "retention.ms", "value": mark}
        self._ask("IncrementalAlterConfigs", 1, resources=[resource | {"configs": [edit]}])

        def shows() -> bool:
            reply = self._ask(
                "DescribeConfigs", 4, resources=[resource | {"configuration_keys": [edit["name"]]}]
            )
            return [each["value"] for each in reply["results"][0]["configs"]] == [mark]

        wait_until(shows, "a change of metadata to show", interval=0.005)

    def _ask(self, api: str, version: int, **fields: Any) -> Message:
        with contextlib.closing(Connection(self.address)) as connection:
            connection.write(framed(connection.request(api, version, fields)))
            return connection.read()[1]


def new_topic(name: str, partitions: int = 1, configs: Message | None = None, **fields: Any) -> Message:
    settings = [{"name": key, "value": value} for key, value in (configs or {}).items()]
    return {"name": name, "num_partitions": partitions, "replication_factor": 1, "configs": settings} | fields


class Session:
    def __init__(self, target: Target, versions: dict[str, range], prefix: str) -> None:
        self.target = target
        self.versions = versions
        self.transcript = Transcript(
            {int(each.rpartition(":")[2]) for each in (target.address, target.guarded)}
        )
        self._names = (f"{RUN}-{prefix}-{number:03}" for number in itertools.count())
        self._connections: list[Connection] = []
        self._recording = True
        self._label = ""
        self.connection = self.connect()

    def close(self) -> None:
        for connection in self._connections:
            connection.close()

    def connect(self, address: str | None = None) -> Connection:
        self._connections.append(Connection(address or self.target.address))
        return self._connections[-1]

    def name(self) -> str:
        """A name for a topic or a group that is unused, and the same on both brokers."""
        return next(self._names)

    def send(self, api: str, version: int | None = None, on: Connection | None = None, **fields: Any) -> None:
        """Sends a request, in the newest version unless one is given."""
        version = self.versions[api][-1] if version is None else version
        on = on or self.connection
        self.target.sent.add((api, version))
        on.write(framed(on.request(api, version, fields)))

    def receive(
        self,
        on: Connection | None = None,
        patience: float = PATIENCE,
        keep: Callable[[Message], Message] | None = None,
    ) -> Message:
        """Reads a reply and records it, or the part of it that `keep` picks."""
        on = on or self.connection
        api, reply = on.read(patience)
        if self._recording:
            self.transcript.add(self._where(), api, keep(reply) if keep and api else reply)
        if not api and on is self.connection and patience == PATIENCE:
            self.connection = self.connect()
        return reply

    def call(
        self,
        api: str,
        version: int | None = None,
        keep: Callable[[Message], Message] | None = None,
        **fields: Any,
    ) -> Message:
        self.send(api, version, **fields)
        reply = self.receive(keep=keep)
        if api in METADATA_CHANGES:
            self.target.catch_up()
        return reply

    def note(self, **facts: Any) -> None:
        """Records something other than a reply."""
        self.transcript.add(self._where(), "", facts)

    def differs(self, difference: str, values: Message | None = None, **more: Any) -> None:
        """Declares that Penstock's last reply is Kafka's, but for these values.

        Each key is the end of a path, and may hold `*`. The case fails if Kafka's reply has them already.
        `difference` must be the first cell of a row in docs/protocol.md, which gives the reason.
        """
        if self._recording:
            self.transcript.steps[-1].declared.append((difference, (values or {}) | more))

    def each(self, variants: dict[str, Any]) -> Iterator[Any]:
        """Yields each variant, and names it in the steps that are recorded meanwhile."""
        outer = self._label
        for label, variant in variants.items():
            self._label = f"{outer} [{label}]"
            yield variant
        self._label = outer

    @contextlib.contextmanager
    def unrecorded(self) -> Iterator[None]:
        before, self._recording = self._recording, False
        try:
            yield
        finally:
            self._recording = before

    def until(self, condition: Callable[[], bool], what: str) -> None:
        with self.unrecorded():
            wait_until(condition, what, PATIENCE)

    def topic(self, partitions: int = 1, configs: Message | None = None, name: str | None = None) -> Topic:
        with self.unrecorded():
            reply = self.call("CreateTopics", topics=[new_topic(name or self.name(), partitions, configs)])
        [made] = reply["topics"]
        assert made["error_code"] == Error.NONE, made
        self.transcript.alias("topic_id", made["topic_id"])
        return Topic(made["name"], made["topic_id"])

    def _where(self) -> str:
        frames = (
            frame for frame in reversed(inspect.stack(0)) if Path(frame.filename).parent.name == "cases"
        )
        outermost = next(frames)
        return f"{Path(outermost.filename).name}:{outermost.lineno}{self._label}"


Case = Callable[[Session], None]
CASES: dict[str, Case] = {}


def case(function: Case) -> Case:
    CASES[f"{function.__module__.rpartition('.')[2]}.{function.__name__}"] = function
    return function
