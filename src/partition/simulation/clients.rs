//! Producers and consumers, which tell the ledger all that they are told.

use std::collections::BTreeMap;
use std::iter::repeat_with;
use std::rc::Rc;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::future::{Either, select};
use tokio::sync::oneshot;

use super::ledger::{Promise, RecordId, Told};
use super::world::{CONTROLLER, World, millis};
use crate::partition::{Acks, Partition, Wanted};
use crate::storage::ReadLimits;
use crate::storage::sim_disk::SimDisk;
use crate::types::{ErrorCode, LeaderEpoch, NodeId, Offset, PartitionId, ProducerId, Refusal};
use crate::wire::fetch::Isolation;
use crate::wire::{BatchBuilder, Codec, Scratch, batches};

pub const SMALL: usize = 50;
pub const LARGE: usize = 2500;

const FILLER: &[u8] = b"filler";

/// A batch of one record. Its key says what a reader must know of it.
#[derive(Clone)]
pub struct Message {
    pub batch: BytesMut,
    acks: Acks,
    /// None for a filler.
    pub record: Option<RecordId>,
    sent: Duration,
}

pub type Outcome = Result<Offset, ErrorCode>;

fn record_id(sent: Duration, acks: Acks, nonce: u16) -> RecordId {
    (sent.as_micros() as u64) << 17 | u64::from(nonce) << 1 | u64::from(acks == Acks::All)
}

impl World {
    pub fn message(
        &self,
        acks: Acks,
        size: usize,
        producer: Option<(ProducerId, i32)>,
        is_filler: bool,
    ) -> Message {
        let (mut builder, sent) = (BatchBuilder::new(), self.executor.elapsed());
        let mut ids = repeat_with(|| record_id(sent, acks, self.rng.borrow_mut().u16(..)));
        let record = ids.find(|&id| self.ledger.claim(id)).unwrap();
        producer.map(|(id, sequence)| builder.producer(id, 0, sequence));
        let key = record.to_be_bytes();
        let key = if is_filler { FILLER } else { &key };
        builder.push(self.executor.wall(), Some(key), Some(&vec![7; size]), &[]);
        let batch = builder.finish(Codec::None, None, &mut Scratch::new()).unwrap();
        Message { batch, acks, record: (!is_filler).then_some(record), sent }
    }

    fn is_caching(&self, id: PartitionId) -> bool {
        let image = self.image();
        image.topic(id.topic).is_some_and(|topic| image.policy(topic).write_caching)
    }

    /// Hands a message to a node. The answer never comes if the node dies first.
    pub fn send(
        self: &Rc<Self>,
        node: i32,
        id: PartitionId,
        message: &Message,
    ) -> oneshot::Receiver<Outcome> {
        let (world, Message { batch, acks, record, sent }) = (self.clone(), message.clone());
        let (sender, receiver) = oneshot::channel();
        let Some(replicas) = self.node(node).running() else { return receiver };
        let produce = async move {
            let partition = replicas.led(id)?;
            // A deposed leader judges sequences by what it has. `api`, which is not simulated, holds that back.
            let is_deposed = world.image().partition(id).map(|it| it.leader_epoch) != partition.term();
            let code = |refusal: Refusal| match refusal.code {
                ErrorCode::OutOfOrderSequenceNumber if is_deposed => ErrorCode::NotLeaderOrFollower,
                code => code,
            };
            let (appended, receipt) = partition.produce(batch, acks, world.executor.wall()).map_err(code)?;
            let promise = match acks {
                Acks::All if world.is_caching(id) => Promise::Cached,
                Acks::All => Promise::Synced,
                _ => Promise::OnLeader(NodeId(node), partition.term().unwrap()),
            };
            receipt.redeem().await?;
            record.inspect(|&record| {
                world.ledger.note(id, Told { offset: appended.offset, record, promise, sent })
            });
            Ok(appended.offset)
        };
        self.executor.spawn(node, async move {
            let _ = sender.send(produce.await);
        });
        receiver
    }

    /// The leader, as some node believes it to be. Like Kafka's clients, this never goes back to an older epoch.
    pub fn find_leader(&self, id: PartitionId, known: &mut LeaderEpoch) -> Option<i32> {
        let view = self.rng.borrow_mut().choice(&self.nodes)?.running()?.view();
        let state =
            view.image.partition(id).filter(|state| state.has_leader() && state.leader_epoch >= *known)?;
        *known = state.leader_epoch;
        Some(state.leader.0)
    }

