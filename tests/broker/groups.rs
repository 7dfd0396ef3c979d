//! Consumer groups, in both protocols.

use std::collections::BTreeSet;
use std::io::Read;
use std::net::Shutdown;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kafka_protocol::messages::describe_groups_response::DescribedGroup;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::{DescribeGroupsRequest, FindCoordinatorRequest, GroupId, JoinGroupRequest};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance};
use rdkafka::{ClientContext, Message, Offset};
use rustix::process::Signal;

use crate::harness::librdkafka::{commit, committed, config};
use crate::harness::requests::{batch, offsets, produce, text};
use crate::harness::{Broker, wait_until};

const PARTITIONS: i32 = 6;
const EAGER: &[&str] = &["partition.assignment.strategy=range", "heartbeat.interval.ms=100"];
const COOPERATIVE: &[&str] =
    &["partition.assignment.strategy=cooperative-sticky", "heartbeat.interval.ms=100"];
const KIP_848: &[&str] = &["group.protocol=consumer"];

/// What the members of one group have been told.
#[derive(Default)]
struct Ledger {
    owned: BTreeSet<i32>,
    owned_twice: Vec<i32>,
    revoked: usize,
}

#[derive(Clone, Default)]
struct Witness(Arc<Mutex<Ledger>>);

impl ClientContext for Witness {}

impl ConsumerContext for Witness {
    fn pre_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance) {
        let ledger = &mut *self.0.lock().unwrap();
        match rebalance {
            Rebalance::Assign(list) => {
                let assigned = list.elements().into_iter().map(|each| each.partition());
                ledger.owned_twice.extend(assigned.filter(|&index| !ledger.owned.insert(index)));
            }
            Rebalance::Revoke(list) => {
                ledger.owned.retain(|&index| list.find_partition("t", index).is_none());
                ledger.revoked += list.count();
            }
            Rebalance::Error(_) => {}
        }
    }
}

/// The group `g`, which reads the topic `t`. The members go before the broker does.
struct Group {
    members: Vec<BaseConsumer<Witness>>,
    witness: Witness,
    rounds: i64,
    broker: Broker,
}

impl Group {
    fn new() -> Self {
        let broker = Broker::with(&["group.consumer.heartbeat.interval.ms=100"]);
        broker.connect().create_topic("t", PARTITIONS, &[]);
        Self { members: Vec::new(), witness: Witness::default(), rounds: 0, broker }
    }

    fn join(&mut self, settings: &[&str]) {
        let usual =
            ["group.id=g", "enable.auto.commit=false", "auto.offset.reset=earliest", "fetch.wait.max.ms=50"];
        let config = config(&self.broker, &[&usual, settings].concat());
        let member: BaseConsumer<_> = config.create_with_context(self.witness.clone()).unwrap();
        member.subscribe(&["t"]).unwrap();
        self.members.push(member);
    }

    /// Lets every member act, and returns the partitions and offsets of the records that they got.
    fn poll(&self) -> Vec<(i32, i64)> {
        // The errors are those of a broker that is down for a moment.
        let messages = self.members.iter().filter_map(|member| member.poll(Duration::from_millis(1))?.ok());
        messages.map(|message| (message.partition(), message.offset())).collect()
    }

    /// Waits for even shares. Then each partition gets a record, which is read once and committed.
    #[track_caller]
    fn settle_and_work(&mut self) {
        let share = PARTITIONS as usize / self.members.len();
        wait_until("the shares are even", || {
            assert_eq!(self.poll(), [], "committed records are not read again");
            self.members.iter().all(|member| member.assignment().unwrap().count() == share)
        });
        let request = produce("t", -1, (0..PARTITIONS).map(|index| (index, batch("x"))));
        assert_eq!(offsets(&self.broker.connect().call(&request)), [Ok(self.rounds); PARTITIONS as usize]);
        let mut read = Vec::new();
        wait_until("the records are read", || {
            read.extend(self.poll());
            read.len() >= PARTITIONS as usize
        });
        read.sort();
        assert_eq!(read, Vec::from_iter((0..PARTITIONS).map(|index| (index, self.rounds))));
        for member in &self.members {
            wait_until("the commit is taken", || member.commit_consumer_state(CommitMode::Sync).is_ok());
        }
        assert_eq!(self.witness.0.lock().unwrap().owned_twice, [0; 0]);
        self.rounds += 1;
    }

    /// How many partitions have been taken from members since this was last asked.
    fn take_revoked(&self) -> usize {
        std::mem::take(&mut self.witness.0.lock().unwrap().revoked)
    }
}

