"""The broker's CPU for each record that is written as fast as it takes them."""

from comparison.arena import Arena, Round
from comparison.contender import Contender
from comparison.row import CPU_PER_RECORD, LIKE_FOR_LIKE, Figure, SteadyRow, cpu_per_record


class Produce(SteadyRow):
    def __init__(
        self, name: str, partitions: int, target: float, nodes: int = 1, acks_all: bool = True
    ) -> None:
        self.name = name
        self.partitions = partitions
        self.figures = (Figure(CPU_PER_RECORD, target),)
        self.nodes = nodes
        if not acks_all:
            self.contenders = LIKE_FOR_LIKE

    def topic_settings(self, contender: Contender) -> list[str]:
        return []

    def round(self, arena: Arena, contender: Contender) -> Round:
        with arena.topic(self.partitions, self.topic_settings(contender)) as topic:
            return cpu_per_record(*arena.write(self.name, topic))


class Synced(Produce):
    """Both brokers sync before they acknowledge: Penstock by default, and Kafka when it is told to."""

    contenders = LIKE_FOR_LIKE

    def settings(self, contender: Contender) -> dict[str, str]:
        return {} if contender is Contender.KAFKA else {"write.caching": "false"}

    def topic_settings(self, contender: Contender) -> list[str]:
        return ["flush.messages=1"] if contender is Contender.KAFKA else []
