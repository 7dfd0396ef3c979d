"""Drives confluent-kafka, which wraps librdkafka."""

# The client is installed only in the harness's cache.
# mypy: disable-error-code="import-not-found"

from typing import Any

import confluent_kafka as kafka
from confluent_kafka import admin as api

from interop.drivers.python.driver_loop import ADDRESS, LIBRDKAFKA, MODE, commands, input_closed, say

COMMON: dict[str, Any] = {"bootstrap.servers": ADDRESS, "client.id": "driver"}
COMMON |= dict(line.split("=", 1) for line in LIBRDKAFKA)


def produce(topic: str, codec: str, idempotent: str, *records: str) -> None:
    producer = kafka.Producer({**COMMON, "compression.type": codec, "enable.idempotence": idempotent})
    outcomes: list[object] = []
    for record in records:
        key, value, name, text = record.split(",")
        producer.produce(
            topic, value, key, headers=[(name, text)], on_delivery=lambda error, _: outcomes.append(error)
        )
    producer.flush()
    if outcomes != [None] * len(records):
        raise RuntimeError(outcomes)


def consume(topic: str, group: str, limit: str) -> None:
    own = {"group.id": group, "group.protocol": MODE, "auto.offset.reset": "earliest"}
    consumer = kafka.Consumer({**COMMON, **own, "enable.auto.commit": False})
    consumer.subscribe(
        [topic],
        on_assign=lambda _, moved: say("assigned", *(each.partition for each in moved)),
        on_revoke=lambda _, moved: say("revoked", *(each.partition for each in moved)),
    )
    closed, left = input_closed(), int(limit)
    while left and not closed.is_set():
        if (record := consumer.poll(0.1)) is None:
            continue
        if record.error():
            raise kafka.KafkaException(record.error())
        [(name, text)] = dict(record.headers() or []).items()
        assert isinstance(text, bytes)
        fields = b",".join([record.key() or b"", record.value() or b"", name.encode(), text])
        say("record", record.partition(), record.offset(), fields.decode())
        left -= 1
        try:
            consumer.commit(message=record, asynchronous=False)
        except kafka.KafkaException as error:
            say("uncommitted", error)
    consumer.close()


def only(futures: dict[Any, Any]) -> Any:
    [future] = futures.values()
    return future.result()


def administer(words: list[str]) -> None:
    admin = api.AdminClient(COMMON)
    match words:
        case ["create", topic, count, name, value]:
            only(admin.create_topics([api.NewTopic(topic, int(count), config={name: value})]))
        case ["partitions", topic]:
            for partition in only(admin.describe_topics(kafka.TopicCollection([topic]))).partitions:
                say(partition.id, partition.leader.id)
        case ["settings", topic]:
            for entry in only(admin.describe_configs([api.ConfigResource("topic", topic)])).values():
                say(entry.name, entry.value)
        case ["alter", topic, name, value]:
            entry = api.ConfigEntry(name, value, incremental_operation=api.AlterConfigOpType.SET)
            resource = api.ConfigResource("topic", topic, incremental_configs=[entry])
            only(admin.incremental_alter_configs([resource]))
        case ["grow", topic, count]:
            only(admin.create_partitions([api.NewPartitions(topic, int(count))]))
        case ["delete", topic]:
            only(admin.delete_topics([topic]))
        case ["groups"]:
            for listed in admin.list_consumer_groups().result().valid:
                say(listed.group_id)
        case ["members", group]:
            described = only(admin.describe_consumer_groups([group]))
            for member in described.members:
                owned = (each.partition for each in member.assignment.topic_partitions)
                say(described.state.name, member.client_id, *owned)
        case ["offsets", group, _]:
            found = only(admin.list_consumer_group_offsets([kafka.ConsumerGroupTopicPartitions(group)]))
            for each in found.topic_partitions:
                say(each.partition, each.offset)
        case ["delete-group", group]:
            only(admin.delete_consumer_groups([group]))
        case _:
            raise ValueError(words)


for command in commands():
    match command:
        case ["produce", *arguments]:
            produce(*arguments)
        case ["consume", *arguments]:
            consume(*arguments)
        case _:
            administer(command)
