"""Reassignments, elections and unregistering, as far as one node can show them."""

from parity.codec import Message
from parity.session import MISSING, Session, case


def move(s: Session, name: str, replicas: list[int] | None, index: int = 0, **fields: object) -> None:
    topics = [{"name": name, "partitions": [{"partition_index": index, "replicas": replicas}]}]
    s.call("AlterPartitionReassignments", None, None, topics=topics, **fields)


def elect(s: Session, version: int | None, kind: int, *topics: Message) -> None:
    s.call("ElectLeaders", version, election_type=kind, topic_partitions=list(topics))


@case
def a_move_to_the_same_replicas_is_done_at_once(s: Session) -> None:
    name = s.topic(2).name
    topics = [{"name": name, "partitions": [{"partition_index": each, "replicas": [1]} for each in (1, 0)]}]
    for version in s.versions["AlterPartitionReassignments"]:
        s.call("AlterPartitionReassignments", version, topics=topics)
    move(s, name, [1], allow_replication_factor_change=False)
    asked = [{"name": each, "partition_indexes": [0, 9]} for each in (name, MISSING.name)]
    for listed in s.each({"all": None, "none": [], "some": asked}):
        s.call("ListPartitionReassignments", topics=listed)


@case
def impossible_moves_are_refused(s: Session) -> None:
    name = s.topic().name
    for replicas in s.each({"cancel": None, "empty": [], "unknown": [7], "negative": [-1], "twice": [1, 1]}):
        move(s, name, replicas)
    move(s, name, [1], index=1)
    move(s, name, [1], index=-1)
    move(s, MISSING.name, [1])


@case
def a_lone_node_needs_no_election(s: Session) -> None:
    known = {"topic": s.topic(2).name, "partitions": [0, 1, 2, -1]}
    for version in s.versions["ElectLeaders"]:
        elect(s, version, 0, known, {"topic": MISSING.name, "partitions": [0]})
    for kind in s.each({"unclean": 1, "unknown": 9}):
        elect(s, None, kind, known)
    elect(s, None, 0)

    def results(reply: Message) -> Message:
        return {
            "results": [it for each in reply["replica_election_results"] for it in each["partition_result"]]
        }

    s.call("ElectLeaders", keep=results, topic_partitions=None)


@case
def an_unknown_broker_cannot_be_unregistered(s: Session) -> None:
    for broker in s.each({"unknown": 7, "negative": -1}):
        s.call("UnregisterBroker", broker_id=broker)
