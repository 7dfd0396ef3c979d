//! Topics as the cluster describes them, and calls that go to each partition's leader.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{BrokerId, MetadataRequest, TopicName};
use kafka_protocol::protocol::StrBytes;
use tokio::time::Instant;

use super::retry::Retry;
use super::{Address, Client, Connection, Error, Result};
use crate::types::{ErrorCode, LeaderEpoch, NodeId, TopicId};

/// Kafka calls a topic unknown both while it creates it and when it never will.
const AUTO_CREATION_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Topic {
    pub name: String,
    pub id: TopicId,
    pub internal: bool,
    /// Never empty. A partition's place here is its index.
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug)]
pub struct Partition {
    pub index: i32,
    pub leader: Option<NodeId>,
    pub leader_epoch: LeaderEpoch,
    pub replicas: Vec<NodeId>,
    pub in_sync: Vec<NodeId>,
}

impl Topic {
    pub fn indexes(&self) -> Vec<i32> {
        self.partitions.iter().map(|partition| partition.index).collect()
    }

    pub fn partition(&self, index: i32) -> Result<&Partition> {
        usize::try_from(index).ok().and_then(|place| self.partitions.get(place)).ok_or_else(|| {
            Error::NoSuchPartition { topic: self.name.clone(), index, count: self.partitions.len() }
        })
    }

    pub fn leader(&self, index: i32) -> Result<NodeId> {
        let leader = self.partition(index)?.leader;
        leader.ok_or_else(|| Error::refused(self.subject(index), ErrorCode::LeaderNotAvailable))
    }

    /// The partitions `indexes` in order and once each, or all if there are none.
    pub fn select(&self, indexes: &[i32]) -> Result<Vec<i32>> {
        let chosen = indexes.iter().map(|&index| Ok(self.partition(index)?.index));
        let chosen: BTreeSet<i32> = chosen.collect::<Result<_>>()?;
        Ok(if chosen.is_empty() { self.indexes() } else { chosen.into_iter().collect() })
    }

    /// Those of `indexes` that have a leader.
    pub fn led(&self, indexes: impl IntoIterator<Item = i32>) -> Vec<i32> {
        indexes.into_iter().filter(|&index| self.leader(index).is_ok()).collect()
    }

    /// Groups partitions by their leader, keeping their order. Those that have none are left out.
    pub fn by_leader(&self, indexes: impl IntoIterator<Item = i32>) -> BTreeMap<NodeId, Vec<i32>> {
        let mut shares = BTreeMap::<_, Vec<_>>::new();
        for index in indexes {
            if let Ok(leader) = self.leader(index) {
                shares.entry(leader).or_default().push(index);
            }
        }
        shares
    }

    /// Names a partition in an error.
    pub fn subject(&self, index: i32) -> String {
        format!("partition {index} of topic {:?}", self.name)
    }

    fn from_reply(mut reply: MetadataResponseTopic) -> Result<Self> {
        let name = reply.name.map(|name| name.to_string()).unwrap_or_default();
        check_topic(&name, reply.error_code, None)?;
        reply.partitions.sort_by_key(|partition| partition.partition_index);
        let numbered =
            reply.partitions.iter().zip(0..).all(|(partition, place)| partition.partition_index == place);
        if reply.partitions.is_empty() || !numbered {
            return Err(Error::refused(format!("topic {name:?}"), ErrorCode::LeaderNotAvailable));
        }
        let nodes = |ids: Vec<BrokerId>| ids.into_iter().map(|id| NodeId(id.0)).collect();
        let partitions = reply.partitions.into_iter().map(|partition| Partition {
            index: partition.partition_index,
            leader: (partition.leader_id.0 >= 0).then_some(NodeId(partition.leader_id.0)),
            leader_epoch: LeaderEpoch(partition.leader_epoch),
            replicas: nodes(partition.replica_nodes),
            in_sync: nodes(partition.isr_nodes),
        });
        let partitions = partitions.collect();
        Ok(Self { name, id: TopicId(reply.topic_id), internal: reply.is_internal, partitions })
    }
}

pub(super) fn topic_name(name: &str) -> TopicName {
    TopicName(name.to_owned().into())
}

/// Checks an error code that is about a whole topic.
pub(super) fn check_topic(name: &str, code: i16, message: Option<&StrBytes>) -> Result<()> {
    if code == ErrorCode::UnknownTopicOrPartition.code() {
        return Err(Error::NoSuchTopic(name.to_owned()));
    }
    Error::check(code, message, || format!("topic {name:?}"))
}

impl Client {
    /// All topics, by name.
    pub async fn topics(&self) -> Result<Vec<Topic>> {
        let all = || async { self.metadata(None, false).await?.into_iter().map(Topic::from_reply).collect() };
        let mut topics: Vec<Topic> = self.retrying(all).await?;
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(topics)
    }

    pub async fn topic(&self, name: &str) -> Result<Topic> {
        self.retrying(|| self.look_up(name, false)).await
    }

    /// The topic, which the broker creates if it is missing and `auto.create.topics.enable` is set.
    pub async fn topic_or_auto_create(&self, name: &str) -> Result<Topic> {
        self.await_topic(name, true, AUTO_CREATION_WAIT).await
    }

