"""Committed offsets, and listing, describing and deleting groups."""

from typing import Any

from parity.codec import Message
from parity.groups import Classic, Consumer, assignment, commit, committed, new_group, subscription
from parity.requests import TOLERATED, codes, delete_topic
from parity.session import MISSING, Session, Topic, case
from parity.transcript import ABSENT


def delete_offsets(s: Session, group: str, *topics: Topic) -> None:
    partitions = [{"partition_index": index} for index in [0, 9]]
    s.call(
        "OffsetDelete", group_id=group, topics=[{"name": t.name, "partitions": partitions} for t in topics]
    )


@case
def offsets_are_committed_and_fetched_in_every_version(s: Session) -> None:
    topic, group = s.topic(3), new_group(s)
    for version in s.versions["OffsetCommit"]:
        first = {"committed_offset": version, "committed_leader_epoch": 4, "committed_metadata": "é"}
        second = {"partition_index": 1, "committed_offset": 9, "committed_metadata": None}
        commit(s, group, topic, first, second, {"partition_index": 3}, version=version)
        commit(s, group, MISSING, version=version)
        committed(s, group)
    for version in s.versions["OffsetFetch"]:
        committed(s, group, {topic: [0, 1, 2, 3], MISSING: [0]}, version)
        committed(s, group, {}, version)
        committed(s, new_group(s), {topic: [0]}, version)
    for version in s.versions["OffsetFetch"][1:]:
        committed(s, group, None, version)
    s.call("OffsetFetch", 1, keep=codes, group_id=group, topics=None)
    s.differs(TOLERATED, outcome=ABSENT, error_codes=[0, 0])


@case
def offset_fetch_is_batched(s: Session) -> None:
    topic, groups = s.topic(), [new_group(s), new_group(s), new_group(s)]
    commit(s, groups[0], topic)
    commit(s, groups[2], topic, {"committed_offset": 7})
    s.call(
        "OffsetFetch", groups=[{"group_id": group, "topics": None} for group in groups], require_stable=True
    )
    s.call("OffsetFetch")


@case
def odd_commits(s: Session) -> None:
    topic, group = s.topic(2), new_group(s)
    commit(
        s,
        group,
        topic,
        {"committed_metadata": "m" * 4096},
        {"partition_index": 1, "committed_metadata": "m" * 4097},
    )
    commit(s, group, topic, {"partition_index": -1})
    committed(s, group)
    commit(s, group, topic, {"committed_offset": 1}, {"committed_offset": -7})
    committed(s, group, {topic: [0, 0, -1]})
    s.call("OffsetCommit", group_id=group)
    commit(s, "", topic)
    committed(s, "", {topic: [0]})


@case
def commits_check_the_member_and_the_generation(s: Session) -> None:
    topic, member = s.topic(), Classic(s, new_group(s), "one").settle()
    claims: dict[str, Message] = {
        "right": {"member": member.id, "generation": 1},
        "old": {"member": member.id, "generation": 0},
        "no generation": {"member": member.id},
        "stranger": {"member": "stranger", "generation": 1},
        "fenced": {"member": "stranger", "generation": 1, "group_instance_id": "one"},
        "no member": {},
    }
    for claim in s.each(claims):
        for version in [8, 9]:
            commit(s, member.group, topic, version=version, **claim)
            commit(s, new_group(s), topic, version=version, **claim)
    other = Classic(s, member.group, "two")
    other.ask_to_join()
    member.await_rebalance()
    commit(s, member.group, topic, member=member.id, generation=1)
    member.join()
    commit(s, member.group, topic, member=member.id, generation=2)


@case
def a_topic_made_again_has_no_offsets(s: Session) -> None:
    old, group = s.topic(), new_group(s)
    commit(s, group, old)
    delete_topic(s, old)
    new = s.topic(name=old.name)
    for version in [9, 10]:
        committed(s, group, None, version)
        committed(s, group, {new: [0]}, version)
    commit(s, group, old)


@case
def offsets_are_deleted_unless_a_member_reads_their_topic(s: Session) -> None:
    read, other = s.topic(), s.topic()
    groups = {kind: new_group(s) for kind in ["empty", "classic", "consumer", "not consumers"]}
    for group in groups.values():
        commit(s, group, read)
        commit(s, group, other)
    protocols = [{"name": "range", "metadata": subscription(read)}]
    Classic(s, groups["classic"], protocol_type="consumer", protocols=protocols).settle(assignment(read, 0))
    Consumer(s, groups["consumer"]).join(read)
    Classic(s, groups["not consumers"]).settle()
    for group in s.each(groups | {"unknown": new_group(s)}):
        delete_offsets(s, group, read, other, MISSING)
        committed(s, group)
    delete_offsets(s, "", read)


def groups_of_every_kind(s: Session) -> list[str]:
    topic, groups = s.topic(), [new_group(s) for _ in range(5)]
    with s.unrecorded():
        commit(s, groups[0], topic)
        Classic(s, groups[1], "one").settle()
        Classic(s, groups[2]).settle().leave()
        Consumer(s, groups[3]).join(topic)
        gone = Consumer(s, groups[4])
        gone.join(topic)
        gone.beat(member_epoch=-1)
    return groups


@case
def list_groups_in_every_version(s: Session) -> None:
    groups = groups_of_every_kind(s)

    def listed(version: int | None = None, **filters: Any) -> None:
        def ours(reply: Message) -> Message:
            return reply | {"groups": [each for each in reply["groups"] if each["group_id"] in groups]}

        s.call("ListGroups", version, keep=ours, **filters)

    for version in s.versions["ListGroups"]:
        listed(version)
    for states in [["Stable"], ["EMPTY", " stable "], ["other"]]:
        listed(states_filter=states)
    for types in [["classic"], ["Consumer"], ["share"], ["other"]]:
        listed(types_filter=types)
    listed(states_filter=["Empty"], types_filter=["consumer"])


@case
def describe_groups_in_every_version(s: Session) -> None:
    groups = [*groups_of_every_kind(s), new_group(s)]
    for version in s.versions["DescribeGroups"]:
        s.call("DescribeGroups", version, groups=groups, include_authorized_operations=version != 4)
    s.call("DescribeGroups")


@case
def delete_groups_in_every_version(s: Session) -> None:
    for version in s.versions["DeleteGroups"]:
        groups = [*groups_of_every_kind(s), new_group(s)]
        for _ in ["first", "again"]:
            s.call("DeleteGroups", version, groups_names=groups)
        committed(s, groups[0])
    s.call("DeleteGroups")
