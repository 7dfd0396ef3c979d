"""Checks a job that writes a receipt for each order, and keeps its place in a group's committed offsets."""

from collections import Counter

from pipelines.shop import ORDERS, Shop

ALL = Counter(order.receipt for order in ORDERS)


class Receipts:
    """`name` is that of the group, and of the topic for the receipts."""

    def __init__(self, shop: Shop, name: str) -> None:
        self.shop, self.stage = shop, shop.stage
        self.name = self.stage.topic(name)
        self._settled: Counter[str | None] = Counter()
        """What was written, before the kills, for orders below the committed offsets."""
        self._due = ALL
        """The receipts for the other orders."""

    def note_kills(self, sold: int) -> None:
        written, committed = self.shop.tally(self.name), self.shop.committed(self.name)
        self.stage.check_midway(len(written), sold, f"records in {self.name}")
        self._due = Counter(order.receipt for order in ORDERS if order.offset >= committed[order.partition])
        self._settled = self._not_due(written)

    def check_at_least_once(self) -> None:
        written = self._final()
        repeated = written.total() - len(written)
        is_right = written.keys() == ALL.keys() and (self.stage.kills or not repeated)
        self.stage.check(is_right, f"{self.name} lacks no receipt ({repeated} repeated)")

    def check_at_most_once(self) -> None:
        written = self._final()
        lost = len(ALL) - len(written)
        self.stage.check(written <= ALL, f"{self.name} repeats no receipt ({lost} lost)")

    def _final(self) -> Counter[str | None]:
        self.shop.await_last_commit(self.name)
        self.stage.wait(lambda: self.shop.tally(self.name) >= self._due, f"the receipts in {self.name}")
        written = self.shop.tally(self.name)
        if self.stage.kills:
            is_unchanged = self._not_due(written) == self._settled
            self.stage.check(is_unchanged, f"{self.name} went on from its committed offsets")
        return written

    def _not_due(self, written: Counter[str | None]) -> Counter[str | None]:
        return Counter({receipt: count for receipt, count in written.items() if receipt not in self._due})
