"""Threads that each repeat one step of a load."""

import collections
import contextlib
import threading
import time
import traceback
from collections.abc import Generator
from typing import Self

from harness import HarnessError

LONGEST_STEP = 150

Job = Generator[None, None, None]
"""Yields after each step, and is closed when the work ends."""


class Crew:
    """Leaving lets each job finish its step, and waits for that."""

    def __init__(self) -> None:
        self.steps: collections.Counter[str] = collections.Counter()
        self._threads: list[threading.Thread] = []
        self._failures: list[str] = []
        self._done = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_details: object) -> None:
        self.finish()
        if failure is None:
            for thread in self._threads:
                thread.join(LONGEST_STEP)
                if thread.is_alive():
                    raise HarnessError(f"{thread.name} is stuck")
            self.check()

    def start(self, name: str, job: Job, every: float = 0) -> None:
        self._threads.append(
            threading.Thread(name=name, target=self._work, args=(name, job, every), daemon=True)
        )
        self._threads[-1].start()

    def finish(self) -> None:
        """No job begins another step."""
        self._done.set()

    def check(self) -> None:
        if self._failures:
            raise HarnessError(self._failures[0])

    def wait(self, seconds: float) -> None:
        """Raises as soon as a job fails."""
        self._done.wait(seconds)
        self.check()

    def _work(self, name: str, job: Job, every: float) -> None:
        try:
            with contextlib.closing(job):
                began = time.monotonic()
                for _ in job:
                    self.steps[name] += 1
                    if self._done.wait(began + every - time.monotonic()):
                        return
                    began = time.monotonic()
        except Exception as error:
            self._failures.append(
                f"{name}: {error if isinstance(error, HarnessError) else traceback.format_exc()}"
            )
            self.finish()
