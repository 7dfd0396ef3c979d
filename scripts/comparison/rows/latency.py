"""The time from producer to consumer, at a fixed rate."""

from comparison.arena import Arena, Round
from comparison.contender import Contender
from comparison.row import Figure, SteadyRow


class Latency(SteadyRow):
    name = "latency"
    figures = (Figure("p50 ms", 3), Figure("p99 ms", 2))

    def round(self, arena: Arena, contender: Contender) -> Round:
        with arena.topic(partitions=6) as topic:
            report, cpu = arena.write("latency", topic)
        figures = {"p50 ms": report["latency_ms"]["p50"], "p99 ms": report["latency_ms"]["p99"]}
        return Round(figures, seconds=report["seconds"], cpu=cpu)
