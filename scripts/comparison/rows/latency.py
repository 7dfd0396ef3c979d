"""The time from producer to consumer, at a fixed rate."""

from comparison.arena import Arena, Round
from comparison.contender import Contender
from comparison.row import Figure, Row


class Latency(Row):
    name = "latency"
    figures = (Figure("p50 ms", 3), Figure("p99 ms", 2))
    is_paced = True

    def round(self, arena: Arena, contender: Contender) -> Round:
        with arena.topic(partitions=6) as topic:
            report, cpu = arena.write("latency", "latency", topic)
        figures = {"p50 ms": report["latency_ms"]["p50"], "p99 ms": report["latency_ms"]["p99"]}
        return Round(figures, report["records_per_second"], report["seconds"], cpu)
