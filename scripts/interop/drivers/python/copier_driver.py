"""Copies one partition to another topic exactly once with librdkafka, and aborts one transaction in four.

It ends with status 0 when all is copied. After any failure it is simply started again.
"""

# The client is installed only in the harness's cache.
# mypy: disable-error-code="import-not-found"

import random
import signal
import sys

import confluent_kafka as kafka

TRANSACTION_RECORDS = 1000
PATIENCE = 60
STALLED = 30


def copy(address: str, source: str, target: str, partition: int, count: int) -> None:
    common = {"bootstrap.servers": address, "log_level": 2}
    producer = kafka.Producer({**common, "transactional.id": f"{target}-{partition}", "batch.size": 2048})
    # This ends the last run's transaction, and so must come before its offset is read.
    producer.init_transactions(PATIENCE)
    own = {"group.id": target, "enable.auto.commit": False, "auto.offset.reset": "earliest"}
    consumer = kafka.Consumer({**common, **own})
    [committed] = consumer.committed([kafka.TopicPartition(source, partition)], PATIENCE)
    done = max(committed.offset, 0)
    consumer.assign([kafka.TopicPartition(source, partition, done)])
    while done < count:
        records = [each for each in consumer.consume(TRANSACTION_RECORDS, 0.2) if not each.error()]
        if not records:
            continue
        done = (records[-1].offset() or 0) + 1
        while True:
            # Once all brokers have been down, librdkafka can wait for ever for a group's coordinator.
            signal.alarm(STALLED)
            producer.begin_transaction()
            for record in records:
                producer.produce(target, record.value(), partition=partition)
            position = [kafka.TopicPartition(source, partition, done)]
            producer.send_offsets_to_transaction(position, consumer.consumer_group_metadata(), PATIENCE)
            if random.random() >= 0.25:
                producer.commit_transaction(PATIENCE)
                break
            producer.flush(PATIENCE)
            producer.abort_transaction(PATIENCE)


if __name__ == "__main__":
    address, source, target, partition, count = sys.argv[1:]
    copy(address, source, target, int(partition), int(count))
