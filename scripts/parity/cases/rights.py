"""Each request with no right, and with each single right, as Kafka's StandardAuthorizer judges it."""

from collections.abc import Callable
from typing import Any

from parity.access import (
    ALL,
    ALTER,
    ALTER_CONFIGS,
    CLUSTER,
    CREATE,
    DELETE,
    DENY,
    DESCRIBE,
    DESCRIBE_CONFIGS,
    GROUP,
    IDEMPOTENT_WRITE,
    PREFIXED,
    READ,
    TOPIC,
    TRANSACTION,
    WRITE,
    acl,
    acl_filter,
    guest,
)
from parity.batches import batch
from parity.codec import Message
from parity.groups import Consumer, commit, committed, new_group
from parity.requests import (
    LATEST,
    codes,
    describe_configs,
    fetch,
    fill,
    list_offset,
    metadata,
    produce,
    resource,
)
from parity.session import BROKER, MISSING, Session, Topic, case, new_topic

OPERATIONS = {
    **{
        "read": READ,
        "write": WRITE,
        "create": CREATE,
        "delete": DELETE,
        "alter": ALTER,
        "describe": DESCRIBE,
    },
    **{"describe configs": DESCRIBE_CONFIGS, "alter configs": ALTER_CONFIGS, "all": ALL},
}
REFUSALS = {29, 30, 31, 53}
SHOWN: Message = {"include_topic_authorized_operations": True, "include_cluster_authorized_operations": True}


def refusals(reply: Message) -> Message:
    """For replies that are compared in full elsewhere, or that differ for reasons of their own."""
    return {"refusals": sorted({code for code in codes(reply)["error_codes"] if code in REFUSALS})}


def keeping(keep: Callable[[Message], Message] | None, s: Session) -> Callable[..., Message]:
    def call(api: str, version: int | None = None, **fields: Any) -> Message:
        return s.call(api, version, keep=keep, **fields)

    return call


def ask_about_topic(s: Session, topic: Topic, keep: Callable[[Message], Message] | None = None) -> None:
    call, name = keeping(keep, s), topic.name
    for version in [9, None]:
        produce(s, topic, batch(), version=version)
        fetch(s, topic, version=version)
    list_offset(s, topic, LATEST)
    for version in [0, 8, 12]:
        s.call("Metadata", version, topics=[{"name": name}], **SHOWN if version else {})
    s.call("Metadata", topics=[{"name": None, "topic_id": topic.id}], **SHOWN)
    describe_configs(s, name, ["retention.bytes"])
    call("DescribeTopicPartitions", topics=[{"name": name}])
    call("DescribeProducers", topics=[{"name": name, "partition_indexes": [0]}])
    call("OffsetForLeaderEpoch", topics=[{"topic": name, "partitions": [{"leader_epoch": 0}]}])
    call("DeleteRecords", topics=[{"name": name, "partitions": [{"offset": 0}]}], timeout_ms=10_000)
    patient = {"timeout_ms": 10_000, "validate_only": True}
    call("CreatePartitions", topics=[{"name": name, "count": 2, "assignments": None}], **patient)
    for api in ["AlterConfigs", "IncrementalAlterConfigs"]:
        call(api, resources=[resource(name)], validate_only=True)
    call("CreateTopics", topics=[new_topic(name)], **patient)
    s.call("InitProducerId", keep=refusals, transactional_id=None)
    call("DeleteTopics", topics=[{"name": None, "topic_id": topic.id}], timeout_ms=10_000)
    call("DeleteTopics", 5, topic_names=[name], timeout_ms=10_000)


@case
def a_topic_without_rights_looks_like_a_missing_one(s: Session) -> None:
    topic = s.topic()
    with guest(s):
        for each in s.each({"there": topic, "missing": MISSING}):
            ask_about_topic(s, each)
        metadata(s, s.name(), allow_auto_topic_creation=True)
        s.call("Metadata", topics=None)
        s.call("DescribeTopicPartitions")


