"""FindCoordinator, and groups of the classic protocol."""

from parity.codec import Message
from parity.groups import Classic, new_group
from parity.requests import TOLERATED
from parity.session import QUIET, Error, Session, case


def protocols(*names: str) -> list[Message]:
    return [{"name": name, "metadata": name.encode()} for name in names]


def describe(s: Session, group: str) -> None:
    s.call("DescribeGroups", groups=[group])


@case
def find_coordinator_in_every_version(s: Session) -> None:
    group = new_group(s)
    for version in s.versions["FindCoordinator"]:
        s.call("FindCoordinator", version, key=group, coordinator_keys=[group, "other", group])
        s.call("FindCoordinator", version, key="", coordinator_keys=[""])
    s.call("FindCoordinator")
    for version in [3, 6]:
        s.call("FindCoordinator", version, key=group, coordinator_keys=[group], key_type=9)


@case
def a_member_joins_and_leaves_in_every_version(s: Session) -> None:
    for version in s.versions["JoinGroup"]:
        member = Classic(s, new_group(s))
        if member.join(version)["error_code"] != Error.NONE:
            member.join(version)
        member.sync({member: b"\0share"}, min(version, s.versions["SyncGroup"][-1]))
        member.heartbeat(min(version, s.versions["Heartbeat"][-1]))
        for _ in ["first", "again"]:
            member.leave(min(version, s.versions["LeaveGroup"][-1]))
        member.heartbeat()
        describe(s, member.group)


@case
def bad_joins(s: Session) -> None:
    faults: dict[str, Message] = {
        "no group": {"group_id": ""},
        "short session": {"session_timeout_ms": 99},
        "long session": {"session_timeout_ms": 1_800_001},
        "unknown member": {"member_id": "stranger"},
        "no protocol type": {"protocol_type": ""},
        "no protocols": {"protocols": []},
    }
    mismatches = {
        "another type": {"protocol_type": "other"},
        "other protocols": {"protocols": protocols("x")},
    }
    for version in [3, 9]:
        for fault in s.each(faults):
            group = new_group(s)
            Classic(s, group).join(version, **fault)
            # Kafka refuses before it has committed the empty group. It answers a heartbeat only afterwards.
            Classic(s, group).heartbeat()
            describe(s, group)
            if fault.keys() & {"protocol_type", "protocols"}:
                difference = "A refused JoinGroup leaves no empty group behind."
                s.differs(difference, error_code=Error.GROUP_ID_NOT_FOUND, group_state="Dead")
        live = Classic(s, new_group(s)).settle()
        for fault in s.each(faults | mismatches):
            Classic(s, live.group).join(version, **fault)
        live.heartbeat()


@case
def bad_syncs_and_heartbeats(s: Session) -> None:
    member = Classic(s, new_group(s)).settle()
    faults: dict[str, Message] = {
        "no group": {"group_id": ""},
        "unknown group": {"group_id": new_group(s)},
        "unknown member": {"member_id": "stranger"},
        "no member": {"member_id": ""},
        "unknown instance": {"group_instance_id": "stranger"},
        "old generation": {"generation_id": 0},
        "future generation": {"generation_id": 2},
    }
    for fault in s.each(faults):
        member.sync({}, **fault)
        member.heartbeat(**fault)
    for kind, name in [("test", "first"), ("other", "first"), ("test", "other")]:
        member.sync({member: b"ignored"}, protocol_type=kind, protocol_name=name)
    member.sync({}, protocol_type=None)
    s.differs(
        TOLERATED, error_code=Error.NONE, protocol_type="test", protocol_name="first", assignment=b"all"
    )


@case
def bad_leaves(s: Session) -> None:
    member = Classic(s, new_group(s), "one").settle()
    strangers = [{"member_id": "stranger"}, {"group_instance_id": "stranger"}, {}]
    for group in s.each({"none": "", "unknown": new_group(s), "live": member.group}):
        s.call("LeaveGroup", 2, group_id=group, member_id="stranger")
        for stranger in [*strangers, {"member_id": "stranger", "group_instance_id": "one"}]:
            s.call("LeaveGroup", group_id=group, members=[stranger])
        s.call("LeaveGroup", group_id=group)
    s.call("LeaveGroup", group_id=member.group, members=[{"group_instance_id": "one"}])
    describe(s, member.group)


@case
def a_second_member_causes_a_rebalance(s: Session) -> None:
    leader = Classic(s, new_group(s), protocols=protocols("a", "b", "c")).settle()
    follower = Classic(s, leader.group, protocols=protocols("b", "d"))
    follower.join()
    describe(s, leader.group)
    follower.ask_to_join()
    leader.await_rebalance()
    s.receive(follower.connection, QUIET)
    describe(s, leader.group)
    leader.sync({})
    leader.join()
    follower.joined()
    describe(s, leader.group)
    follower.heartbeat()
    follower.ask_to_sync({})
    s.receive(follower.connection, QUIET)
    leader.sync({leader: b"everything"})
    s.receive(follower.connection)
    describe(s, leader.group)
    leader.leave()
    follower.heartbeat()
    follower.join()


@case
def rejoining_rebalances_only_for_a_leader_or_a_change(s: Session) -> None:
    leader = Classic(s, new_group(s)).settle()
    follower = Classic(s, leader.group)
    leader.admit(follower)
    leader.join()
    leader.sync({leader: b"1", follower: b"2"})
    follower.sync({})
    follower.join()
    leader.heartbeat()
    follower.ask_to_join(protocols=protocols("first"))
    leader.await_rebalance()
    leader.join()
    follower.joined()
    leader.sync({})
    leader.ask_to_join()
    follower.await_rebalance()


@case
def a_waiting_sync_learns_of_a_new_rebalance(s: Session) -> None:
    leader = Classic(s, new_group(s)).settle()
    follower = Classic(s, leader.group)
    leader.admit(follower)
    follower.ask_to_sync({})
    s.receive(follower.connection, QUIET)
    leader.leave()
    s.receive(follower.connection)


@case
def a_member_that_does_not_rejoin_is_dropped(s: Session) -> None:
    slow = Classic(s, new_group(s), rebalance_timeout_ms=1000).settle()
    Classic(s, slow.group, rebalance_timeout_ms=1000).settle()
    slow.heartbeat()


@case
def a_silent_member_is_dropped(s: Session) -> None:
    member = Classic(s, new_group(s), session_timeout_ms=1000).settle()
    s.until(lambda: not s.call("DescribeGroups", groups=[member.group])["groups"][0]["members"], "the expiry")
    describe(s, member.group)
    member.heartbeat()
    member.join()


@case
def a_pending_member_can_leave(s: Session) -> None:
    member = Classic(s, new_group(s))
    member.join()
    describe(s, member.group)
    member.heartbeat()
    member.leave()
    member.join()


@case
def a_static_member_rejoins_without_a_rebalance_and_fences_its_old_self(s: Session) -> None:
    for version in [5, 8, 9]:
        leader = Classic(s, new_group(s), "one").settle()
        follower = Classic(s, leader.group, "two")
        leader.admit(follower)
        leader.sync({leader: b"1", follower: b"2"})
        follower.sync({})
        for old in [follower, leader]:
            new = Classic(s, leader.group, old.instance)
            new.join(version)
            new.sync({})
            new.heartbeat()
            old.heartbeat()
            old.sync({})
            old.join(version)
            old.leave()
        describe(s, leader.group)