/// Grows a group to three and shrinks it again. Returns how many partitions the second member's arrival revoked.
fn grow_and_shrink(settings: &[&str]) -> usize {
    let mut group = Group::new();
    let revoked = [(); 3].map(|()| {
        group.join(settings);
        group.settle_and_work();
        group.take_revoked()
    });
    for _ in 0..2 {
        group.members.remove(0);
        group.settle_and_work();
    }
    revoked[1]
}

#[test]
fn an_eager_group_deals_all_partitions_anew() {
    assert_eq!(grow_and_shrink(EAGER), 6);
}

#[test]
fn a_cooperative_group_moves_only_what_it_must() {
    assert_eq!(grow_and_shrink(COOPERATIVE), 3);
}

#[test]
fn a_kip_848_group_moves_only_what_it_must() {
    assert_eq!(grow_and_shrink(KIP_848), 3);
    assert_eq!(grow_and_shrink(&[KIP_848[0], "group.remote.assignor=range"]), 3);
}

#[test]
fn a_live_group_moves_between_the_protocols() {
    let mut group = Group::new();
    group.join(COOPERATIVE);
    group.settle_and_work();
    for settings in [KIP_848, COOPERATIVE] {
        group.join(settings);
        group.settle_and_work();
        group.members.remove(0);
        group.settle_and_work();
    }
}

#[test]
fn a_static_member_returns_without_a_rebalance() {
    for protocol in [EAGER, KIP_848] {
        let mut group = Group::new();
        let [stays, returns] =
            ["group.instance.id=a", "group.instance.id=b"].map(|id| [protocol, &[id]].concat());
        for settings in [&stays, &returns] {
            group.join(settings);
            group.settle_and_work();
        }
        group.members.pop();
        group.take_revoked();
        group.join(&returns);
        group.settle_and_work();
        assert_eq!(group.take_revoked(), 0, "{protocol:?}");
    }
}

#[test]
fn a_group_survives_kill_9_without_a_rebalance() {
    for protocol in [EAGER, KIP_848] {
        let mut group = Group::new();
        for _ in 0..2 {
            group.join(protocol);
            group.settle_and_work();
        }
        group.take_revoked();
        group.broker.cores = 3;
        group.broker.kill_and_restart();
        group.settle_and_work();
        assert_eq!(group.take_revoked(), 0, "{protocol:?}");
    }
}

#[test]
fn committed_offsets_survive_restarts_but_not_their_topic() {
    let mut broker = Broker::new();
    broker.connect().create_topic("t", 1, &[]);
    let groups = [("a", 3), ("b", 5), ("c", 8)];
    groups.iter().for_each(|&(group, offset)| commit(&broker, group, "t", offset));
    for end in [Broker::kill, |broker: &mut Broker| broker.stop(Signal::TERM)] {
        end(&mut broker);
        broker.start();
        for (group, offset) in groups {
            assert_eq!(committed(&broker, group, "t"), Offset::Offset(offset));
        }
    }
    broker.connect().delete_topic("t");
    broker.connect().create_topic("t", 1, &[]);
    assert_eq!(committed(&broker, "a", "t"), Offset::Invalid);
    broker.kill_and_restart();
    assert_eq!(committed(&broker, "b", "t"), Offset::Invalid);
}

fn describe(broker: &Broker) -> DescribedGroup {
    let request = DescribeGroupsRequest::default().with_groups(vec![GroupId(text("g"))]);
    broker.connect().call(&request).groups.remove(0)
}

#[test]
fn a_waiting_join_holds_up_nobody_and_ends_with_its_connection() {
    let mut broker = Broker::with(&["group.initial.rebalance.delay.ms=3600000"]);
    let find = FindCoordinatorRequest::default().with_key(text("g"));
    wait_until("the coordinator is ready", || {
        broker.connect().call(&find).error_code == 0 && describe(&broker).error_code == 0
    });
    let join = JoinGroupRequest::default()
        .with_group_id(GroupId(text("g")))
        .with_session_timeout_ms(1_800_000)
        .with_rebalance_timeout_ms(3_600_000)
        .with_protocol_type(text("test"))
        .with_protocols(vec![JoinGroupRequestProtocol::default().with_name(text("any"))]);
    let (mut leaves, mut stays) = (broker.connect(), broker.connect());
    leaves.send(&join).and(stays.send(&join)).unwrap();
    wait_until("both are waiting", || describe(&broker).members.len() == 2);

    leaves.stream.shutdown(Shutdown::Write).unwrap();
    leaves.stream.read_to_end(&mut Vec::new()).expect("the broker closes its side");
    assert!(stays.is_silent());
    broker.stop(Signal::TERM);
}