@case
def each_right_on_a_topic(s: Session) -> None:
    for operation in s.each(OPERATIONS):
        topic, new = s.topic(), s.name()
        fill(s, topic, batch())
        with guest(s, acl(operation, TOPIC, topic.name), acl(operation, TOPIC, new)):
            s.call("Metadata", topics=None)
            ask_about_topic(s, topic, refusals)
            s.call("Metadata", keep=refusals, topics=[{"name": new}], allow_auto_topic_creation=True)


@case
def making_a_topic_does_not_show_its_settings(s: Session) -> None:
    with guest(s, acl(CREATE, CLUSTER)):
        s.call("CreateTopics", topics=[new_topic(s.name())], timeout_ms=10_000)


@case
def patterns_hosts_and_denials(s: Session) -> None:
    name = s.topic().name
    everything = acl(ALL, TOPIC, name)
    variants = {
        "prefix": [acl(READ, TOPIC, name[:-1], resource_pattern_type=PREFIXED)],
        "whole name as a prefix": [acl(READ, TOPIC, name, resource_pattern_type=PREFIXED)],
        "star as a prefix": [acl(READ, TOPIC, "*", resource_pattern_type=PREFIXED)],
        "any topic": [acl(WRITE, TOPIC, "*")],
        "anyone": [acl(ALTER, TOPIC, name, principal="User:*")],
        "another type of principal": [everything | {"principal": "Group:guest"}],
        **{
            f"from {host}": [everything | {"host": host}]
            for host in ["127.0.0.1", "127.0.0.2", "127.0.0.0/8"]
        },
        "read denied": [everything, acl(READ, TOPIC, "*", permission_type=DENY)],
        "describe denied": [acl(READ, TOPIC, name), acl(DESCRIBE, TOPIC, name, permission_type=DENY)],
        "all denied": [
            everything,
            acl(ALL, TOPIC, name[:3], resource_pattern_type=PREFIXED, permission_type=DENY),
        ],
    }
    for acls in s.each(variants):
        with guest(s, *acls):
            metadata(s, name, **SHOWN)
            s.call("InitProducerId", keep=refusals, transactional_id=None)


def ask_about_group(s: Session, group: str, topic: Topic, keep: Callable[[Message], Message] | None) -> None:
    call, member = keeping(keep, s), {"group_id": group, "member_id": "nobody"}
    call("FindCoordinator", 3, key=group)
    call("FindCoordinator", coordinator_keys=[group])
    call("JoinGroup", **member, session_timeout_ms=10_000, protocol_type="consumer")
    call("SyncGroup", 4, **member)
    call("Heartbeat", **member)
    call("LeaveGroup", 2, **member)
    call("ConsumerGroupHeartbeat", **member, member_epoch=5, subscribed_topic_names=[topic.name])
    call("ConsumerGroupDescribe", group_ids=[group])
    s.call("DescribeGroups", groups=[group], include_authorized_operations=True)
    s.call("ListGroups")
    for version in [8, None]:
        commit(s, group, topic, version=version)
    for version in [1, 7, 9, None]:
        committed(s, group, {topic: [0]}, version)
    for version in [7, 9, None]:
        committed(s, group, None, version)
    call(
        "OffsetDelete", group_id=group, topics=[{"name": topic.name, "partitions": [{"partition_index": 0}]}]
    )
    call("DeleteGroups", groups_names=[group])


@case
def each_right_on_a_group(s: Session) -> None:
    topic = s.topic()
    for operation in s.each({"none": WRITE, "read": READ, "describe": DESCRIBE, "delete": DELETE}):
        for on_topic in s.each({"no topic": CREATE, "topic described": DESCRIBE, "topic read": READ}):
            group = new_group(s)
            with s.unrecorded():
                commit(s, group, topic)
            rights = [acl(operation, GROUP, group)] if operation != WRITE else []
            with guest(s, *rights, acl(on_topic, TOPIC, topic.name)):
                ask_about_group(s, group, topic, refusals if rights else None)


@case
def a_regex_takes_only_topics_that_may_be_described(s: Session) -> None:
    topic, member = s.topic(2), Consumer(s, new_group(s))
    s.topic(name=f"{topic.name}-hidden")
    with guest(s, acl(READ, GROUP, member.group), acl(READ, TOPIC, topic.name)):
        with s.unrecorded():
            member.join(subscribed_topic_regex=f"{topic.name}.*")
        s.until(lambda: bool(member.beat() and member.assigned), "an assignment")
        with s.unrecorded():
            described = s.call("ConsumerGroupDescribe", group_ids=[member.group])["groups"][0]
        s.note(assigned=member.assigned, error_code=described["error_code"])


