"""Spark: a join in Structured Streaming, and a direct DStream that commits its offsets."""

import itertools
import json
from pathlib import Path

from pipelines.build import classpath, java
from pipelines.receipts import Receipts
from pipelines.shop import ORDERS, Shop
from pipelines.stage import Stage

COMPARED_WITH_KAFKA = False

STARTING_OFFSETS = {0: 0, 1: 17, 2: 50}
# As in PaidOrders.java.
MAX_OFFSETS_PER_TRIGGER = 800
PAID = {o.line for o in ORDERS if o.paid_in_time and o.offset >= STARTING_OFFSETS[o.partition]}
# spark-submit would pass these.
FLAGS = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in ("java.nio", "sun.nio.ch")]


def install() -> str:
    return classpath("spark")


def run(stage: Stage) -> None:
    shop = Shop(stage)
    shop.take_payments()
    paid, receipts = stage.topic("paid"), Receipts(shop, "receipts")
    checkpoint, start = stage.folder / "checkpoint", json.dumps({shop.orders: STARTING_OFFSETS})
    submit(stage, "PaidOrders", str(checkpoint), start)
    submit(stage, "Receipts")
    if stage.kills:
        stage.wait((checkpoint / "commits/0").exists, "the end of the first batch")
        sold = shop.sell_through_kills(outputs=[paid, receipts.name], groups=[receipts.name])
        stage.check_midway(len(shop.tally(paid)), sum(order.line in PAID for order in sold), "paid orders")
        receipts.note_kills(len(sold))
        for job in stage.jobs:
            job.start()

    receipts.check_at_least_once()
    stage.wait(lambda: len(shop.tally(paid)) >= len(PAID), "the paid orders")
    written = shop.tally(paid)
    stage.check(
        written.keys() == PAID, f"the join gave the {len(PAID)} paid orders from the starting offsets on"
    )
    # Only the batch that was under way may come again.
    repeated, allowed = written.total() - len(written), MAX_OFFSETS_PER_TRIGGER if stage.kills else 0
    stage.check(repeated <= allowed, f"it repeated {repeated} of them, and may repeat {allowed}")
    ends = batch_ends(checkpoint, shop.orders)
    first = PAID & {order.line for order in ORDERS if order.offset < ends[0][str(order.partition)]}
    is_once = {written[line] for line in first} == {1}
    stage.check(is_once, f"the {len(first)} results of its first batch are there once")
    sums = [sum(STARTING_OFFSETS.values()), *(sum(offsets.values()) for offsets in ends)]
    sizes = [end - start for start, end in itertools.pairwise(sums)]
    stage.check(
        max(sizes) <= MAX_OFFSETS_PER_TRIGGER,
        f"none of the {len(sizes)} batches took more than {MAX_OFFSETS_PER_TRIGGER} orders",
    )


def submit(stage: Stage, main: str, *arguments: str) -> None:
    command = java("spark", main, stage.address, stage.prefix, *arguments, flags=FLAGS)
    # Otherwise Spark looks for an address of this machine that others could reach.
    stage.start(main, ["env", "SPARK_LOCAL_IP=127.0.0.1", *command])


def batch_ends(checkpoint: Path, topic: str) -> list[dict[str, int]]:
    """The checkpoint has a file for each batch, and there a line with the end offsets of each source."""
    batches = sorted(checkpoint.glob("offsets/[0-9]*"), key=lambda path: int(path.name))
    lines = (line for path in batches for line in path.read_text().splitlines() if f'"{topic}"' in line)
    return [json.loads(line)[topic] for line in lines]
