"""The broker's CPU for each record that is written as fast as it takes them."""

from comparison.arena import Arena, Round
from comparison.contender import Contender
from comparison.row import CPU_PER_RECORD, Figure, Row, cpu_per_record
from comparison.setup import Setup
from harness import Broker


class Produce(Row):
    def __init__(self, name: str, partitions: int, target: float) -> None:
        self.name = name
        self.partitions = partitions
        self.figures = (Figure(CPU_PER_RECORD, target),)

    def topic_settings(self, contender: Contender) -> list[str]:
        return []

    def round(self, arena: Arena, contender: Contender) -> Round:
        with arena.topic(self.partitions, self.topic_settings(contender)) as topic:
            return cpu_per_record(*arena.write("produce", self.name, topic))


class Synced(Produce):
    """Both brokers sync before they acknowledge: Penstock by default, and Kafka when it is told to."""

    def concerns(self, contender: Contender) -> bool:
        return contender is not Contender.PENSTOCK_DEFAULT

    def broker(self, contender: Contender, setup: Setup) -> Broker:
        return contender.broker(setup, synced=True)

    def topic_settings(self, contender: Contender) -> list[str]:
        return ["flush.messages=1"] if contender is Contender.KAFKA else []
