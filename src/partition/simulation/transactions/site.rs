//! What a shard does for transactions, around the coordinators, the gate and the markers of production.

use std::cell::RefCell;
use std::rc::Rc;

use bytes::BytesMut;
use kafka_protocol::messages::OffsetCommitRequest;

use super::{Outcome, Stage};
use crate::coordination::{Now, Records, Replay};
use crate::group;
use crate::partition::simulation::node::Running;
use crate::partition::simulation::world::millis;
use crate::partition::{Acks, MarkerOrder, Partition, Place, Receipt, View};
use crate::storage::sim_disk::SimDisk;
use crate::txn::{self, Answer, Denial, Ending};
use crate::types::{ErrorCode, LeaderEpoch, PartitionId, Producer, ProducerId, TxnProtocol};
use crate::wire::{Header, Marker};

pub struct Host<M> {
    partition: Rc<Partition<SimDisk>>,
    term: LeaderEpoch,
    machine: RefCell<M>,
}

pub type Hosts<M> = RefCell<Vec<Rc<Host<M>>>>;

fn current<M>(hosts: &Hosts<M>, partition: &Rc<Partition<SimDisk>>) -> Option<Rc<Host<M>>> {
    let is_it =
        |host: &&Rc<Host<M>>| Rc::ptr_eq(&host.partition, partition) && partition.term() == Some(host.term);
    hosts.borrow().iter().rfind(is_it).cloned()
}

#[derive(Clone, Copy)]
pub struct Claim {
    pub id: &'static str,
    pub producer: Producer,
    pub protocol: TxnProtocol,
}

/// A node, while it runs.
#[derive(Clone)]
pub struct Site {
    pub stage: Rc<Stage>,
    pub node: i32,
    pub replicas: Running,
}

impl Site {
    fn now(&self) -> Now {
        Now { instant: self.stage.world.executor.now(), wall: self.stage.world.executor.wall() }
    }

    async fn host<M, L: Replay + Default>(
        &self,
        hosts: &Hosts<M>,
        home: PartitionId,
        finish: impl FnOnce(L) -> M,
    ) -> Outcome<Rc<Host<M>>> {
        let partition = self.replicas.led(home)?;
        if current(hosts, &partition).is_none() {
            let term = partition.term().unwrap();
            let loader = partition.replay(term).await.map_err(|_| ErrorCode::CoordinatorNotAvailable)?;
            if current(hosts, &partition).is_none() {
                let host = Host { partition: partition.clone(), term, machine: finish(loader).into() };
                hosts.borrow_mut().push(host.into());
            }
        }
        current(hosts, &partition).ok_or(ErrorCode::NotCoordinator)
    }

    fn write<M>(&self, host: &Host<M>, records: Option<&Records>) -> Receipt<SimDisk> {
        for batch in records.into_iter().flat_map(|records| records.batches(self.now().wall)) {
            host.partition.append(batch, Acks::All, self.now().wall).unwrap();
        }
        host.partition.receipt()
    }

    fn tell<T>(
        &self,
        host: &Rc<Host<txn::Coordinator>>,
        call: impl FnOnce(&mut txn::Coordinator, Now) -> T,
    ) -> (T, Receipt<SimDisk>) {
        let coordinator = &mut *host.machine.borrow_mut();
        let outcome = call(coordinator, self.now());
        let receipt = self.write(host, coordinator.poll_records());
        while let Some(ending) = coordinator.poll_ending() {
            self.stage.world.executor.spawn(self.node, self.clone().finish(host.clone(), ending));
        }
        (outcome, receipt)
    }

    pub async fn ask<T>(
        &self,
        request: impl Fn(&mut txn::Coordinator, Now) -> Answer<T>,
    ) -> Outcome<(T, LeaderEpoch)> {
        let finish = |loader: txn::Loader| loader.finish(self.now(), txn::Settings::default());
        for _ in 0..40 {
            let host = self.host(&self.stage.transactions, self.stage.state, finish).await?;
            match self.tell(&host, &request) {
                (Err(Denial::Ending), _) => self.stage.world.executor.sleep(millis(20)).await,
                (Err(Denial::NeedsId), _) => {
                    host.machine.borrow_mut().supply_id(ProducerId(self.stage.serial() as i64))
                }
                (answer, receipt) => {
                    return receipt
                        .redeem()
                        .await
                        .and(answer.map_err(Denial::code))
                        .map(|it| (it, host.term));
                }
            }
        }
        Err(ErrorCode::ConcurrentTransactions)
    }

