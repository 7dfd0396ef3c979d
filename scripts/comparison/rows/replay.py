"""The broker's CPU for each record that consumers read back from the page cache."""

from comparison.arena import Arena, Round
from comparison.contender import Contender
from comparison.row import CPU_PER_RECORD, Figure, Row, cpu_per_record

# Far more than a processor's caches or a broker's own buffers hold.
STORED_BYTES = 2 << 30


class Replay(Row):
    name = "replay"
    figures = (Figure(CPU_PER_RECORD, 1.2),)

    def round(self, arena: Arena, contender: Contender) -> Round:
        with arena.topic(partitions=6) as topic:
            arena.bench("produce", "seed", topic, f"--max-bytes={min(STORED_BYTES, arena.setup.round_bytes)}")
            arena.settle()
            return cpu_per_record(
                *arena.timed(lambda: arena.bench("consume", "replay", topic, arena.duration))
            )
