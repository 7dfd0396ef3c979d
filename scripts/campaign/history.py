"""What happened, as lines of `TIME WHO KIND FIELDS...` in a folder, with a file for each process.

Times are microseconds of the monotonic clock, which all processes share. An intent is written before it is
acted on, and an outcome after it is known.
"""

import dataclasses
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Self, TypeVar, cast

SECOND = 1_000_000
SCRIPT = "script"


@dataclass(slots=True)
class Event:
    at: int
    who: str


@dataclass(slots=True)
class Sent(Event):
    place: str
    value: str
    """No two records have the same."""
    key: str
    transaction: int
    """Its number among the client's, or 0."""


@dataclass(slots=True)
class Failed(Event):
    value: str
    code: int
    """Kafka's, or a negative one of the client's own."""


@dataclass(slots=True)
class Sighting(Event):
    place: str
    offset: int
    value: str


class Acked(Sighting):
    """The offset is negative if the client was not told it."""


class Read(Sighting):
    pass


class Stored(Sighting):
    """In the final read of all records."""


class Visible(Sighting):
    """In the final read of committed records."""


@dataclass(slots=True)
class Placed(Event):
    """A reader has been given the partition, or has chosen a new position in it."""

    place: str


@dataclass(slots=True)
class Ending(Event):
    """The client is about to ask for a commit, and has not been fenced on purpose."""

    transaction: int


@dataclass(slots=True)
class Ended(Event):
    transaction: int
    outcome: str
    """`committed`, `aborted` or `unknown`."""


@dataclass(slots=True)
class OffsetCall(Event):
    place: str
    offset: int
    began: int


class Committing(OffsetCall):
    pass


class Committed(OffsetCall):
    pass


class Fetched(OffsetCall):
    """The group's committed offset, or -1."""


@dataclass(slots=True)
class Trim(Event):
    place: str
    offset: int


class Trimming(Trim):
    pass


class Trimmed(Trim):
    pass


@dataclass(slots=True)
class Deleted(Event):
    """The scratch topic is gone."""

    began: int


@dataclass(slots=True)
class Bounds(Event):
    """A partition at the end of the run."""

    place: str
    start: int
    stable: int
    end: int
    replicas: str
    """Node ids, with commas."""


@dataclass(slots=True)
class Held(Event):
    """A record or a marker in a stopped node's files."""

    place: str
    node: str
    offset: int
    digest: int


@dataclass(slots=True)
class Healed(Event):
    """No fault has been at work since `began`, and the script waits no longer for a recovery."""

    began: int


@dataclass(slots=True)
class Remark(Event):
    kind: str
    text: str


class Struck(Remark):
    """A fault begins."""


class Effect(Remark):
    """A fault or a chore was seen to take effect."""


class Alarm(Remark):
    """A finding that only its witness can make, such as a node's exit."""


def _descendants(kind: type[Event]) -> list[type[Event]]:
    return [each for child in kind.__subclasses__() for each in (child, *_descendants(child))]


_KINDS: dict[str, tuple[Callable[..., Event], list[type[int | str]]]] = {
    kind.__name__: (kind, [int if field.type is int else str for field in dataclasses.fields(kind)])
    for kind in _descendants(Event)
}
E = TypeVar("E", bound=Event)


def parse(line: str) -> Event:
    """The last field takes the rest of the line."""
    at, who, name, rest = line.split(" ", 3)
    kind, types = _KINDS[name]
    words = (at, who, *rest.split(" ", len(types) - 3))
    return kind(*[convert(word) for convert, word in zip(types, words, strict=True)])


def now() -> int:
    return time.monotonic_ns() // 1000


class Recorder:
    """Any thread may use it, since a line is one write."""

    def __init__(self, file: Path, who: str = SCRIPT) -> None:
        self.who = who
        self._file = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)

    def __call__(self, kind: type[Event], *fields: object) -> None:
        line = " ".join(map(str, (now(), self.who, kind.__name__, *fields)))
        os.write(self._file, line.replace("\n", " | ").encode() + b"\n")


class Follower:
    """Reads the files of a folder as they grow."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._positions = defaultdict[Path, int](int)

    def new_lines(self) -> list[str]:
        lines = []
        for path in sorted(self._folder.glob("*.history")):
            with path.open("rb") as file:
                file.seek(self._positions[path])
                whole, newline, _unfinished = file.read().rpartition(b"\n")
            self._positions[path] += len(whole) + len(newline)
            lines += whole.decode(errors="replace").split("\n") if whole else []
        return lines


class History:
    def __init__(self, events: Iterable[Event]) -> None:
        self.events = sorted(events, key=attrgetter("at"))
        self._by_kind = defaultdict[type[Event], list[Event]](list)
        for event in self.events:
            self._by_kind[type(event)].append(event)
        self.sent = {each.value: each for each in self.of(Sent)}

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(map(parse, Follower(folder).new_lines()))

    def of(self, kind: type[E]) -> list[E]:
        return cast(list[E], self._by_kind[kind])
