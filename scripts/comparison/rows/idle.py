"""The resident memory of an empty node, and what idle connections and partitions add to it."""

import contextlib
import resource

from comparison.arena import Round
from comparison.contender import Contender
from comparison.row import Figure, Result, Row
from comparison.venue import Venue

CONNECTIONS = 2000
PARTITIONS = 10_000
EMPTY = Figure("MB when empty", limit=40)
PER_CONNECTION = Figure("KB/connection", limit=10)
PER_PARTITION = Figure("KB/partition", limit=10)


class Idle(Row):
    """Each connection has made a request, and each partition has taken a record.

    Kafka is left out: its heap is resident from the start, whatever is in it.
    """

    name = "idle"
    figures = (EMPTY, PER_CONNECTION, PER_PARTITION)
    contenders = (Contender.PENSTOCK,)

    def measure(self, contender: Contender, venue: Venue) -> Result:
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        with venue.fresh(contender, 1, {}) as arena, contextlib.ExitStack() as connections:

            def resident() -> int:
                arena.meter.await_idle()
                return arena.meter.resident_bytes()

            empty = resident()
            for _ in range(CONNECTIONS):
                connections.enter_context(arena.cluster.nodes[0].greeted_connection())
            connected = resident()
            arena.bench("probe", arena.new_topic(PARTITIONS), f"--partitions={PARTITIONS}")
            figures = {
                EMPTY.name: empty / 1e6,
                PER_CONNECTION.name: (connected - empty) / CONNECTIONS / 1e3,
                PER_PARTITION.name: (resident() - connected) / PARTITIONS / 1e3,
            }
            return Result.of(
                [self.logged(contender, "round", Round(figures))], arena.meter.peak_resident_bytes()
            )
