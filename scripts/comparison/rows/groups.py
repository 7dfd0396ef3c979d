"""What the group coordinator costs."""

from comparison.arena import Arena, Round
from comparison.contender import Contender
from comparison.row import Figure, SteadyRow, cpu_per_record

CPU_PER_REQUEST = "CPU ns/request"
# Each offset becomes a record that names its group and topic again.
COMMIT_GROWTH = 4


class Commits(SteadyRow):
    name = "commits"
    figures = (Figure(CPU_PER_REQUEST, 4),)

    def round(self, arena: Arena, contender: Contender) -> Round:
        topic = arena.lasting_topic(partitions=100)
        return cpu_per_record(*arena.write("commits", topic, COMMIT_GROWTH), CPU_PER_REQUEST)


class Rebalance(SteadyRow):
    """A round is one rebalance after another, each in a new group. The CPU includes the members' leaving."""

    figures = (Figure("ms", 1), Figure("CPU ms", 2))

    def __init__(self, name: str) -> None:
        self.name = name

    def settings(self, contender: Contender) -> dict[str, str]:
        """Kafka has no initial delay in any row."""
        return {} if contender is Contender.KAFKA else {"group.initial.rebalance.delay.ms": "0"}

    def round(self, arena: Arena, contender: Contender) -> Round:
        topic = arena.lasting_topic(partitions=1000)
        arena.settle()
        report, cpu = arena.timed(lambda: arena.bench(self.name, topic, arena.duration))
        figures = {"ms": report["latency_ms"]["p50"], "CPU ms": cpu.work * 1000 / report["records"]}
        return Round(figures, seconds=report["seconds"], cpu=cpu)
