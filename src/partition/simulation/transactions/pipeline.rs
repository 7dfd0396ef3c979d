//! A pipeline that counts. Each transaction writes the next number to every output, and commits it as its offset.

use std::rc::Rc;

use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use kafka_protocol::messages::{GroupId, OffsetCommitRequest, TopicName};

use super::site::{Claim, Site};
use super::{OFFSETS, OUTPUT, Outcome, Output, Stage};
use crate::partition::simulation::world::{CONTROLLER, millis};
use crate::types::{ErrorCode, PartitionId, Timestamp, TxnProtocol, Verdict};
use crate::wire::BatchBuilder;

const TIMEOUT_MS: i32 = 4000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Habit {
    /// Any of its requests may be repeated, however late.
    V2,
    /// The old protocol cannot tell a late request from one of the next transaction. So this takes a new epoch after
    /// any failure, and only its writes are repeated.
    Careful,
    /// The old protocol with no such care. Nothing is promised of its output, but it must leave nothing hanging.
    Careless,
}

pub const PIPELINES: [(&str, Habit); 3] =
    [("second", Habit::V2), ("careful", Habit::Careful), ("careless", Habit::Careless)];

pub struct Pipeline {
    pub stage: Rc<Stage>,
    pub number: usize,
}

fn commit_request(group: &'static str, offset: i64) -> OffsetCommitRequest {
    let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
    let topic = OffsetCommitRequestTopic::default()
        .with_name(TopicName(OUTPUT.into()))
        .with_partitions(vec![partition]);
    OffsetCommitRequest::default().with_group_id(GroupId(group.into())).with_topics(vec![topic])
}

impl Site {
    /// It writes too, as joining a group does, so that a coordinator that has been replaced cannot answer.
    pub async fn stable_offset(&self, group: &'static str) -> Outcome<i64> {
        let topic = OffsetFetchRequestTopics::default()
            .with_name(TopicName(OUTPUT.into()))
            .with_partition_indexes(vec![0]);
        let request = OffsetFetchRequestGroup::default()
            .with_group_id(GroupId(group.into()))
            .with_topics(Some(vec![topic]));
        let (response, receipt) = self.tell_groups(&*self.groups().await?, |coordinator, cx| {
            coordinator.offset_commit(cx, 9, &commit_request("joined", 0));
            coordinator.offset_fetch(cx, 9, &request, true)
        });
        receipt.redeem().await?;
        let found = &response.topics[0].partitions[0];
        ErrorCode::try_from_code(found.error_code).map_or(Ok(found.committed_offset.max(0)), Err)
    }
}

impl Pipeline {
    fn habit(&self) -> Habit {
        PIPELINES[self.number].1
    }

    async fn call<T: 'static>(
        &self,
        target: PartitionId,
        is_write: bool,
        request: impl AsyncFn(Site) -> Outcome<T> + Clone + 'static,
    ) -> Outcome<T> {
        let repeats = is_write || self.habit() != Habit::Careful;
        let mut tries = if repeats { self.stage.world.rng.borrow_mut().u32(1..6) } else { 1 };
        loop {
            tries -= 1;
            match self.stage.call(CONTROLLER, target, repeats, request.clone()).await {
                Err(code) if code.is_retriable() && tries > 0 => {
                    self.stage.world.executor.sleep(millis(40)).await
                }
                outcome => return outcome,
            }
        }
    }

    /// With a `rival`, it is a second instance that takes the transactional id over from time to time.
    pub async fn run(self, rival: bool) {
        let world = self.stage.world.clone();
        while world.is_stormy.get() {
            let pause = world.rng.borrow_mut().u64(..if rival { 20_000 } else { 100 });
            world.executor.sleep(millis(pause)).await;
            let _ = self.run_until_failure().await;
        }
    }

    async fn run_until_failure(&self) -> Outcome<()> {
        let (stage, id) = (&self.stage, PIPELINES[self.number].0);
        let init = async move |site: Site| site.ask(|it, now| it.init(now, id, TIMEOUT_MS, None)).await;
        let protocol = if self.habit() == Habit::V2 { TxnProtocol::V2 } else { TxnProtocol::Old };
        let mut claim = Claim { id, producer: self.call(stage.state, false, init).await?.0, protocol };
        let mut count =
            self.call(stage.offsets, true, async move |site| site.stable_offset(id).await).await?;
        let mut sequences = [0; 2];
        while stage.world.is_stormy.get() {
            let output = Output { pipeline: self.number, count, attempt: stage.serial() };
            let filled = self.fill(claim, output, &mut sequences).await;
            if self.habit() == Habit::Careful || stage.world.strikes(40) {
                filled?;
            }
            let verdict = Verdict::from_wire(filled.is_ok() && !stage.world.strikes(4));
            if verdict == Verdict::Commit {
                stage.tried.borrow_mut().insert(output);
            }
            let end = async move |site: Site| {
                site.ask(|it, now| it.end(now, id, claim.producer, protocol, verdict)).await
            };
            claim.producer = self.call(stage.state, false, end).await?.0;
            if protocol == TxnProtocol::V2 {
                sequences = [0; 2];
            }
            if verdict == Verdict::Commit {
                stage.told.borrow_mut().insert(output);
                count += 1;
            }
            let pause = stage.world.rng.borrow_mut().u64(..60);
            stage.world.executor.sleep(millis(pause)).await;
        }
        Ok(())
    }

    async fn fill(&self, claim: Claim, output: Output, sequences: &mut [i32; 2]) -> Outcome<()> {
        let (stage, Claim { id, producer, protocol }) = (&self.stage, claim);
        if protocol == TxnProtocol::Old {
            let all = [(OUTPUT, 0), (OUTPUT, 1), (OFFSETS, 0)];
            let add =
                async move |site: Site| site.ask(|it, now| it.add(now, id, producer, protocol, &all)).await;
            self.call(stage.state, false, add).await?;
        }
        for (target, sequence) in stage.outputs.into_iter().zip(sequences) {
            let mut builder = BatchBuilder::new();
            builder.producer(producer.id, producer.epoch, *sequence).transactional();
            builder.push(Timestamp(0), Some(output.key().as_bytes()), Some(&[7; 300]), &[]);
            let batch = builder.finish_plain();
            self.call(target, true, async move |site| site.produce(target, claim, batch.clone()).await)
                .await?;
            *sequence += 1;
        }
        let request = commit_request(id, output.count + 1);
        self.call(stage.offsets, false, async move |site| site.commit(claim, &request).await).await
    }
}
