mod failover;
mod invariants;
mod placement;
mod requests;
mod reshaping;

use uuid::Uuid;

use super::*;
use crate::metadata::{LogEnd, OFFSETS_TOPIC, Standing};
use crate::types::{BrokerEpoch, ClusterId, DirectoryId, LeaderEpoch, NodeId, Offset, TopicId};

fn cluster(brokers: i32, settings: &[(&str, &str)]) -> Controller {
    let mut controller = Controller::new(Image::default(), &Settings::from_pairs(settings.to_vec()).unwrap());
    controller.found_cluster(ClusterId::random(), 7).unwrap();
    (1..=brokers).for_each(|node| controller.start(node));
    controller
}

fn directory(node: i32, number: u64) -> DirectoryId {
    DirectoryId(Uuid::from_u64_pair(node as u64, number))
}

fn registration(node: i32) -> Registration {
    Registration { directories: vec![directory(node, 0)], ..Registration::default() }
}

fn codes<T>(outcomes: Outcomes<T>) -> Vec<Option<ErrorCode>> {
    outcomes.into_iter().map(|outcome| outcome.err().map(|refusal| refusal.code)).collect()
}

/// Ids follow from the history, so that a test always places alike.
fn create(controller: &mut Controller, new: NewTopic) -> Result<Arc<Topic>, ErrorCode> {
    let id = TopicId(Uuid::from_u128(fastrand::Rng::with_seed(controller.image.position()).u128(..)));
    controller.create_topics(vec![new], false, || id).remove(0).map_err(|refusal| refusal.code)
}

fn sized(name: &str, partitions: i32, replication_factor: i16) -> NewTopic {
    NewTopic { partitions, replication_factor, ..NewTopic::named(name) }
}

fn nodes(ids: &[i32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

/// A cluster whose topic `t` has one partition, on these replicas.
fn story(brokers: i32, replicas: &[i32], settings: &[(&str, &str)]) -> Controller {
    let mut controller = cluster(brokers, settings);
    create(&mut controller, NewTopic { assignments: vec![(0, nodes(replicas))], ..NewTopic::named("t") })
        .unwrap();
    controller
}

/// The verbs of stories. Those about a partition mean the first of `t`.
impl Controller {
    fn epoch(&self, node: i32) -> BrokerEpoch {
        self.image.broker(NodeId(node)).unwrap().epoch
    }

    /// For the first time, or after a crash.
    fn start(&mut self, node: i32) {
        self.register_broker(NodeId(node), registration(node)).unwrap();
    }

    fn start_cleanly(&mut self, node: i32) {
        let clean_stop_of = Some(self.epoch(node));
        self.register_broker(NodeId(node), Registration { clean_stop_of, ..registration(node) }).unwrap();
    }

    fn start_with(&mut self, node: i32, directories: &[u64]) {
        let directories = directories.iter().map(|&number| directory(node, number)).collect();
        self.register_broker(NodeId(node), Registration { directories, ..registration(node) }).unwrap();
    }

    fn dies(&mut self, node: i32) {
        self.fence(NodeId(node), self.epoch(node));
    }

    fn tell(&mut self, node: i32, news: ReplicaNews) {
        self.hear(NodeId(node), self.epoch(node), vec![news]);
    }

    fn id(&self) -> PartitionId {
        PartitionId { topic: self.topic_named("t").unwrap().id, index: 0 }
    }

    fn now(&self) -> Partition {
        self.image.partition(self.id()).unwrap().clone()
    }

    fn proposal(&self, partition: PartitionId, isr: &[i32]) -> ReplicaNews {
        let now = self.image.partition(partition).unwrap();
        let joining = isr.iter().filter(|&&node| !now.isr.contains(&NodeId(node)));
        let joining = joining.map(|&node| (NodeId(node), self.epoch(node))).collect();
        ReplicaNews::InSync {
            partition,
            leader_epoch: now.leader_epoch,
            version: now.version,
            isr: nodes(isr),
            joining,
        }
    }

    fn in_sync(&mut self, isr: &[i32]) {
        self.tell(self.now().leader.0, self.proposal(self.id(), isr));
    }

    fn ends(&mut self, node: i32, epoch: i32, offset: i64) {
        let end = LogEnd { epoch: LeaderEpoch(epoch), offset: Offset(offset) };
        self.tell(
            node,
            ReplicaNews::Ends { partition: self.id(), leader_epoch: self.now().leader_epoch, end },
        );
    }

    fn set(&mut self, resource: ConfigResource, name: &str, value: &str) -> Option<ErrorCode> {
        let edits = vec![Edit { name: name.into(), operation: Operation::Set, value: Some(value.into()) }];
        codes(self.alter_configs(vec![Alteration { resource, replace: false, edits }], false))[0]
    }

    fn set_on_topic(&mut self, name: &str, value: &str) {
        assert_eq!(self.set(ConfigResource::Topic("t".into()), name, value), None);
    }

    /// No replicas cancels.
    fn move_to(&mut self, replicas: &[i32]) -> Option<ErrorCode> {
        let target = (!replicas.is_empty()).then(|| nodes(replicas));
        codes(self.reassign(vec![Move { partition: PartitionRef::of("t")(0), target }], true))[0]
    }

    fn hold(&mut self, election: Election) -> Option<ErrorCode> {
        codes(self.elect_leaders(election, vec![PartitionRef::of("t")(0)]))[0]
    }

    /// Each replica in order: `*1` leads, `1` is in sync, `(1)` is eligible, `(1?)` has restarted uncleanly, `(1!)` is
    /// lost, and `-1` is none of these.
    #[track_caller]
    fn shows(&self, expected: &str) {
        let now = self.now();
        let word = |&node: &NodeId| match now.standing_of(node) {
            Some(Standing::Intact) => format!("({node})"),
            Some(Standing::Restarted(_)) => format!("({node}?)"),
            Some(Standing::Lost) => format!("({node}!)"),
            None if now.leader == node => format!("*{node}"),
            None if now.isr.contains(&node) => node.to_string(),
            None => format!("-{node}"),
        };
        assert_eq!(Vec::from_iter(now.replicas.iter().map(word)).join(" "), expected);
    }

    /// How many of all partitions each broker has in the role that `holds` says.
    fn count(&self, holds: impl Fn(&Partition, NodeId) -> bool) -> Vec<usize> {
        let all = || self.image.topics().flat_map(|topic| topic.partitions.iter());
        self.image.brokers().map(|broker| all().filter(|it| holds(it, broker.id)).count()).collect()
    }

    fn leaders(&self) -> Vec<usize> {
        self.count(|partition, node| partition.leader == node)
    }
}

#[test]
fn only_the_first_misspelt_settings_get_a_hint() {
    let configs = vec![("retention.mss".to_owned(), Some("1".to_owned()))];
    let misspelt = |nth| NewTopic { configs: configs.clone(), ..NewTopic::named(format!("t{nth}")) };
    let topics = (0..2 * super::MAX_HINTS).map(misspelt).collect();
    let outcomes = cluster(1, &[]).create_topics(topics, false, || TopicId(Uuid::from_u128(7)));
    for (nth, outcome) in outcomes.into_iter().enumerate() {
        let refusal = outcome.map(drop).unwrap_err();
        assert_eq!(refusal.code, ErrorCode::InvalidConfig);
        assert_eq!(refusal.to_string().contains("did you mean retention.ms?"), nth < super::MAX_HINTS);
    }
}
