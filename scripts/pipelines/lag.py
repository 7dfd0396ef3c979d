"""A monitor follows `__consumer_offsets`, and must report the lag that each kind of group was given."""

import contextlib
import re
from collections.abc import Iterator, Sequence

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from pipelines.build import SIMPLE_LOG, classpath, java
from pipelines.stage import PARTITIONS, PATIENCE, Input, Record, Stage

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


@contextlib.contextmanager
def committing(stage: Stage, topic: str, group: str) -> Iterator[None]:
    """The group keeps committing offsets of the first round, for as long as the block lasts."""
    with consumer(stage, group) as reader:

        def commit(chosen: Sequence[int]) -> None:
            for offset in chosen:
                # A commit may fail when its coordinator dies. The next one takes its place.
                with contextlib.suppress(KafkaException):
                    reader.commit(offsets=offsets(topic, offset), asynchronous=False)

        with Input([*range(PART)] * PART, commit).trickling():
            yield


def run(stage: Stage) -> object:
    topic, busy = stage.topic("orders"), f"{stage.prefix}busy"

    def advance(number: int) -> dict[str, int]:
        """Writes a round, lets each group read some of it, and returns their lags."""
        stage.feed(topic, (Record(None, "order", 0, each) for each in range(PARTITIONS) for _ in range(PART)))
        behind = {"classic": 10 + number, "consumer": 20 + number, "transactional": 30 + number}
        commit_in_transaction(stage, topic, number * PART - behind["transactional"])
        for protocol in PROTOCOLS:
            commit_as_member(stage, topic, protocol, number * PART - behind[protocol])
        return {stage.prefix + group: PARTITIONS * records for group, records in behind.items()}

    def report() -> dict[str, int]:
        last = "".join(re.findall(r"^lag \{(.*)\}$", job.output(), re.M)[-1:])
        return {group: int(lag) for group, lag in re.findall(r"([\w-]+)=(-?\d+)", last)}

    def await_report(lags: dict[str, int]) -> None:
        """The busy group's lag counts only if `lags` has it."""
        unchecked = {busy} - lags.keys()
        stage.wait(
            lambda: {group: lag for group, lag in report().items() if group not in unchecked} == lags,
            f"a report of {lags}",
        )
        print(f"  ok the monitor reports {lags}", flush=True)

    def await_busy_commit() -> None:
        before = report().get(busy)
        stage.wait(lambda: report().get(busy) != before, "a report of the busy group's next commit")

    first = advance(1)
    job = stage.start("lag", java("lag", "Lag", stage.address, topic, flags=SIMPLE_LOG))
    await_report(first)
    if stage.kills:
        with committing(stage, topic, "busy"):
            await_busy_commit()
            with stage.killed(stage.coordinator(busy)):
                await_report(advance(2))
                await_busy_commit()
                job.kill()
        job.start()
    else:
        await_report(advance(2))
    last = advance(ROUNDS)
    if stage.kills:
        last[busy] = ROUNDS * PARTITIONS * PART - sum(stage.committed(busy, topic))
    await_report(last)

    deleted = f"{stage.prefix}classic"
    stage.admin.delete_consumer_groups([deleted])[deleted].result()
    del last[deleted]
    await_report(last)
    return last
