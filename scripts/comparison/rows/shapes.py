"""Shapes that Penstock was not tuned to. In each it must cost no more than Kafka."""

from contextlib import nullcontext

from comparison.arena import Arena, Round
from comparison.contender import Contender
from comparison.row import CPU_PER_RECORD, LIKE_FOR_LIKE, Figure, SteadyRow, cpu_per_record

# Kafka takes minutes to make and remove so many, so all rounds share one topic.
KEPT_FROM_PARTITIONS = 5000


class Reshaped(SteadyRow):
    """A workload of `penstock bench` with some of its flags changed."""

    figures = (Figure(CPU_PER_RECORD, 1),)

    def __init__(
        self, name: str, workload: str, partitions: int, *flags: str, with_kafka: bool = True
    ) -> None:
        self.name, self.workload, self.partitions = name, workload, partitions
        self.flags = (f"--partitions={partitions}", *flags)
        self.contenders = LIKE_FOR_LIKE if with_kafka else (Contender.PENSTOCK,)

    def round(self, arena: Arena, contender: Contender) -> Round:
        is_kept = self.partitions >= KEPT_FROM_PARTITIONS
        with (
            nullcontext(arena.lasting_topic(self.partitions))
            if is_kept
            else arena.topic(self.partitions) as topic
        ):
            # Kafka goes on making partitions long after it has said that a topic exists.
            arena.bench("probe", topic, f"--partitions={self.partitions}")
            return cpu_per_record(*arena.write(self.workload, topic, flags=self.flags))