    async fn finish(self, host: Rc<Host<txn::Coordinator>>, ending: Ending) {
        let (Ending { id, producer, verdict, protocol, partitions }, stage) = (ending, &self.stage);
        let is_current = || host.partition.term() == Some(host.term);
        let decided = host.partition.receipt();
        while decided.redeem().await.is_err() && is_current() {
            stage.world.executor.sleep(millis(50)).await;
        }
        let marker = Marker { producer, verdict, coordinator_epoch: host.term };
        let order = MarkerOrder { marker, protocol, serial: Some(stage.serial()) };
        for (topic, index) in
            partitions.topics().flat_map(|(topic, all)| all.iter().map(move |it| (topic, *it)))
        {
            while is_current() {
                let view = self.replicas.view();
                let target = view.partition_named(topic, index).unwrap();
                let term = view.image.partition(target).unwrap().leader_epoch;
                match stage
                    .call(self.node, target, true, async move |site| site.mark(target, order, term).await)
                    .await
                {
                    Ok(())
                    | Err(ErrorCode::InvalidProducerEpoch | ErrorCode::TransactionCoordinatorFenced) => break,
                    Err(_) => stage.world.executor.sleep(millis(30)).await,
                }
            }
        }
        if is_current() {
            self.tell(&host, |coordinator, now| coordinator.handle_marked(now, &id));
        }
    }

    async fn mark(&self, id: PartitionId, order: MarkerOrder, term: LeaderEpoch) -> Outcome<()> {
        let partition = self.replicas.led(id)?;
        let marked = partition.mark(order, term, true, self.now().wall)?;
        if let Some(host) = current(&self.stage.groups, &partition).filter(|_| marked.is_new) {
            self.tell_groups(&host, |it, cx| {
                it.handle_marker(cx, order.marker.producer.id, order.marker.verdict)
            });
        }
        marked.receipt.redeem().await.and(marked.answer)
    }

    /// The answer of the coordinator, if the gate needs one.
    async fn voucher(&self, place: &Option<Place<SimDisk>>, claim: Claim) -> Option<Outcome<LeaderEpoch>> {
        let place = place.as_ref()?;
        place.turn().await;
        let (Claim { id, producer, protocol }, partition) = (claim, place.partition.log.id);
        let topic = self.replicas.view().image.topic(partition.topic).unwrap().name.clone();
        let vouch = async move |site: Site| {
            let named = [(&*topic, partition.index)];
            let (included, epoch) = site
                .ask(|coordinator, now| match protocol {
                    TxnProtocol::Old => coordinator.verify(id, producer, &named),
                    TxnProtocol::V2 => {
                        coordinator.add(now, id, producer, protocol, &named).map(|()| vec![true])
                    }
                })
                .await?;
            if included[0] { Ok(epoch) } else { Err(ErrorCode::TransactionAbortable) }
        };
        if place.needs_voucher() {
            Some(self.stage.call(self.node, self.stage.state, true, vouch).await)
        } else {
            None
        }
    }

    pub async fn produce(&self, id: PartitionId, claim: Claim, batch: BytesMut) -> Outcome<()> {
        let partition = self.replicas.led(id)?;
        let place = partition.line_up(claim.producer);
        if let Some((voucher, place)) = self.voucher(&place, claim).await.zip(place.as_ref()) {
            let sequence = Header::parse(&batch).unwrap().base_sequence();
            place.pass_batch(voucher, claim.protocol, sequence).map_err(|refusal| refusal.code)?;
        }
        let (_, receipt) =
            partition.produce(batch, Acks::All, self.now().wall).map_err(|refusal| refusal.code)?;
        drop(place);
        receipt.redeem().await
    }

    pub async fn groups(&self) -> Outcome<Rc<Host<group::Coordinator>>> {
        let finish = |loader: group::Loader| {
            let view = self.replicas.view();
            loader.finish(self.context(&view), group::Settings::default(), 0)
        };
        self.host(&self.stage.groups, self.stage.offsets, finish).await
    }

    fn context<'a>(&self, view: &'a View) -> group::Context<'a> {
        group::Context { now: self.now(), topics: view }
    }

    pub fn tell_groups<T>(
        &self,
        host: &Host<group::Coordinator>,
        call: impl FnOnce(&mut group::Coordinator, group::Context) -> T,
    ) -> (T, Receipt<SimDisk>) {
        let coordinator = &mut *host.machine.borrow_mut();
        let outcome = call(coordinator, self.context(&self.replicas.view()));
        (outcome, self.write(host, coordinator.poll_records()))
    }

    pub async fn commit(&self, claim: Claim, request: &OffsetCommitRequest) -> Outcome<()> {
        let host = self.groups().await?;
        let place = host.partition.line_up(claim.producer);
        if let Some((voucher, place)) = self.voucher(&place, claim).await.zip(place.as_ref()) {
            place.pass(voucher).map_err(|refusal| refusal.code)?;
        }
        host.partition.check_producer_epoch(claim.producer)?;
        current(&self.stage.groups, &host.partition)
            .filter(|it| Rc::ptr_eq(it, &host))
            .ok_or(ErrorCode::NotCoordinator)?;
        let (response, receipt) =
            self.tell_groups(&host, |it, cx| it.txn_offset_commit(cx, 9, claim.producer, request));
        assert_eq!(response.topics[0].partitions[0].error_code, 0);
        drop(place);
        receipt.redeem().await
    }
}
