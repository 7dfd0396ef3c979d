"""A monitor follows `__consumer_offsets`, and must report the lag that each kind of group was given."""

import contextlib
import re

from confluent_kafka import Consumer, Producer, TopicPartition

from pipelines.build import SIMPLE_LOG, classpath, java
from pipelines.stage import PARTITIONS, PATIENCE, Record, Stage

COMPARED_WITH_KAFKA = False
PROTOCOLS = ("classic", "consumer")
# Each round adds so many records to each partition.
PART = 100
ROUNDS = 3


def install() -> object:
    return classpath("lag")


def consumer(stage: Stage, group: str, protocol: str = "classic") -> contextlib.closing[Consumer]:
    settings = {"group.id": stage.prefix + group, "group.protocol": protocol, "enable.auto.commit": False}
    return contextlib.closing(Consumer({**stage.client, **settings}))


def offsets(topic: str, offset: int) -> list[TopicPartition]:
    return [TopicPartition(topic, each, offset) for each in range(PARTITIONS)]


def commit_as_member(stage: Stage, topic: str, protocol: str, offset: int) -> None:
    with consumer(stage, protocol, protocol) as member:

        def has_joined() -> bool:
            member.poll(0)
            return len(member.assignment()) == PARTITIONS

        member.subscribe([topic])
        stage.wait(has_joined, f"a member to join the {protocol} group")
        member.commit(offsets=offsets(topic, offset), asynchronous=False)


def commit_in_transaction(stage: Stage, topic: str, offset: int) -> None:
    """Then aborts a transaction with a later offset."""
    producer = Producer({**stage.client, "transactional.id": f"{stage.prefix}lag"})
    producer.init_transactions(PATIENCE)
    with consumer(stage, "transactional") as reader:
        for sent, end in ((offset, producer.commit_transaction), (offset + 1, producer.abort_transaction)):
            producer.begin_transaction()
            producer.send_offsets_to_transaction(
                offsets(topic, sent), reader.consumer_group_metadata(), PATIENCE
            )
            end(PATIENCE)


def run(stage: Stage) -> object:
    topic = stage.topic("orders")

    def advance(number: int) -> dict[str, int]:
        """Writes a round, lets each group read some of it, and returns their lags."""
        stage.feed(topic, (Record(None, "order", 0, each) for each in range(PARTITIONS) for _ in range(PART)))
        behind = {"classic": 10 + number, "consumer": 20 + number, "transactional": 30 + number}
        commit_in_transaction(stage, topic, number * PART - behind["transactional"])
        for protocol in PROTOCOLS:
            commit_as_member(stage, topic, protocol, number * PART - behind[protocol])
        return {stage.prefix + group: PARTITIONS * records for group, records in behind.items()}

    def reports() -> list[dict[str, int]]:
        lines = re.findall(r"^lag \{(.*)\}$", job.output(), re.M)
        return [{group: int(lag) for group, lag in re.findall(r"([\w-]+)=(-?\d+)", line)} for line in lines]

    def await_report(lags: dict[str, int]) -> None:
        stage.wait(lambda: reports()[-1:] == [lags], f"a report of {lags}")
        print(f"  ok the monitor reports {lags}", flush=True)

    first = advance(1)
    job = stage.start("lag", java("lag", "Lag", stage.address, topic, flags=SIMPLE_LOG))
    await_report(first)
    if stage.kills:
        with stage.killed(stage.coordinator(f"{stage.prefix}classic")):
            await_report(second := advance(2))
            job.kill()
            stage.check_midway(sum(each in reports() for each in (first, second)), ROUNDS, "rounds")
        job.start()
    else:
        await_report(advance(2))
    await_report(last := advance(ROUNDS))

    deleted = f"{stage.prefix}classic"
    stage.admin.delete_consumer_groups([deleted])[deleted].result()
    del last[deleted]
    await_report(last)
    return last
