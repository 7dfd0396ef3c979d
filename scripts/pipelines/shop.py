"""The orders and payments that Flink, Spark and Storm read, and the kills that they go through meanwhile."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from pipelines.stage import PARTITIONS, Input, Record, Stage

# Times are in milliseconds. They are fixed, so that every run has the same output.
OPENING = int(datetime(2025, 1, 1, 9, tzinfo=UTC).timestamp() * 1000)
TIME_TO_PAY = 30_000
CUSTOMERS = 12
# So many orders are there before the kills, and so many come at once just before the jobs die.
EARLY = 1000
BURST = 2000


class Order(NamedTuple):
    id: int
    customer: str
    amount: int
    placed: int
    paid: int | None
    partition: int
    offset: int

    @property
    def paid_in_time(self) -> bool:
        return self.paid is not None and self.paid - self.placed <= TIME_TO_PAY

    @property
    def line(self) -> str:
        return f"{self.id},{self.customer},{self.amount}"

    @property
    def receipt(self) -> str:
        return f"order {self.id}: {self.customer} owes {self.amount}"

    @property
    def record(self) -> Record:
        return Record(self.customer, self.line, self.placed, self.partition)


def _ten_minutes_of_orders() -> Iterator[Order]:
    chance, ends = random.Random(1), [0] * PARTITIONS
    for number, placed in enumerate(range(OPENING, OPENING + 600_000, 100)):
        customer, amount = chance.randrange(CUSTOMERS), chance.randrange(1, 500)
        paid = placed + chance.randrange(TIME_TO_PAY * 3 // 2) if chance.random() < 0.9 else None
        partition = customer % PARTITIONS
        yield Order(number, f"customer-{customer}", amount, placed, paid, partition, ends[partition])
        ends[partition] += 1


ORDERS = list(_ten_minutes_of_orders())
ENDS = [sum(order.partition == partition for order in ORDERS) for partition in range(PARTITIONS)]


class Shop:
    """The topic `orders`. It starts with all of them, or with the early ones if there are to be kills."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.orders = self.topic("orders")
        self._input = Input(ORDERS, lambda sold: stage.feed(self.orders, (order.record for order in sold)))
        self._input.feed(EARLY if stage.kills else None)

    def topic(self, name: str) -> str:
        """One that keeps records with old timestamps."""
        return self.stage.topic(name, settings={"retention.ms": "-1"})

    def take_payments(self) -> None:
        payments = sorted((order.paid, order.id) for order in ORDERS if order.paid)
        records = (Record(None, str(number), paid, number % PARTITIONS) for paid, number in payments)
        self.stage.feed(self.topic("payments"), records)

    def sell_through_kills(self, outputs: Sequence[str], groups: Sequence[str]) -> list[Order]:
        """Sells the other orders, and leaves the jobs dead. Returns those sold while they lived.

        While orders trickle in, the first group's coordinator is killed. The jobs must go on writing their
        `outputs` without it, and are then killed too, with a burst of orders under way.
        """
        stage = self.stage
        stage.wait(lambda: all(map(stage.read, outputs)), "the first output")
        stage.wait(lambda: all(all(self.committed(group)) for group in groups), "the first commits")
        with self._input.trickling():
            self._await_more(outputs)
            with stage.killed(stage.coordinator(groups[0])):
                self._await_more(outputs)
                sold = self._input.feed(BURST)
                for job in stage.jobs:
                    job.kill()
        self._input.feed()
        return ORDERS[:sold]

    def _await_more(self, outputs: Sequence[str]) -> None:
        before = {topic: len(self.stage.read(topic)) for topic in outputs}
        self.stage.wait(
            lambda: all(len(self.stage.read(topic)) > before[topic] for topic in outputs), "more output"
        )

    def committed(self, group: str) -> list[int]:
        return self.stage.committed(group, self.orders)

    def await_last_commit(self, group: str) -> None:
        self.stage.wait(lambda: self.committed(group) == ENDS, f"{group} to commit the last order")

    def tally(self, topic: str) -> Counter[str | None]:
        """How often each value is there."""
        return Counter(record.value for record in self.stage.read(topic))
