"""Kafka Streams: exactly once through two repartitions and a join, and with the state lost midway."""

import random
import re
import shutil
from collections import Counter

from confluent_kafka import TopicPartition
from confluent_kafka.admin import OffsetSpec

from pipelines.build import SIMPLE_LOG, classpath, java
from pipelines.stage import Input, Record, Stage

COMPARED_WITH_KAFKA = True
CUSTOMERS = {f"customer-{number}": f"region-{number % 7}" for number in range(200)}
# The size of a burst of input.
PART = 5000
ORDERS = 4 * PART


def install() -> object:
    return classpath("streams")


def run(stage: Stage) -> object:
    rng, names = random.Random(1), list(CUSTOMERS)
    placed = [(f"order-{number}", rng.choice(names), rng.randrange(10_000)) for number in range(ORDERS)]
    orders, sales, totals = map(stage.topic, ("orders", "sales", "totals"))
    customers = stage.topic("customers", settings={"cleanup.policy": "compact"})
    application, state = f"{stage.prefix}sales", stage.folder / "state"

    records = [Record(order, f"{customer},{cents}") for order, customer, cents in placed]
    source = Input(records, lambda chosen: stage.feed(orders, chosen))

    def await_totals(count: int) -> None:
        stage.wait(lambda: len(stage.read(totals)) >= count, f"{count} totals")

    stage.feed(customers, (Record(*each) for each in CUSTOMERS.items()))
    source.feed(PART)
    # 100 ms is the default. A longer transaction is likelier to be open when the kills come.
    arguments = (stage.address, stage.prefix, state, "1000" if stage.kills else "100")
    job = stage.start("streams", java("streams", "Sales", *arguments, flags=SIMPLE_LOG))
    await_totals(PART)
    if stage.kills:
        with source.trickling():
            await_totals(PART + 1)
            with stage.killed(stage.coordinator(application)):
                await_totals(source.feed(PART))
                fed = source.feed(PART)
                job.kill()
                stage.check_midway(len(stage.read(totals)), fed, "totals")
    else:
        await_totals(source.feed(2 * PART))
        job.stop()
    stored, first_life = len(stage.read(totals)), job.output()
    shutil.rmtree(state)
    job.start()
    await_totals(source.feed())
    job.stop()

    reported = re.findall(r"restored (\d+) records of totals", job.output().removeprefix(first_life))
    restored = sum(map(int, reported))
    stage.check(restored >= stored, f"the wiped store got {restored} updates back from its changelog")
    joined = sorted((sale.key, sale.value) for sale in stage.read(sales))
    expected = sorted((CUSTOMERS[customer], f"{order},{cents}") for order, customer, cents in placed)
    stage.check(joined == expected, f"each of {ORDERS} orders was joined with its customer once")
    last = check_totals(stage, totals, [(CUSTOMERS[customer], cents) for _, customer, cents in placed])
    repartition = TopicPartition(f"{application}-by-customer-repartition", 0)
    earliest = OffsetSpec.earliest()  # type: ignore[no-untyped-call]
    start = stage.admin.list_offsets({repartition: earliest})[repartition].result().offset
    stage.check(start > 0, "what was consumed of a repartition topic was deleted")
    return joined, last


def check_totals(stage: Stage, topic: str, sales: list[tuple[str, int]]) -> dict[str, int]:
    """Sales come in any order, but each must raise its region's count by one and its sum by its price."""
    counts, sums, steps = Counter[str](), dict[str, int](), Counter[tuple[str, int]]()
    is_counted = True
    for record in stage.read(topic):
        region, (count, cents) = str(record.key), map(int, str(record.value).split(","))
        counts[region] += 1
        is_counted &= count == counts[region]
        steps[region, cents - sums.get(region, 0)] += 1
        sums[region] = cents
    stage.check(is_counted and steps == Counter(sales), "each sale was added to its region's total once")
    return sums