    pub async fn pause(&self) {
        let span = millis(self.rng.borrow_mut().u64(..16).pow(2));
        self.executor.sleep(span).await;
    }

    /// With `acks=all` it is idempotent, and repeats each batch until that is acknowledged.
    pub async fn produce(self: Rc<Self>, id: PartitionId, acks: Acks) {
        let new_producer = || (ProducerId(self.rng.borrow_mut().i64(0..)), 0);
        let (mut producer, mut epoch) = (new_producer(), LeaderEpoch::NONE);
        let goes_on = || self.is_stormy.get() && self.image().partition(id).is_some();
        while goes_on() {
            let size = if self.strikes(4) { LARGE } else { SMALL };
            let message = self.message(acks, size, (acks == Acks::All).then_some(producer), self.strikes(3));
            while goes_on() {
                self.pause().await;
                let Some(leader) = self.find_leader(id, &mut epoch) else { continue };
                let answer =
                    select(self.send(leader, id, &message), Box::pin(self.executor.sleep(millis(900))));
                match answer.await {
                    Either::Left((Ok(Ok(_)), _)) => producer.1 += 1,
                    // Its earlier batches were lost, which only a topic that does not sync may do.
                    Either::Left((Ok(Err(ErrorCode::OutOfOrderSequenceNumber)), _)) => {
                        assert!(self.is_caching(id), "a synced topic has forgotten a producer's batches");
                        producer = new_producer();
                    }
                    _ if acks == Acks::All => continue,
                    _ => {}
                }
                break;
            }
        }
    }

    /// Reads the newest records from any replica that will serve them.
    pub async fn consume(self: Rc<Self>, id: PartitionId) {
        while self.is_stormy.get() {
            self.pause().await;
            let node = self.rng.borrow_mut().choice(&self.nodes).unwrap().clone();
            let Some(replicas) = node.running() else { continue };
            let world = self.clone();
            self.executor.spawn(node.id.0, async move {
                let Ok(partition) = replicas.served(id) else { return };
                let from = (partition.high_watermark() + -3).max(partition.log.start());
                for (offset, record) in read(&partition, from).await.unwrap_or_default().0 {
                    let promise = match record & 1 {
                        _ if world.is_caching(id) => Promise::Cached,
                        1 => Promise::Synced,
                        _ => Promise::UntilPowerLoss,
                    };
                    world.ledger.note(
                        id,
                        Told { offset, record, promise, sent: Duration::from_micros(record >> 17) },
                    );
                }
            });
        }
    }

    pub fn start_clients(self: &Rc<Self>, id: PartitionId) {
        for acks in [Acks::All, Acks::All, Acks::Leader] {
            self.executor.spawn(CONTROLLER, self.clone().produce(id, acks));
        }
        self.executor.spawn(CONTROLLER, self.clone().consume(id));
    }
}

/// The records of one fetch but for the fillers, and where the next fetch starts.
async fn read(
    partition: &Partition<SimDisk>,
    offset: Offset,
) -> Result<(Vec<(Offset, RecordId)>, Offset), ErrorCode> {
    let (leader_epoch, last_read_epoch) = (LeaderEpoch::NONE, LeaderEpoch::NONE);
    let wanted = Wanted {
        offset,
        isolation: Isolation::ReadUncommitted,
        max_bytes: 20_000,
        leader_epoch,
        last_read_epoch,
        nearby: Some(NodeId::NONE),
    };
    let limits = ReadLimits { bytes: 20_000, at_least_one: true, memory: usize::MAX };
    let fetched = partition.fetch_copy(wanted, limits).await?.records;
    let (mut records, mut scratch) = (Vec::new(), Scratch::new());
    for batch in batches(&fetched.in_memory) {
        assert!(batch.crc_matches());
        for record in batch.records(&mut scratch).unwrap().map(Result::unwrap) {
            records
                .extend(record.key.unwrap().try_into().map(|key| (record.offset, u64::from_be_bytes(key))));
        }
    }
    Ok((records, fetched.end))
}

pub async fn read_all(partition: &Partition<SimDisk>) -> BTreeMap<Offset, RecordId> {
    let (mut all, mut offset) = (BTreeMap::new(), partition.log.start());
    while offset < partition.high_watermark() {
        let (records, next) = read(partition, offset).await.unwrap();
        assert!(next > offset, "a consumer is stuck at {offset}");
        all.extend(records);
        offset = next;
    }
    all
}
