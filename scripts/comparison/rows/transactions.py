"""What a transaction costs, with its records."""

from comparison.arena import Arena, Round
from comparison.contender import Contender
from comparison.row import Figure, SteadyRow, cpu_per_record

CPU_PER_TRANSACTION = "CPU ns/transaction"
# Markers and the coordinator's records come on top of what is sent.
GROWTH = 2


class Transactions(SteadyRow):
    name = "transactions"
    figures = (Figure(CPU_PER_TRANSACTION, 3),)

    def round(self, arena: Arena, contender: Contender) -> Round:
        with arena.topic(partitions=16) as topic:
            return cpu_per_record(*arena.write("transactions", topic, GROWTH), CPU_PER_TRANSACTION)
