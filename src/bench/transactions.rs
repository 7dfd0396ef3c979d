//! Transactions in KIP-890's second protocol. Each producer writes one request, commits, and begins the next at once.

use std::time::{Duration, Instant};

use kafka_protocol::messages::{EndTxnRequest, InitProducerIdRequest, ProduceRequest};
use tokio::time::sleep;

use super::lanes::Lane;
use super::run::all;
use super::tally::Tally;
use super::template::Template;
use super::{Bench, Report, Shape};
use crate::client::{
    Acks, Connection, Coordinated, Error, Identity, Isolation, Link, Position, Result, frame,
    transactional_id, write_frame,
};
use crate::types::{ErrorCode, Failure, NodeId, ProducerId};

const END_TXN_V2_SINCE: i16 = 5;
const TIMEOUT_MS: i32 = 60_000;
/// Kafka may turn a request away while the last transaction's markers are being written.
const RETRY_PAUSE: Duration = Duration::from_millis(1);

struct Transactor {
    id: String,
    identity: Identity,
    coordinator: Connection,
    leader: Link,
    template: Template,
    batches: usize,
    /// Those of its leader, which its transactions go round.
    partitions: std::iter::Cycle<std::vec::IntoIter<i32>>,
    /// How many offsets its records and markers have taken.
    offsets: i64,
}

impl Bench<'_> {
    /// Counts transactions, and times each from its write until its commit is acknowledged.
    pub async fn transactions(self) -> Result<Report, Failure> {
        if self.shape.rate.is_some() || self.shape.consumers > 0 || self.shape.acks != Acks::All {
            return Err(Failure::new("transactions run at full speed, with acks=all and no consumers")
                .help("leave out --rate, --acks and --consumers"));
        }
        let (before, tally) =
            (self.stable_total().await?, Tally::new(self.limits, self.shape.threads, false));
        let load = self.on_lanes(&tally, async |bench, lane, tally| bench.transact_on(lane, tally).await);
        let is_awaited = || tally.acknowledged.get().records < tally.sent.get().records;
        let expected = tokio::select! {
            taken = load => before + taken?.into_iter().sum::<i64>(),
            failure = self.watch(&tally, &tally.acknowledged, is_awaited) => return Err(failure),
        };
        let report = tally.report(&tally.acknowledged);
        let deadline = Instant::now() + self.client.timeout();
        while self.stable_total().await? < expected {
            if Instant::now() > deadline {
                return Err(Failure::new("some committed transactions have not become readable"));
            }
            sleep(10 * RETRY_PAUSE).await;
        }
        Ok(report)
    }

    /// Returns how many offsets its transactions have taken.
    async fn transact_on(self, lane: Lane, tally: &Tally) -> Result<i64, Failure> {
        let (leaders, mut transactors) =
            (Vec::from_iter(self.topic.by_leader(self.topic.indexes())), Vec::new());
        for number in lane.numbers(self.shape.connections) {
            let (leader, indexes) = leaders
                .iter()
                .cycle()
                .nth(number as usize)
                .ok_or(Failure::new("no partition has a leader"))?;
            transactors.push(self.open_transactor(number, *leader, indexes.clone()).await?);
        }
        tally.start().await;
        all(transactors.iter_mut().map(|it| it.run(&self.shape, tally))).await?;
        Ok(transactors.iter().map(|it| it.offsets).sum())
    }

    async fn stable_total(&self) -> Result<i64> {
        let client = self.client.clone().with_isolation(Isolation::Committed);
        Ok(client
            .offsets(self.topic, &self.topic.indexes(), Position::End)
            .await?
            .values()
            .map(|it| it.0)
            .sum())
    }

    async fn open_transactor(
        &self,
        number: u32,
        leader: NodeId,
        mut indexes: Vec<i32>,
    ) -> Result<Transactor> {
        let (client, id) = (self.client, super::scratch_name());
        let init = InitProducerIdRequest::default()
            .with_transactional_id(Some(transactional_id(&id)))
            .with_transaction_timeout_ms(TIMEOUT_MS);
        let (coordinator, identity) = client
            .retrying(|| async {
                let link =
                    client.dial(client.find_coordinator_of(Coordinated::Transaction, &id).await?).await?;
                let coordinator = Connection::new(link, client.timeout());
                let reply = coordinator.send(&init).await?;
                Error::check(reply.error_code, None, || format!("transactional id {id:?}"))?;
                Ok((
                    coordinator,
                    Identity { id: ProducerId(reply.producer_id.0), epoch: reply.producer_epoch },
                ))
            })
            .await?;
        if coordinator.peer().version::<EndTxnRequest>()? < END_TXN_V2_SINCE {
            return Err(coordinator.peer().violation("it lacks the transaction protocol of Kafka 4"));
        }

        let (leader, count) = (client.dial(leader).await?, indexes.len());
        let shape = Shape { batches: self.shape.batches.min(count as u32), ..self.shape };
        let version = leader.peer.version::<ProduceRequest>()?;
        let template = Template::new(client, self.topic, &shape, version, number.into(), Some(&id));
        let (template, batches) =
            (template.map_err(|cause| leader.peer.violation(cause))?, shape.batches as usize);
        indexes.rotate_left(number as usize * batches % count);
        let partitions = indexes.into_iter().cycle();
        Ok(Transactor { id, identity, coordinator, leader, template, batches, partitions, offsets: 0 })
    }
}

