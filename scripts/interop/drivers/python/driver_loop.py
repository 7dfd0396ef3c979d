"""The part that the Python drivers share. `interop/driver.py` describes the commands."""

import os
import sys
import threading
from collections.abc import Iterator

ADDRESS, MODE = sys.argv[1:]
LIBRDKAFKA = os.environ.get("DRIVER_LIBRDKAFKA", "").splitlines()


def say(*words: object) -> None:
    sys.stdout.write(" ".join(map(str, words)) + "\n")
    sys.stdout.flush()


def commands() -> Iterator[list[str]]:
    for line in sys.stdin:
        yield line.split()
        say("ok")


def input_closed() -> threading.Event:
    closed = threading.Event()

    def watch() -> None:
        sys.stdin.read()
        closed.set()

    threading.Thread(target=watch, daemon=True).start()
    return closed
