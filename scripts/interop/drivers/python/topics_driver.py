"""Spreads records over many topics with librdkafka's defaults, reads them back, and prints how many came."""

# The client is installed only in the harness's cache.
# mypy: disable-error-code="import-not-found"

import sys
from typing import Any

import confluent_kafka as kafka

PATIENCE = 120


def spread(address: str, topics: list[str], count: int, size: int) -> int:
    producer, value = kafka.Producer({"bootstrap.servers": address}), b"x" * size
    firsts: dict[Any, Any] = {}
    for topic in topics:
        producer.produce(topic, value, on_delivery=lambda _, it: firsts.update({it.topic(): it.offset()}))
    producer.flush(PATIENCE)
    for number in range(len(topics), count):
        while len(producer) >= 90_000:
            producer.poll(0.001)
        producer.produce(topics[number % len(topics)], value)
    producer.flush(PATIENCE)
    consumer = kafka.Consumer(
        {"bootstrap.servers": address, "group.id": "unused", "enable.auto.commit": False}
    )
    consumer.assign([kafka.TopicPartition(topic, 0, first) for topic, first in firsts.items()])
    read = 0
    while read < count and (records := consumer.consume(min(10_000, count - read), PATIENCE)):
        read += sum(not record.error() for record in records)
    return read


if __name__ == "__main__":
    address, prefix, topics, count, size = sys.argv[1:]
    print(spread(address, [f"{prefix}-{number}" for number in range(int(topics))], int(count), int(size)))