impl Transactor {
    async fn run(&mut self, shape: &Shape, tally: &Tally) -> Result<()> {
        while tally.progress(tally.sent.get(), Instant::now()) < 1.0 {
            let began = Instant::now();
            for (slot, index) in (0..self.batches).zip(&mut self.partitions) {
                self.template.set_partition(slot, index);
                self.template.renew(slot, Some(self.identity), 0);
            }
            tally.sent.add(1, self.template.frame.len());
            while must_repeat(self.write().await)? {
                sleep(RETRY_PAUSE).await;
            }
            while must_repeat(self.commit().await)? {
                sleep(RETRY_PAUSE).await;
            }
            self.offsets += self.batches as i64 * (i64::from(shape.batch_records) + 1);
            tally.acknowledged.add(1, self.template.frame.len());
            tally.note_latency(began.elapsed());
        }
        Ok(())
    }

    async fn write(&mut self) -> Result<()> {
        let Link { stream, frames, peer, .. } = &mut self.leader;
        frame::set_correlation(&mut self.template.frame, 0);
        write_frame(stream, &self.template.frame).await.map_err(|error| peer.lost(&error))?;
        let reply = frames.next(stream).await.map_err(|error| peer.lost(&error))?;
        let reply = frame::decode::<ProduceRequest>(reply, peer.version::<ProduceRequest>()?, 0);
        let mut answered = 0;
        for answer in reply
            .map_err(|cause| peer.violation(cause))?
            .responses
            .iter()
            .flat_map(|it| &it.partition_responses)
        {
            Error::check(answer.error_code, answer.error_message.as_ref(), || {
                format!("partition {}", answer.index)
            })?;
            answered += 1;
        }
        if answered != self.batches {
            return Err(peer.violation(format!("it answered for {answered} of {} partitions", self.batches)));
        }
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        let request = EndTxnRequest::default()
            .with_transactional_id(transactional_id(&self.id))
            .with_producer_id(self.identity.id.0.into())
            .with_producer_epoch(self.identity.epoch)
            .with_committed(true);
        let reply = self.coordinator.send(&request).await?;
        Error::check(reply.error_code, None, || format!("transactional id {:?}", self.id))?;
        self.identity = Identity { id: ProducerId(reply.producer_id.0), epoch: reply.producer_epoch };
        Ok(())
    }
}

fn must_repeat(outcome: Result<()>) -> Result<bool> {
    match outcome {
        Err(error) if error.code() == Some(ErrorCode::ConcurrentTransactions) => Ok(true),
        outcome => outcome.map(|()| false),
    }
}
