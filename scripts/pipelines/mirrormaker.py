"""MirrorMaker 2 copies records exactly once, with settings and offsets, to and from a node of Kafka."""

import time
from collections import Counter
from collections.abc import Sequence

from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import ConfigResource

from harness import Cluster, Kafka, free_port, kafka_classpath
from pipelines.build import SIMPLE_LOG, classpath, java
from pipelines.stage import PARTITIONS, Input, Record, Stage

COMPARED_WITH_KAFKA = False
MAIN = "org.apache.kafka.connect.mirror.MirrorMaker"
RETENTION = ("retention.ms", "123456789")
# The size of a burst of input.
PART = 3000
RECORDS = 4 * PART


class Direction:
    def __init__(self, name: str, source: Stage, target: Stage) -> None:
        self.name, self.source, self.target = name, source, target
        self.topic = source.topic("orders", settings=dict([RETENTION]))
        self.copy, self.group = f"{source.prefix}{name}.{self.topic}", f"{source.prefix}billing"
        began = int(time.time() * 1000) - RECORDS
        self.records = [
            Record(f"key {number}", f"{name} {number}", began + number, number % PARTITIONS)
            for number in range(RECORDS)
        ]

    def copied(self) -> int:
        return len(self.target.read(self.copy))

    def commit(self, records: int) -> bool:
        """As a group that has read so many of the source's records. A new Kafka refuses at first."""
        counts = Counter(record.partition for record in self.records[:records])
        offsets = [TopicPartition(self.topic, each, counts[each]) for each in range(PARTITIONS)]
        request = ConsumerGroupTopicPartitions(self.group, offsets)
        reply = self.source.admin.alter_consumer_group_offsets([request])[self.group].result()
        return not any(each.error for each in reply.topic_partitions)

    def has_offsets(self) -> bool:
        request = ConsumerGroupTopicPartitions(self.group)
        found = self.target.admin.list_consumer_group_offsets([request])[self.group].result().topic_partitions
        return len([each for each in found if each.topic == self.copy and each.offset > 1]) == PARTITIONS

    def check(self) -> None:
        target, expected = self.target, sorted(self.records, key=lambda record: record.partition)
        is_copied = target.read(self.copy) == expected
        target.check(
            is_copied, f"{RECORDS} records from {self.name} came once, in order and with their times"
        )
        resource = ConfigResource(ConfigResource.Type.TOPIC, self.copy)
        setting = target.admin.describe_configs([resource])[resource].result()[RETENTION[0]]
        target.check(setting.value == RETENTION[1], "their topic's retention came with them")
        # A translated offset may lie before the true one, but never after it.
        unread = set(target.read(self.copy, group=self.group))
        is_resumed = set(self.records[PART:]) <= unread < set(self.records)
        target.check(is_resumed, f"a group that had {RECORDS - PART} left goes on with {len(unread)}")


def install() -> object:
    return classpath("mirrormaker"), kafka_classpath()


def run(stage: Stage) -> object:
    with Cluster([Kafka()]) as kafka, Stage(kafka, prefix=stage.prefix) as other:
        both = [Direction("kafka", other, stage), Direction("penstock", stage, other)]

        def write(numbers: Sequence[int]) -> None:
            for each in both:
                each.source.feed(each.topic, (each.records[number] for number in numbers))

        def await_copies(count: int) -> None:
            stage.wait(lambda: all(each.copied() >= count for each in both), f"{count} copies each way")

        source = Input(range(RECORDS), write)
        source.feed(PART)
        stage.wait(lambda: all(each.commit(PART) for each in both), "the commits")
        settings = stage.configure("mirrormaker/mm2.properties", KAFKA=kafka.address, PORT=str(free_port()))
        job = stage.start("mirrormaker", java("mirrormaker", MAIN, settings, flags=SIMPLE_LOG))
        await_copies(PART)
        stage.wait(lambda: all(each.has_offsets() for each in both), "the group's offsets")
        if stage.kills:
            with source.trickling():
                await_copies(PART + 1)
                with stage.killed(stage.leader(both[0].copy)):
                    await_copies(source.feed(PART))
                    fed = source.feed(PART)
                    job.kill()
                    stage.check_midway(sum(each.copied() for each in both), 2 * fed, "records")
            job.start()
        await_copies(source.feed())
        job.stop()
        for each in both:
            each.check()
    return None
