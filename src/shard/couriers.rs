//! Takes errands to other nodes, and brings their reports back.
//!
//! A shard dials a node when it first has an errand there. Errands that are ready together leave in one send, and
//! finish in any order.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::{select, try_join};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::Shard;
use super::errands::{Errand, Report};
use crate::peer::{Channel, Detached, Purpose};
use crate::runtime::{Condition, spawn, timeout};
use crate::types::{BrokerEpoch, NodeId};

/// Longer than any errand takes on a node that works.
const PATIENCE: Duration = Duration::from_secs(15);

/// How many errands of one stream may be under way.
const MAX_UNDER_WAY: usize = 16_384;

#[derive(Serialize, Deserialize)]
struct Sent {
    number: u64,
    /// The other node starts once its metadata has come this far.
    position: u64,
    errand: Errand,
}

/// Messages that wait for the one task that sends.
struct Outbox<T> {
    messages: RefCell<Vec<T>>,
    filled: Condition,
}

impl<T: Serialize> Outbox<T> {
    fn new() -> Self {
        Self { messages: RefCell::default(), filled: Condition::default() }
    }

    fn push(&self, message: T) {
        self.messages.borrow_mut().push(message);
        self.filled.notify();
    }

    async fn send_all(&self, channel: &Channel) -> io::Result<Infallible> {
        loop {
            self.filled.until(|| !self.messages.borrow().is_empty()).await;
            channel.send(&self.messages.take()).await?;
        }
    }
}

/// One stream to one run of a node.
struct Courier {
    outbox: Outbox<Sent>,
    awaited: RefCell<HashMap<u64, oneshot::Sender<Report>>>,
    sent: Cell<u64>,
}

#[derive(Default)]
pub struct Couriers(RefCell<HashMap<NodeId, Rc<Courier>>>);

impl Shard {
    pub(super) async fn run_on(self: &Rc<Self>, node: NodeId, errand: Errand) -> Option<Report> {
        let view = self.replicas.view();
        if node == view.node() {
            return Some(self.run_here(errand).await);
        }
        let courier = self.courier(node, view.run_of(node)?);
        if courier.awaited.borrow().len() >= MAX_UNDER_WAY {
            return None;
        }
        let (number, (sender, receiver)) = (courier.sent.replace(courier.sent.get() + 1), oneshot::channel());
        courier.awaited.borrow_mut().insert(number, sender);
        courier.outbox.push(Sent { number, position: view.image.position(), errand });
        drop(view);
        let report = timeout(PATIENCE, receiver).await;
        courier.awaited.borrow_mut().remove(&number);
        report?.ok()
    }

    fn courier(self: &Rc<Self>, node: NodeId, run: BrokerEpoch) -> Rc<Courier> {
        let start = || {
            let courier =
                Rc::new(Courier { outbox: Outbox::new(), awaited: RefCell::default(), sent: Cell::new(0) });
            let (shard, own) = (self.clone(), courier.clone());
            spawn(async move {
                let carrying = async {
                    let Err(error) = shard.carry(node, &own).await;
                    tracing::debug!("the errands from shard {} to node {node} end: {error}", shard.index);
                };
                select(pin!(carrying), pin!(shard.until_view(|view| view.run_of(node) != Some(run)))).await;
                shard.couriers.0.borrow_mut().remove(&node);
                own.awaited.take();
            });
            courier
        };
        self.couriers.0.borrow_mut().entry(node).or_insert_with(start).clone()
    }

    async fn carry(&self, node: NodeId, courier: &Courier) -> io::Result<Infallible> {
        let stream = self.commons.quorum.connect(node, Purpose::Errands { shard: self.index }).await?;
        let channel = self.channel(stream.socket)?;
        let hearing = async {
            let mut frames = channel.frames();
            loop {
                let ((number, report), _) = frames.next::<(u64, Report)>().await?;
                courier.awaited.borrow_mut().remove(&number).map(|sender| sender.send(report));
            }
        };
        try_join(courier.outbox.send_all(&channel), hearing).await.map(|(never, ())| never)
    }

    /// Carries out the errands that arrive on a stream.
    pub(super) async fn take_errands(self: &Rc<Self>, socket: Detached) -> io::Result<Infallible> {
        let (channel, reports) = (self.channel(socket)?, Rc::new(Outbox::new()));
        let starting = async {
            let mut frames = channel.frames();
            loop {
                let (Sent { number, position, errand }, _) = frames.next().await?;
                self.view();
                self.until_view(|view| view.image.position() >= position).await;
                let (shard, reports) = (self.clone(), reports.clone());
                spawn(async move { reports.push((number, shard.run_here(errand).await)) });
            }
        };
        try_join(reports.send_all(&channel), starting).await.map(|(never, ())| never)
    }
}
