"""A running driver: `PROGRAM ADDRESS MODE`, with one command on each line of its input.

It answers with lines of words and then `ok`, or dies with the reason on standard error. A RECORD is
`KEY,VALUE,HEADER_NAME,HEADER_VALUE`.

| Command | Lines of the answer |
| --- | --- |
| `produce TOPIC CODEC IDEMPOTENT RECORD...` | |
| `consume TOPIC GROUP LIMIT` | `assigned P...`, `revoked P...`, `record P OFFSET RECORD`, `uncommitted WHY` |
| `create TOPIC PARTITIONS SETTING VALUE` | |
| `partitions TOPIC` | `P LEADER` |
| `settings TOPIC` | `SETTING VALUE` |
| `alter TOPIC SETTING VALUE`, `grow TOPIC PARTITIONS`, `delete TOPIC` | |
| `groups` | `GROUP` |
| `members GROUP` | `STATE CLIENT_ID P...` |
| `offsets GROUP TOPIC` | `P OFFSET` |
| `delete-group GROUP` | |

`consume` commits each record that it prints. It leaves the group after LIMIT records or when the input
closes, and is a driver's last command.

If `DRIVER_AUTHORITY` names a PEM file, a driver uses TLS and SCRAM-SHA-512, with `DRIVER_USER` and
`DRIVER_PASSWORD`. The Java and librdkafka drivers instead take any settings, as `NAME=VALUE` lines, from
`DRIVER_JAVA` and `DRIVER_LIBRDKAFKA`.
"""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from harness import HarnessError, wait_until

PATIENCE = 60


class Record(NamedTuple):
    partition: int
    offset: int
    text: str


class Driver:
    def __init__(self, command: Sequence[str | Path]) -> None:
        pipe = subprocess.PIPE
        # A process group of its own, so that a driver's children end with it.
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, errors="replace", process_group=0
        )
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._input = self._process.stdin
        self._lines: list[list[str]] = []
        self._errors: list[str] = []
        self._readers = [
            threading.Thread(target=self._lines.extend, args=[map(str.split, self._process.stdout)]),
            threading.Thread(target=self._errors.extend, args=[self._process.stderr]),
        ]
        for reader in self._readers:
            reader.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        if self._process.returncode is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        with contextlib.suppress(BrokenPipeError):
            self._input.close()

    def tell(self, *words: object) -> None:
        self._lines.clear()
        # A driver that has died is reported by the next wait, with its last words.
        with contextlib.suppress(BrokenPipeError):
            print(*words, file=self._input, flush=True)

    def ask(self, *words: object) -> list[list[str]]:
        self.tell(*words)
        self.wait(self._answered, f"the answer to `{words[0]}`")
        return self._lines[:-1]

    def wait(self, condition: Callable[[], bool], what: str) -> None:
        """Fails, with the client's own complaints, if it dies or the condition does not come to hold."""
        try:
            wait_until(lambda: condition() or not self._alive(), what, PATIENCE, interval=0.05)
            if not self._alive() and not condition():
                raise HarnessError(f"the client ended before {what}")
        except HarnessError as error:
            raise HarnessError(f"{error}\n{''.join(self._errors)[-3000:]}") from None

    def _alive(self) -> bool:
        return any(reader.is_alive() for reader in self._readers)

    def _answered(self) -> bool:
        return self._lines[-1:] == [["ok"]]


class Member(Driver):
    """A driver that consumes in a group."""

    def records(self) -> list[Record]:
        lines = (line for line in self._lines.copy() if line[:1] == ["record"])
        return [Record(int(partition), int(offset), text) for _, partition, offset, text in lines]

    def owned(self) -> set[int]:
        owned: set[int] = set()
        for line in self._lines.copy():
            match line:
                case ["assigned", *partitions]:
                    owned |= set(map(int, partitions))
                case ["revoked", *partitions]:
                    owned -= set(map(int, partitions))
        return owned

    def refused_commits(self) -> list[str]:
        return [" ".join(line[1:]) for line in self._lines.copy() if line[:1] == ["uncommitted"]]

    def wait_for_exit(self) -> None:
        self.wait(self._answered, "the member's leaving")

    def leave(self) -> None:
        self._input.close()
        self.wait_for_exit()
