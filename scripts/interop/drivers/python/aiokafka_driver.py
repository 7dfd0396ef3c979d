"""Drives aiokafka."""

# The client is installed only in the harness's cache.
# mypy: disable-error-code="import-not-found,import-untyped", allow-subclassing-any

import asyncio
import os
import ssl
from typing import Any

import aiokafka as kafka
from aiokafka import admin as api
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment

from interop.drivers.python.driver_loop import ADDRESS, commands, input_closed, say

COMMON: dict[str, Any] = {"bootstrap_servers": ADDRESS, "client_id": "driver"}
if authority := os.environ.get("DRIVER_AUTHORITY"):
    COMMON |= {
        "security_protocol": "SASL_SSL",
        "ssl_context": ssl.create_default_context(cafile=authority),
        "sasl_mechanism": "SCRAM-SHA-512",
        "sasl_plain_username": os.environ["DRIVER_USER"],
        "sasl_plain_password": os.environ["DRIVER_PASSWORD"],
    }


async def produce(topic: str, codec: str, idempotent: str, *records: str) -> None:
    own = {"compression_type": None if codec == "none" else codec, "enable_idempotence": idempotent == "true"}
    async with kafka.AIOKafkaProducer(**COMMON, **own) as producer:
        sent = []
        for record in records:
            key, value, name, text = record.encode().split(b",")
            sent.append(await producer.send(topic, value, key, headers=[(name.decode(), text)]))
        await asyncio.gather(*sent)


class Listener(kafka.ConsumerRebalanceListener):
    def on_partitions_assigned(self, moved: list[Any]) -> None:
        say("assigned", *(each.partition for each in moved))

    def on_partitions_revoked(self, moved: list[Any]) -> None:
        say("revoked", *(each.partition for each in moved))


async def consume(topic: str, group: str, limit: str) -> None:
    own = {"group_id": group, "auto_offset_reset": "earliest", "enable_auto_commit": False}
    consumer = kafka.AIOKafkaConsumer(**COMMON, **own)
    consumer.subscribe([topic], listener=Listener())
    closed, left = input_closed(), int(limit)
    async with consumer:
        while left and not closed.is_set():
            for partition, [record] in (await consumer.getmany(timeout_ms=100, max_records=1)).items():
                [(name, text)] = record.headers
                fields = b",".join([record.key, record.value, name.encode(), text])
                say("record", record.partition, record.offset, fields.decode())
                left -= 1
                try:
                    await consumer.commit({partition: record.offset + 1})
                except kafka.errors.KafkaError as error:
                    say("uncommitted", type(error).__name__)


async def administer(words: list[str]) -> None:
    admin = api.AIOKafkaAdminClient(**COMMON)
    await admin.start()
    match words:
        case ["create", topic, count, name, value]:
            await admin.create_topics([api.NewTopic(topic, int(count), 1, topic_configs={name: value})])
        case ["partitions", topic]:
            [described] = await admin.describe_topics([topic])
            for partition in described["partitions"]:
                say(partition["partition"], partition["leader"])
        case ["settings", topic]:
            [reply] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
            for entry in reply.to_object()["resources"][0]["config_entries"]:
                say(entry["config_names"], entry["config_value"])
        case ["alter", topic, name, value]:
            await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, topic, {name: value})])
        case ["grow", topic, count]:
            await admin.create_partitions({topic: api.NewPartitions(int(count))})
        case ["delete", topic]:
            await admin.delete_topics([topic])
        case ["groups"]:
            for listed in await admin.list_consumer_groups():
                say(listed[0])
        case ["members", group]:
            [reply] = await admin.describe_consumer_groups([group])
            [described] = reply.to_object()["groups"]
            for member in described["members"]:
                owned = ConsumerProtocolMemberAssignment.decode(member["member_assignment"]).partitions()
                say(described["state"], member["client_id"], *(each.partition for each in owned))
        case ["offsets", group, _]:
            for each, committed in (await admin.list_consumer_group_offsets(group)).items():
                say(each.partition, committed.offset)
        case _:
            raise ValueError(words)
    await admin.close()


for command in commands():
    match command:
        case ["produce", *arguments]:
            asyncio.run(produce(*arguments))
        case ["consume", *arguments]:
            asyncio.run(consume(*arguments))
        case _:
            asyncio.run(administer(command))
