//! The life of one shard's thread, in step with the others.

use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::{join_all, select, try_join_all};
use tokio::sync::{mpsc, watch};

use super::directories::go_on_without;
use crate::runtime::{sleep, spawn, timeout};
use crate::server::{Bound, accept_connections};
use crate::shard::{Commons, Directory, Memory, Shard};
use crate::storage::{HostDisk, Limits, Share, Store};
use crate::types::Failure;

/// How long a stop waits for clients to take their last replies.
const DRAIN_TIME: Duration = Duration::from_secs(3);
const DRAIN_POLL: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Serving,
    Draining,
    Closing,
    Ended,
}

pub enum Event {
    /// A shard has done its part of the current phase.
    Done,
    Failed(Failure),
    /// A shard's thread is ending.
    Gone(usize),
}

pub struct Plan {
    pub index: usize,
    pub commons: Arc<Commons>,
    /// One for each of the directories.
    pub shares: Vec<(Limits, Share)>,
    pub memory: Memory,
    pub listeners: Vec<Bound>,
    pub phase: watch::Receiver<Phase>,
    pub reports: Reports,
}

/// A shard's line to the main thread. It also tells of an end that the shard had no chance to report.
pub struct Reports {
    pub shard: usize,
    pub events: mpsc::UnboundedSender<Event>,
}

impl Reports {
    fn send(&self, event: Event) {
        // With nobody left to listen, the process is ending.
        drop(self.events.send(event));
    }
}

impl Drop for Reports {
    fn drop(&mut self) {
        self.send(Event::Gone(self.shard));
    }
}

impl Plan {
    pub async fn run(self) {
        let Self { index, commons, shares, memory, listeners, mut phase, reports } = self;
        let reports = Rc::new(reports);
        let open = |(directory, (limits, share)): (&Directory, _)| {
            Store::open(directory.disk.clone(), limits, share)
        };
        let stores: Vec<_> = match try_join_all(commons.directories.iter().zip(shares).map(open)).await {
            Ok(stores) => stores.into_iter().map(Rc::new).collect(),
            Err(error) => {
                return reports.send(Event::Failed(Failure::new(format!("cannot open a journal: {error}"))));
            }
        };
        let shard = Shard::new(index, commons, stores.clone(), memory);
        for (nth, store) in stores.iter().enumerate() {
            spawn(run_store(shard.clone(), nth, store.clone(), reports.clone()));
        }
        spawn(shard.clone().run());
        for bound in listeners {
            let shard = shard.clone();
            spawn(async move {
                select(pin!(accept_connections(shard.clone(), bound)), pin!(shard.stopping())).await;
            });
        }

        let mut report_and_await = async |event, next| {
            reports.send(event);
            drop(phase.wait_for(|&phase| phase >= next).await);
        };
        report_and_await(Event::Done, Phase::Draining).await;
        drain(&shard).await;
        report_and_await(Event::Done, Phase::Closing).await;
        let failed = |error| {
            let failure = Failure::new(format!("cannot write the last checkpoint: {error}"));
            Event::Failed(failure.help("nothing is lost: the next start replays the journal"))
        };
        // A failed directory spoils the stop only if the controller does not know of it.
        let view = shard.view();
        let registered = view.image.broker(view.node());
        let counts = |directory: &Directory| {
            registered.is_none_or(|broker| broker.directories.contains(&directory.id))
        };
        let closing =
            stores.iter().zip(&shard.commons.directories).filter(|(_, directory)| counts(directory));
        let checkpoints: Result<(), _> =
            join_all(closing.map(|(store, _)| store.close())).await.into_iter().collect();
        report_and_await(checkpoints.map_or_else(failed, |()| Event::Done), Phase::Ended).await;
    }
}

async fn run_store(shard: Rc<Shard>, nth: usize, store: Rc<Store<HostDisk>>, reports: Rc<Reports>) {
    let failure = store.run().await;
    if nth == 0 {
        return reports.send(Event::Failed(failure));
    }
    go_on_without(&failure);
    shard.lose_directory(shard.commons.directories[nth].id);
}

async fn drain(shard: &Shard) {
    shard.begin_stop();
    let all_closed = async {
        while shard.commons.connections[shard.index].load(Ordering::Relaxed) > 0 {
            sleep(DRAIN_POLL).await;
        }
    };
    timeout(DRAIN_TIME, all_closed).await;
}
