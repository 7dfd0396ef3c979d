"""The time from producer to consumer at a fixed rate: alone, and beside a consumer of another topic."""

import contextlib
import subprocess
import threading
from collections.abc import Iterator

from comparison.arena import Arena, Round, Topic
from comparison.contender import Contender
from comparison.row import LIKE_FOR_LIKE, Figure, SteadyRow

SIP_BYTES, SIP_INTERVAL = 100_000, 0.1


class Latency(SteadyRow):
    name = "latency"
    figures = (Figure("p50 ms", 3), Figure("p99 ms", 2))

    def round(self, arena: Arena, contender: Contender) -> Round:
        with arena.topic(partitions=6) as topic:
            report, cpu = arena.write("latency", topic, beside=self.neighbour(arena))
        figures = {"p50 ms": report["latency_ms"]["p50"], "p99 ms": report["latency_ms"]["p99"]}
        return Round(figures, seconds=report["seconds"], cpu=cpu)

    def neighbour(self, arena: Arena) -> contextlib.AbstractContextManager[object]:
        """What else goes on while the round is timed."""
        return contextlib.nullcontext()


class SlowConsumer(Latency):
    """Another consumer is far behind, and takes 1 MB a second."""

    name = "slow-consumer"
    figures = (Figure("p50 ms", 1), Figure("p99 ms", 1))
    contenders = LIKE_FOR_LIKE

    def neighbour(self, arena: Arena) -> contextlib.AbstractContextManager[object]:
        return _sipping(arena, arena.stored_topic())


class ColdConsumer(SlowConsumer):
    """Another consumer reads from the disk at full speed."""

    name = "cold-consumer"

    def neighbour(self, arena: Arena) -> contextlib.AbstractContextManager[object]:
        return _reading_cold(arena, arena.stored_topic())


@contextlib.contextmanager
def _sipping(arena: Arena, topic: Topic) -> Iterator[None]:
    done = threading.Event()
    with subprocess.Popen(arena.command("consume", topic.name), stdout=subprocess.PIPE) as consumer:

        def sip() -> None:
            while consumer.stdout and not done.wait(SIP_INTERVAL):
                consumer.stdout.read(SIP_BYTES)

        sipper = threading.Thread(target=sip)
        sipper.start()
        try:
            yield
        finally:
            done.set()
            consumer.kill()
            sipper.join()


@contextlib.contextmanager
def _reading_cold(arena: Arena, topic: Topic) -> Iterator[None]:
    arena.evict(topic)
    # It shares the load's core, where it must not delay the client that is timed.
    replay = arena.command("bench", "replay", f"--topic={topic.name}", "--consumers=1")
    with subprocess.Popen(["nice", "-n", "19", *replay], stdout=subprocess.DEVNULL) as consumer:
        try:
            yield
        finally:
            consumer.kill()
