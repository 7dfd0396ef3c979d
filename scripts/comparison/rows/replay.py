"""The broker's CPU for each record that consumers read back: from the page cache, and from the disk."""

from comparison.arena import Arena, Round
from comparison.contender import Contender
from comparison.row import CPU_PER_RECORD, LIKE_FOR_LIKE, Figure, SteadyRow, cpu_per_record


class Replay(SteadyRow):
    name = "replay"
    figures = (Figure(CPU_PER_RECORD, 1.2),)
    contenders = LIKE_FOR_LIKE

    def round(self, arena: Arena, contender: Contender) -> Round:
        topic = arena.stored_topic()
        arena.settle()
        return cpu_per_record(*arena.timed(lambda: arena.bench("replay", topic, arena.duration)))


class ColdReplay(Replay):
    """One consumer reads the topic once."""

    name = "replay-cold"
    figures = (Figure(CPU_PER_RECORD, 1),)

    def round(self, arena: Arena, contender: Contender) -> Round:
        topic = arena.stored_topic()
        arena.evict(topic)
        arena.settle()
        with arena.ballast(arena.setup.stored_bytes):
            return cpu_per_record(*arena.timed(lambda: arena.bench("replay", topic, "--consumers=1")))
