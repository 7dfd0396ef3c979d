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
def replicas_move_only_to_a_directory_that_the_node_has(s: Session) -> None:
    known = {"name": s.topic().name, "partitions": [0]}
    with s.unrecorded():
        [own] = s.call("DescribeLogDirs", topics=[])["results"]
    for version in s.versions["AlterReplicaLogDirs"]:
        s.call("AlterReplicaLogDirs", version, dirs=[{"path": own["log_dir"], "topics": [known]}])
        s.call("AlterReplicaLogDirs", version, dirs=[{"path": "/elsewhere", "topics": [known]}])
    missing = {"name": MISSING.name, "partitions": [0]}
    s.call("AlterReplicaLogDirs", dirs=[{"path": own["log_dir"], "topics": [missing]}])


@case
def a_lone_node_is_its_own_quorum(s: Session) -> None:
    def members(reply: Message) -> Message:
        [quorum] = reply["topics"][0]["partitions"]
        voters = [voter["replica_id"] for voter in quorum["current_voters"]]
        return {"error": quorum["error_code"], "leader": quorum["leader_id"], "voters": voters}

    topics = [{"topic_name": "__cluster_metadata", "partitions": [{"partition_index": 0}]}]
    for version in s.versions["DescribeQuorum"]:
        s.call("DescribeQuorum", version, keep=members, topics=topics)


@case
def another_cluster_cannot_change_the_voters(s: Session) -> None:
    def error(reply: Message) -> Message:
        return {"error": reply["error_code"]}

    for api in ("AddRaftVoter", "RemoveRaftVoter"):
        for version in s.versions[api]:
            s.call(api, version, keep=error, cluster_id="AAAAAAAAAAAAAAAAAAAAAQ", voter_id=7)


@case
def an_unknown_broker_cannot_be_unregistered(s: Session) -> None:
    for broker in s.each({"unknown": 7, "negative": -1}):
        s.call("UnregisterBroker", broker_id=broker)
