"""What every script needs: the project's folders, child processes, waiting, and a tidy exit."""

import ctypes
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("HARNESS_CACHE") or ROOT / "target" / "harness").resolve()


class HarnessError(Exception):
    """A failure that is explained by its message, with no need for a traceback."""


def run_script(main: Callable[[], int]) -> NoReturn:
    """Exits with the status of `main`. Signals unwind it, so that its `with` blocks clean up."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _frame: sys.exit(128 + received))
    try:
        sys.exit(main())
    except HarnessError as error:
        sys.exit(f"error: {error}")


def run(
    command: Sequence[str | Path], *, stdin: str = "", timeout: float = 300, check: bool = True
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end and captures its output. With `check`, a failure raises with that output."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words, input=stdin, capture_output=True, text=True, errors="replace", timeout=timeout
        )
    except FileNotFoundError:
        raise HarnessError(f"{words[0]} is not installed") from None
    except subprocess.TimeoutExpired:
        raise HarnessError(f"still running after {timeout:g} s: {shlex.join(words)}") from None
    if check and done.returncode != 0:
        raise HarnessError(f"status {done.returncode} from {shlex.join(words)}\n{done.stdout}{done.stderr}")
    return done


def kernel_bytes(file: Path, field: str) -> int:
    """A field of a file such as /proc/meminfo."""
    found = re.search(rf"^{field}:\s+(\d+) kB", file.read_text(), re.M)
    if found is None:
        raise HarnessError(f"{file} has no {field}")
    return int(found[1]) * 1024


def unshare(kind: int) -> None:
    """Moves this thread, and all that it starts from now on, into a new namespace."""
    if ctypes.CDLL(None, use_errno=True).unshare(kind) != 0:
        raise HarnessError(f"cannot make a namespace: {os.strerror(ctypes.get_errno())}; run as root")


def pinned(command: Sequence[str | Path], cpus: Sequence[int]) -> list[str | Path]:
    """The command, confined with all its threads to these CPUs if any are given."""
    return ["taskset", "--cpu-list", ",".join(map(str, cpus)), *command] if cpus else [*command]


def wait_until(condition: Callable[[], bool], what: str, timeout: float = 60, interval: float = 0.02) -> None:
    """Polls until the condition holds. `what` completes "waiting for ..."."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise HarnessError(f"gave up after {timeout:g} s of waiting for {what}")
        time.sleep(interval)
