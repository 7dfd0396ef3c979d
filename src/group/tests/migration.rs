use kafka_protocol::messages::{ConsumerProtocolAssignment, JoinGroupRequest};

use super::requests::*;
use super::rig::{OK, Rig, error};
use crate::config::MigrationPolicy;
use crate::coordination::own;
use crate::types::ErrorCode::*;

fn owning(member_id: &str, partitions: &[i32]) -> JoinGroupRequest {
    join(member_id).with_protocols(vec![offer("range", subscription(&["t"], &[("t", partitions)], b""))])
}

#[test]
fn a_live_group_moves_to_the_consumer_protocol_and_back() {
    let mut rig = Rig::new();
    let t = rig.topics.partitions("t");
    let old = rig.join(3, join(""));
    rig.sync(&old, &[(&old, assignment(&[("t", &[0, 1, 2, 3])]))]);
    let id = old.member_id.clone();

    let new = rig.beat(first_beat("new"));
    assert_eq!((rig.state().as_str(), assigned(&new).unwrap().len()), ("consumer Reconciling", 0));
    rig.restart();
    assert_eq!(rig.heartbeat(heartbeat(&old)), Some(RebalanceInProgress));
    assert_eq!(rig.commit(8, commit_as(&id, old.generation_id, "t", &[(3, 9)])), [OK]);
    let old = rig.join(9, owning(&id, &[0, 1, 2, 3]));
    assert_eq!(rig.sync(&old, &[]).assignment, assignment(&[("t", &[0, 1])]));
    assert_eq!(assigned(&rig.beat(beat("new", new.member_epoch))), None);
    let old = rig.join(9, owning(&id, &[0, 1]));
    rig.sync(&old, &[]);
    assert_eq!(assigned(&rig.beat(beat("new", new.member_epoch))).unwrap(), t[2..]);
    assert_eq!((rig.heartbeat(heartbeat(&old)), rig.state().as_str()), (OK, "consumer Stable"));

    rig.beat(beat("new", -1));
    rig.restart();
    assert_eq!((rig.state().as_str(), rig.offset("t", 3)), ("classic PreparingRebalance", 9));
    assert_eq!(rig.heartbeat(heartbeat(&old)), Some(RebalanceInProgress));
    assert_eq!(rig.join(9, owning(&id, &[0, 1])).leader, id);
}

#[test]
fn a_partition_that_a_cooperative_member_is_giving_up_stays_held_through_the_upgrade() {
    let mut rig = Rig::new();
    let old = rig.join(3, owning("", &[0, 1, 2, 3]));
    rig.sync(&old, &[(&old, assignment(&[("t", &[0, 1])]))]);
    assert_eq!(assigned(&rig.beat(first_beat("new"))).unwrap(), []);
}

#[test]
fn static_members_change_protocol_one_by_one_and_keep_their_partitions() {
    let mut rig = Rig::new();
    let [_, b] = rig.classic_pair([static_join("a", ""), static_join("b", "")]);
    let a = rig.beat(first_beat("a2").with_instance_id(Some(own("a"))));
    assert_eq!(assigned(&a).unwrap(), rig.topics.partitions("t")[..2]);
    let b = rig.join(9, static_join("b", &b.member_id));
    assert_eq!(rig.sync(&b, &[]).assignment, assignment(&[("t", &[2, 3])]));

    rig.beat(beat("a2", -2).with_instance_id(Some(own("a"))));
    let a = rig.join(9, static_join("a", ""));
    assert_eq!(rig.sync(&a, &[]).assignment, assignment(&[("t", &[0, 1])]));
    assert_eq!((rig.heartbeat(heartbeat(&b)), rig.state().as_str()), (OK, "classic Stable"));
}

#[test]
fn an_empty_group_takes_either_protocol_whatever_the_policy() {
    let mut rig = Rig::with(|settings| {
        settings.migration_policy = MigrationPolicy { upgrade: false, downgrade: false }
    });
    rig.commit(8, commit("t", &[(0, 7)]));
    rig.beat(first_beat("new"));
    let old = rig.join(3, join(""));
    rig.beat(beat("new", -1));
    assert_eq!(rig.state(), "consumer Assigning");
    rig.leave(&old.member_id, None);
    assert_eq!(rig.join(3, join("")).generation_id, 1);
    assert_eq!(error(rig.beat(first_beat("new")).error_code), Some(GroupIdNotFound));
    assert_eq!(rig.offset("t", 0), 7);
}

#[test]
fn a_group_that_the_coordinator_cannot_assign_for_stays_classic() {
    let mut with_user_data = vec![0, 0];
    let share = ConsumerProtocolAssignment::default().with_user_data(Some("tasks".into()));
    kafka_protocol::protocol::Encodable::encode(&share, &mut with_user_data, 0).unwrap();
    let cases = [
        (join("").with_protocol_type(own("connect")), assignment(&[])),
        (join("").with_protocols(vec![offer("range", "junk".into())]), assignment(&[])),
        (join(""), with_user_data.into()),
    ];
    for (request, share) in cases {
        let mut rig = Rig::new();
        let old = rig.join(3, request);
        rig.sync(&old, &[(&old, share)]);
        assert_eq!(error(rig.beat(first_beat("new")).error_code), Some(GroupIdNotFound));
        assert_eq!((rig.heartbeat(heartbeat(&old)), rig.state().as_str()), (OK, "classic Stable"));
    }
}
