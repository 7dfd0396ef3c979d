"""How long a broker that was just launched takes to be of use. Its JVM is cold, as it would be."""

import subprocess
import time

from comparison.arena import Arena, Round
from comparison.contender import Contender
from comparison.row import LIKE_FOR_LIKE, Figure, Result, Row
from comparison.venue import Venue
from harness import HarnessError

SECONDS = "seconds"


class FirstRecord(Row):
    """From an empty broker to a record, in a topic that its producer creates, at a group's consumer."""

    name = "first-record"
    figures = (Figure(SECONDS, 10),)

    def measure(self, contender: Contender, venue: Venue) -> Result:
        rounds = [self._round(contender, venue) for _ in range(self.round_count(contender, venue))]
        return Result.of(rounds, peak_resident_bytes=None)

    def _round(self, contender: Contender, venue: Venue) -> Round:
        cluster = venue.unstarted(contender, 1, {})
        # Kafka's storage is formatted before the clock starts.
        cluster.nodes[0].prepare()
        started = time.monotonic()
        with cluster:
            arena = Arena(cluster, venue.setup)
            arena.penstock("produce", "first", stdin="hello\n")
            command = arena.command("consume", "first", "--group=first", "--count=1")
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as consumer:
                assert consumer.stdout is not None
                record, seconds = consumer.stdout.readline(), time.monotonic() - started
        if "hello" not in record:
            raise HarnessError("the group's consumer got no record")
        return self.logged(contender, "round", Round({SECONDS: seconds}))


class Restart(Row):
    """After `kill -9` at the end of a load, until every partition has taken a write."""

    name = "restart"
    figures = (Figure(SECONDS, 10),)
    contenders = LIKE_FOR_LIKE

    def measure(self, contender: Contender, venue: Venue) -> Result:
        with venue.fresh(contender, 1, {}) as arena:
            rounds, peaks = zip(
                *(self._round(arena, contender) for _ in range(self.round_count(contender, venue))),
                strict=True,
            )
        return Result.of(list(rounds), max(peaks))

    def _round(self, arena: Arena, contender: Contender) -> tuple[Round, int]:
        [node] = arena.cluster.nodes
        with arena.topic(partitions=1000) as topic:
            shape = ("--connections=4", "--batches=20", "--batch-records=200")
            written = arena.bench("keyed", topic, *shape, f"--max-bytes={arena.setup.stored_bytes}")[
                "records"
            ]
            peak = arena.meter.peak_resident_bytes()
            node.kill()
            started = time.monotonic()
            node.start()
            written += arena.bench("probe", topic, "--partitions=1000")["records"]
            seconds = time.monotonic() - started
            kept = sum(each["end"] for each in arena.penstock("topic", "describe", topic.name)["partitions"])
            if kept < written:
                raise HarnessError(f"{written} records were acknowledged, and {kept} survived")
        done = self.logged(contender, "round", Round({SECONDS: seconds}))
        return done, max(peak, arena.meter.peak_resident_bytes())
