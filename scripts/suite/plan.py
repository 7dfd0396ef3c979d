"""The tests, and how large they are."""

from dataclasses import dataclass
from typing import Literal

PARTITIONS = 6
RECORD_BYTES = 100
# What a batch adds to each small record.
RECORD_OVERHEAD = 10
RECORD_SIZES = (10, 100, 1_000, 10_000, 100_000)
PUBLISHED_LATENCY_MS = {"p50": 2.0, "p99": 3.0, "p999": 14.0}

Section = Literal["rates", "sizes", "stored", "latency"]


@dataclass(frozen=True)
class Test:
    section: Section
    title: str
    records: int
    replicas: int
    producers: int = 1
    consumers: int = 0
    acks: str = "1"
    batch_bytes: int = 8196
    record_bytes: int = RECORD_BYTES
    steps: int = 1
    """How often it is run on one topic."""
    published: int | None = None
    """Records a second."""

    @property
    def step_bytes(self) -> int:
        """On all replicas together."""
        return self.records * (self.record_bytes + RECORD_OVERHEAD) * self.replicas


def plan(records: int, replicas: int, stored_bytes: int, steps: int) -> list[Test]:
    copies = "1 replica" if replicas == 1 else f"{replicas} replicas"

    def rate(title: str, published: int, producers: int = 1, consumers: int = 0, acks: str = "1") -> Test:
        batch_bytes, comparable = 64_000 if acks == "all" else 8196, published if replicas == 3 else None
        return Test(
            "rates", title, records, replicas, producers, consumers, acks, batch_bytes, published=comparable
        )

    def sized(size: int) -> Test:
        count = max(1, min(records, records * RECORD_BYTES // size))
        return Test(
            "sizes", f"records of {size:,} B", count, replicas, batch_bytes=128_000, record_bytes=size
        )

    return [
        Test("rates", "1 producer, no replication", records, 1, published=821_557),
        rate(f"1 producer, {copies}, asynchronous", 786_980),
        rate(f"1 producer, {copies}, synchronous", 421_823, acks="all"),
        rate(f"3 producers, {copies}, asynchronous", 2_024_032, producers=3),
        rate("1 consumer", 940_521, producers=0, consumers=1),
        rate("3 consumers", 2_615_968, producers=0, consumers=3),
        rate("1 producer and 1 consumer", 795_064, consumers=1),
        *map(sized, RECORD_SIZES),
        Test("stored", "stored data", max(1, stored_bytes // steps // RECORD_BYTES), 1, steps=steps),
        Test("latency", "end-to-end latency", max(100, min(records // 1000, 50_000)), replicas),
    ]
