"""Storm: a spout and a bolt, at least once and at most once."""

from pipelines.build import classpath, java
from pipelines.receipts import Receipts
from pipelines.shop import Shop
from pipelines.stage import Stage

COMPARED_WITH_KAFKA = False


def install() -> str:
    return classpath("storm")


def run(stage: Stage) -> None:
    shop = Shop(stage)
    at_least_once, at_most_once = Receipts(shop, "at-least-once"), Receipts(shop, "at-most-once")
    job = stage.start("storm", java("storm", "Receipts", stage.address, stage.prefix))
    if stage.kills:
        names = [at_least_once.name, at_most_once.name]
        sold = shop.sell_through_kills(outputs=names, groups=names)
        at_least_once.note_kills(len(sold))
        at_most_once.note_kills(len(sold))
        job.start()
    at_least_once.check_at_least_once()
    at_most_once.check_at_most_once()
