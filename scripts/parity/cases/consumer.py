"""Groups of the consumer protocol (KIP-848), and moving between the protocols."""

from parity.codec import Message
from parity.groups import Classic, Consumer, assignment, commit, committed, new_group, subscription
from parity.requests import delete_topic
from parity.session import MISSING, Session, Topic, case


def describe(s: Session, group: str) -> None:
    s.call("ConsumerGroupDescribe", group_ids=[group])


def classic_consumer(s: Session, group: str, topic: Topic) -> Classic:
    protocols = [{"name": "range", "metadata": subscription(topic)}]
    return Classic(s, group, protocol_type="consumer", protocols=protocols)


@case
def a_member_joins_and_leaves_in_every_version(s: Session) -> None:
    topic = s.topic(3)
    for version in s.versions["ConsumerGroupHeartbeat"]:
        member = Consumer(s, new_group(s), version=version)
        member.join(topic, MISSING, rack_id="rack")
        member.acknowledge()
        member.beat()
        s.call("ConsumerGroupDescribe", version, group_ids=[member.group], include_authorized_operations=True)
        member.beat(member_epoch=-1)
        describe(s, member.group)
        member.beat(member_epoch=-1)


@case
def a_member_may_subscribe_to_nothing(s: Session) -> None:
    member = Consumer(s, new_group(s))
    member.join()
    member.beat()


@case
def the_heartbeat_interval(s: Session) -> None:
    Consumer(s, new_group(s)).join(s.topic(), keep=None)
    difference = "Members of a KIP-848 group that has just changed are called back sooner."
    s.differs(difference, heartbeat_interval_ms=500)


@case
def bad_heartbeats(s: Session) -> None:
    topic = s.topic()
    joins: dict[str, Message] = {
        "no group": {"group_id": ""},
        "blank group": {"group_id": " "},
        "no member": {"member_id": ""},
        "empty instance": {"instance_id": ""},
        "empty rack": {"rack_id": ""},
        "no rebalance timeout": {"rebalance_timeout_ms": -1},
        "null partitions": {"topic_partitions": None},
        "owns partitions": {"topic_partitions": [{"topic_id": topic.id, "partitions": [0]}]},
        "no subscription": {"subscribed_topic_names": None},
        "unknown assignor": {"server_assignor": "other"},
        "bad regex": {"subscribed_topic_regex": "("},
        "epoch -3": {"member_epoch": -3},
        "static leave without an instance": {"member_epoch": -2},
        "unknown group": {"member_epoch": 1},
        "leaving an unknown group": {"member_epoch": -1},
    }
    for fault in s.each(joins):
        Consumer(s, new_group(s)).join(topic, **fault)
    member = Consumer(s, new_group(s))
    member.join(topic)
    member.beat(member_epoch=member.epoch + 1)
    member.beat(member_id="stranger")
    member.beat(instance_id="stranger")
    member.beat()


@case
def a_partition_moves_only_once_its_owner_lets_go(s: Session) -> None:
    topic, group = s.topic(2), new_group(s)
    first, second = Consumer(s, group, 1), Consumer(s, group, 2)
    first.join(topic, server_assignor="range")
    second.join(topic, server_assignor="range")
    describe(s, group)
    everything, old_epoch = first.assigned, first.epoch
    first.beat()
    first.beat(topic_partitions=everything)
    second.beat()
    first.acknowledge()
    second.beat()
    describe(s, group)
    first.beat(member_epoch=old_epoch, topic_partitions=first.assigned)
    first.beat(member_epoch=old_epoch, topic_partitions=everything)
    first.beat(member_epoch=old_epoch)
    first.beat(member_epoch=-1)
    second.beat()


@case
def the_assignment_follows_subscriptions_and_topics(s: Session) -> None:
    first, second, member = s.topic(), s.topic(), Consumer(s, new_group(s))
    member.join(first)
    member.beat(subscribed_topic_names=[second.name])
    member.acknowledge()
    s.call(
        "CreatePartitions", topics=[{"name": second.name, "count": 3, "assignments": None}], timeout_ms=10_000
    )
    member.beat()
    delete_topic(s, second)
    member.beat()
    member.acknowledge()
    member.join(first)


@case
def a_regex_matches_whole_names(s: Session) -> None:
    topic, member = s.topic(2), Consumer(s, new_group(s))
    s.topic(name=f"{topic.name}-longer")
    # Kafka resolves a regex in the background, which takes an epoch of its own.
    with s.unrecorded():
        member.join(subscribed_topic_regex=f"{topic.name[:-1]}[0-9]")
    s.until(lambda: bool(member.beat() and member.assigned), "an assignment")
    s.note(assigned=member.assigned)


@case
def a_static_member_keeps_its_partitions_while_away(s: Session) -> None:
    topic, group = s.topic(2), new_group(s)
    old, new = Consumer(s, group, 1), Consumer(s, group, 2)
    old.join(topic, instance_id="one")
    new.join(topic, instance_id="one")
    new.beat(member_epoch=old.epoch, instance_id="one")
    epoch = old.epoch
    old.beat(member_epoch=-2, instance_id="one")
    describe(s, group)
    new.join(topic, instance_id="one")
    old.beat(member_epoch=epoch, instance_id="one")
    s.call("LeaveGroup", group_id=group, members=[{"group_instance_id": "one"}])
    describe(s, group)


@case
def commits_and_fetches_check_the_member_epoch(s: Session) -> None:
    topic, member = s.topic(), Consumer(s, new_group(s))
    member.join(topic)
    claims = {
        "right": (member.id, member.epoch),
        "old": (member.id, member.epoch - 1),
        "future": (member.id, member.epoch + 1),
        "stranger": ("stranger", member.epoch),
        "no member": ("", -1),
    }
    for name, epoch in s.each(claims):
        for version in [8, 9]:
            commit(s, member.group, topic, version=version, member=name, generation=epoch)
        committed(s, member.group, member_id=name or None, member_epoch=epoch)


@case
def each_protocol_describes_only_its_own_groups(s: Session) -> None:
    topic, member, classic = s.topic(), Consumer(s, new_group(s)), Classic(s, new_group(s)).settle()
    member.join(topic)
    groups = [member.group, classic.group, new_group(s), ""]
    s.call("ConsumerGroupDescribe", group_ids=groups)
    for version in [5, 6]:
        s.call("DescribeGroups", version, groups=groups)
    Consumer(s, classic.group).join(topic)
    Classic(s, member.group).join()


@case
def a_live_group_moves_between_the_protocols(s: Session) -> None:
    topic, other = s.topic(), s.topic()
    classic = classic_consumer(s, new_group(s), topic).settle(assignment(topic, 0))
    member = Consumer(s, classic.group)
    member.join(other)
    describe(s, classic.group)
    classic.heartbeat()
    classic.join()
    classic.sync({})
    classic.heartbeat()
    commit(s, classic.group, topic, member=classic.id, generation=classic.generation)
    member.beat(member_epoch=-1)
    classic.heartbeat()
    classic.join()
    describe(s, classic.group)


@case
def an_empty_group_takes_either_protocol_and_keeps_its_offsets(s: Session) -> None:
    topic, member = s.topic(), Consumer(s, new_group(s))
    commit(s, member.group, topic)
    member.join(topic)
    member.beat(member_epoch=-1)
    classic_consumer(s, member.group, topic).settle(assignment(topic, 0))
    committed(s, member.group)