    /// Waits for news of a new topic to reach the broker that we ask.
    pub(super) async fn await_topic(&self, name: &str, auto_create: bool, wait: Duration) -> Result<Topic> {
        let started = Instant::now();
        self.retrying(|| async {
            match self.look_up(name, auto_create).await {
                Err(Error::NoSuchTopic(_)) if started.elapsed() < wait.min(self.timeout()) => {
                    Err(Error::refused(format!("topic {name:?}"), ErrorCode::UnknownTopicOrPartition))
                }
                outcome => outcome,
            }
        })
        .await
    }

    /// Waits for news of added partitions to reach the broker that we ask.
    pub(super) async fn await_partitions(&self, name: &str, total: i32) -> Result<Topic> {
        self.retrying(|| async {
            let topic = self.look_up(name, false).await?;
            match topic.partition(total - 1) {
                Ok(_) => Ok(topic),
                Err(_) => Err(Error::refused(topic.subject(total - 1), ErrorCode::UnknownTopicOrPartition)),
            }
        })
        .await
    }

    /// Pauses as `retry` says after `error`, and then learns who leads the topic's partitions now.
    pub(super) async fn reroute(&self, topic: &mut Topic, retry: &mut Retry, mut error: Error) -> Result<()> {
        loop {
            retry.after(error).await?;
            error = match self.look_up(&topic.name, false).await {
                Ok(fresh) if fresh.id == topic.id => {
                    // A broker that lags may not know of partitions that were added.
                    if fresh.partitions.len() >= topic.partitions.len() {
                        *topic = fresh;
                    }
                    return Ok(());
                }
                Ok(_) | Err(Error::NoSuchTopic(_)) => Error::TopicDeleted(topic.name.clone()),
                Err(error) => error,
            };
        }
    }

    /// Calls each leader once with its share of `indexes`, and again for those partitions whose failure may pass.
    pub async fn on_leaders<T, F>(
        &self,
        topic: &Topic,
        indexes: &[i32],
        call: impl Fn(Connection, Vec<i32>) -> F,
    ) -> Result<BTreeMap<i32, T>>
    where
        F: Future<Output = Result<Vec<(i32, Result<T>)>>>,
    {
        let (mut topic, mut retry, mut answers) =
            (topic.clone(), Retry::new(self.timeout()), BTreeMap::new());
        loop {
            let open = indexes.iter().copied().filter(|index| !answers.contains_key(index));
            let shares = topic.by_leader(open).into_iter();
            let calls = shares.map(|(leader, share)| {
                let call = &call;
                async move { call(self.broker(leader).await?, share).await }
            });
            let mut failure = None;
            for reply in join_all(calls).await {
                for (index, outcome) in reply.unwrap_or_else(|error| vec![(-1, Err(error))]) {
                    match outcome {
                        Ok(answer) => drop(answers.insert(index, answer)),
                        Err(error) if error.is_retriable() => failure = Some(error),
                        Err(error) => return Err(error),
                    }
                }
            }
            let Some(&unanswered) = indexes.iter().find(|index| !answers.contains_key(index)) else {
                return Ok(answers);
            };
            topic.partition(unanswered)?;
            let leaderless = || Error::refused(topic.subject(unanswered), ErrorCode::LeaderNotAvailable);
            let error = failure.unwrap_or_else(leaderless);
            self.reroute(&mut topic, &mut retry, error).await?;
        }
    }

    /// Asks once about each of `names`.
    pub async fn look_up_all(&self, names: &[&str]) -> Result<Vec<Result<Topic>>> {
        let replies = self.metadata(Some(names), false).await?.into_iter();
        let mut by_name =
            BTreeMap::from_iter(replies.filter_map(|it| Some((it.name.as_ref()?.to_string(), it))));
        let found = |&name: &&str| by_name.remove(name).ok_or_else(|| Error::NoSuchTopic(name.to_owned()));
        Ok(names.iter().map(found).map(|reply| reply.and_then(Topic::from_reply)).collect())
    }

    async fn look_up(&self, name: &str, auto_create: bool) -> Result<Topic> {
        let reply = self.metadata(Some(&[name]), auto_create).await?.pop();
        Topic::from_reply(reply.ok_or_else(|| Error::NoSuchTopic(name.to_owned()))?)
    }

    /// Asks about `names`, or about all topics, and takes note of the brokers.
    pub(super) async fn metadata(
        &self,
        names: Option<&[&str]>,
        auto_create: bool,
    ) -> Result<Vec<MetadataResponseTopic>> {
        let wanted = |name: &&str| MetadataRequestTopic::default().with_name(Some(topic_name(name)));
        let request = MetadataRequest::default()
            .with_topics(names.map(|names| names.iter().map(wanted).collect()))
            .with_allow_auto_topic_creation(auto_create);
        let reply = self.any_broker().await?.send(&request).await?;
        Error::check(reply.error_code, None, || "the cluster".to_owned())?;
        let brokers = reply.brokers.iter().filter_map(|broker| {
            let address = Address { host: broker.host.to_string(), port: u16::try_from(broker.port).ok()? };
            Some((NodeId(broker.node_id.0), address))
        });
        self.learn(brokers.collect(), NodeId(reply.controller_id.0));
        Ok(reply.topics)
    }
}