def ask_about_cluster(s: Session, topic: Topic, keep: Callable[[Message], Message] | None) -> None:
    call = keeping(keep, s)
    s.call("DescribeCluster", include_cluster_authorized_operations=True)
    s.call("Metadata", 10, topics=[], **SHOWN)
    s.call("InitProducerId", keep=refusals, transactional_id=None)
    call("DescribeConfigs", resources=[resource("1", BROKER, configuration_keys=["node.id"])])
    for api in ["AlterConfigs", "IncrementalAlterConfigs"]:
        call(api, resources=[resource("", BROKER)], validate_only=True)
    call("DescribeAcls", **acl_filter())
    call("CreateAcls", creations=[acl(READ, TOPIC, topic.name, principal="User:other")])
    call("DeleteAcls", filters=[acl_filter(principal_filter="User:other")])
    call("AlterUserScramCredentials", deletions=[{"name": "missing", "mechanism": 1}])
    call("DescribeUserScramCredentials", users=[{"name": "missing"}])
    call("AlterClientQuotas", entries=[{"entity": [{"entity_type": "user", "entity_name": "missing"}]}])
    call("ElectLeaders", topic_partitions=[{"topic": topic.name, "partitions": [0]}], timeout_ms=10_000)
    call("UnregisterBroker", broker_id=99)
    call("CreateTopics", topics=[new_topic(s.name())], timeout_ms=10_000, validate_only=True)
    call("DeleteTopics", topics=[{"name": MISSING.name}], timeout_ms=10_000)
    moves = [{"path": "/missing", "topics": [{"name": topic.name, "partitions": [0]}]}]
    call("AlterReplicaLogDirs", dirs=moves)
    for api in ["AlterPartitionReassignments", "ListPartitionReassignments"]:
        call(api, timeout_ms=10_000)
    for api in ["DescribeLogDirs", "ListConfigResources", "DescribeClientQuotas", "DescribeQuorum"]:
        call(api)


@case
def each_right_on_the_cluster(s: Session) -> None:
    topic = s.topic()
    with guest(s):
        ask_about_cluster(s, topic, None)
    for operation in s.each(OPERATIONS | {"idempotent write": IDEMPOTENT_WRITE}):
        with guest(s, acl(operation, CLUSTER)):
            ask_about_cluster(s, topic, refusals)


@case
def each_right_on_a_transaction(s: Session) -> None:
    topic, group, name = s.topic(), new_group(s), s.name()
    write, on_group = acl(WRITE, TRANSACTION, name), acl(READ, GROUP, group)
    variants = {
        "none": [],
        "describe": [acl(DESCRIBE, TRANSACTION, name)],
        "write": [write],
        "group": [write, on_group],
        "topic": [write, on_group, acl(ALL, TOPIC, topic.name)],
    }
    producer = {"transactional_id": name, "producer_id": 1, "producer_epoch": 0}
    for acls in s.each(variants):
        with guest(s, *acls):
            call = keeping(refusals if acls else None, s)
            call("FindCoordinator", key_type=1, coordinator_keys=[name])
            added = {f"v3and_below_{key}": value for key, value in producer.items()}
            call(
                "AddPartitionsToTxn",
                3,
                **added,
                v3and_below_topics=[{"name": topic.name, "partitions": [0]}],
            )
            call("AddPartitionsToTxn")
            call("AddOffsetsToTxn", **producer, group_id=group)
            offsets = [{"name": topic.name, "partitions": [{"committed_offset": 1}]}]
            call("TxnOffsetCommit", 4, **producer, group_id=group, topics=offsets)
            call("EndTxn", **producer)
            call("DescribeTransactions", transactional_ids=[name])
            call("ListTransactions", producer_id_filters=[1])
            call("WriteTxnMarkers", markers=[{"topics": [{"name": topic.name, "partition_indexes": [0]}]}])
