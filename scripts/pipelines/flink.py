"""Flink: running totals and a report in SQL, both exactly once across a restore from a checkpoint."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from pipelines.build import SIMPLE_LOG, classpath, java
from pipelines.shop import OPENING, ORDERS, Order, Shop
from pipelines.stage import Stage

COMPARED_WITH_KAFKA = True

# Between two orders, and within a window.
SINCE = OPENING + 25_050


def install() -> str:
    return classpath("flink")


def run(stage: Stage) -> object:
    shop = Shop(stage)
    shop.take_payments()
    totals, minutes = shop.topic("totals"), shop.topic("minutes")
    paid = stage.topic("paid", settings={"cleanup.policy": "compact"})
    group = f"{stage.prefix}running-totals"
    for main in ("RunningTotals", "SalesReport"):
        options = ["--brokers", stage.address, "--prefix", stage.prefix, "--since", str(SINCE)]
        options += ["--checkpoints", str(stage.folder / main)]
        stage.start(main, java("flink", main, *options, flags=SIMPLE_LOG))
    if stage.kills:
        stage.wait(lambda: bool(stage.read(minutes)), "the first window")
        sold = shop.sell_through_kills(outputs=[totals, paid], groups=[group])
        stage.check_midway(len(stage.read(totals)), len(sold), "totals")
        stage.check_midway(len(stage.read(minutes)), len(expected_minutes(sold)), "minutes")
        for job in stage.jobs:
            job.command += ["--restore", newest_checkpoint(stage.folder / job.name)]
            job.start()

    output = check_totals(stage, totals), check_minutes(stage, minutes), check_paid(stage, paid)
    shop.await_last_commit(group)
    return output


def newest_checkpoint(folder: Path) -> Path:
    """Only a whole one has its `_metadata`."""
    whole = (path.parent for path in folder.glob("*/chk-*/_metadata"))
    return max(whole, key=lambda path: int(path.name.removeprefix("chk-")))


def check_totals(stage: Stage, topic: str) -> object:
    spent, expected = Counter[str](), []
    for order in ORDERS:
        spent[order.customer] += order.amount
        expected.append((order.customer, order._replace(amount=spent[order.customer]).line))
    stage.wait(lambda: len(stage.read(topic)) >= len(expected), "the totals")
    written = [(record.key or "", record.value) for record in stage.read(topic)]
    aborted = len(stage.read(topic, "read_uncommitted")) - len(written)
    # The sort is stable, so each customer's totals stay in their order.
    for totals in (written, expected):
        totals.sort(key=lambda total: total[0])
    stage.check(written == expected, f"each of {len(expected)} totals is there once ({aborted} aborted)")
    return written


def expected_minutes(sold: Iterable[Order]) -> list[str]:
    windows = defaultdict(list)
    for order in sold:
        if order.placed >= SINCE:
            windows[f"{datetime.fromtimestamp(order.placed // 1000, UTC):%H:%M}"].append(order)
    # No later order closes the last window.
    return [f"{minute},{count_and_sum(orders)}" for minute, orders in windows.items()][:-1]


def check_minutes(stage: Stage, topic: str) -> object:
    expected = expected_minutes(ORDERS)
    stage.wait(lambda: len(stage.read(topic)) >= len(expected), "the windows")
    written = sorted(record.value or "" for record in stage.read(topic))
    stage.check(written == expected, f"each of {len(expected)} windows since the given time is there once")
    return written


def check_paid(stage: Stage, topic: str) -> object:
    orders = [order for order in ORDERS if order.placed >= SINCE and order.paid_in_time]
    customers = {order.customer for order in orders}
    expected = {each: count_and_sum(o for o in orders if o.customer == each) for each in customers}

    def table() -> dict[str | None, str]:
        return {record.key: record.value or "0,0" for record in stage.read(topic)}

    stage.wait(lambda: sum(int(row.split(",")[0]) for row in table().values()) >= len(orders), "the join")
    written = table()
    stage.check(written == expected, f"the upserts add up to the {len(orders)} orders that were paid in time")
    return written


def count_and_sum(orders: Iterable[Order]) -> str:
    amounts = [order.amount for order in orders]
    return f"{len(amounts)},{sum(amounts)}"
