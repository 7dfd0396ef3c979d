"""The broker's CPU for each record of a log that it compacts, from the page cache."""

import contextlib
import math
import time

from comparison.arena import Arena, Round, Topic
from comparison.ballast import ballast
from comparison.contender import Contender
from comparison.row import CPU_PER_RECORD, LIKE_FOR_LIKE, Figure, SteadyRow
from harness import HarnessError, wait_until

RECORD_BYTES = 200
RECORDS_PER_KEY = 10
# Warming up on the whole log would only take longer.
WARM_UP_SHARE = 4


class Compaction(SteadyRow):
    name = "compaction"
    figures = (Figure(CPU_PER_RECORD, 2),)
    contenders = LIKE_FOR_LIKE

    def round(self, arena: Arena, contender: Contender) -> Round:
        size = arena.setup.stored_bytes // (WARM_UP_SHARE if arena.is_warming else 1)
        keys = max(1, size // RECORD_BYTES // RECORDS_PER_KEY)
        with arena.topic(partitions=1) as topic:
            filled = arena.bench("compaction", topic, f"--keys={keys}", f"--count={keys * RECORDS_PER_KEY}")
            seal(arena, topic)
            # A little more than one record for each key takes.
            compacted_bytes = int(1.25 * filled["bytes"] * keys / filled["records"])
            arena.settle()

            def compact() -> float:
                started = time.monotonic()
                arena.penstock("topic", "alter", topic.name, "--set=cleanup.policy=compact")
                wait_until(
                    lambda: sum(log_sizes(arena, topic)) <= compacted_bytes, "the log to shrink", 180, 0.05
                )
                return time.monotonic() - started

            with ballast(2 * compacted_bytes):
                seconds, cpu = arena.timed(compact)
            left = arena.bench("replay", topic, "--partitions=1", "--consumers=1")["records"] - 1
        # The keys are drawn at random, so a few never come up.
        expected = keys * (1 - math.exp(-filled["records"] / keys))
        if not 0.99 * expected <= left <= keys + 1:
            raise HarnessError(f"compaction left {left} records of {keys} keys")
        return Round(
            {CPU_PER_RECORD: cpu.work * 1e9 / filled["records"]}, filled["records"] / seconds, seconds, cpu
        )


def seal(arena: Arena, topic: Topic) -> None:
    """Writes one more record, into a new segment: no broker compacts the active one."""
    segments = len(log_sizes(arena, topic))
    arena.penstock("topic", "alter", topic.name, "--set=segment.ms=1")

    def has_rolled() -> bool:
        arena.penstock("produce", topic.name, "--key=last", stdin="\n")
        return len(log_sizes(arena, topic)) > segments

    wait_until(has_rolled, "a new segment")


def log_sizes(arena: Arena, topic: Topic) -> list[int]:
    while True:
        with contextlib.suppress(FileNotFoundError):
            return [file.stat().st_size for folder in arena.folders(topic) for file in folder.glob("*.log")]
