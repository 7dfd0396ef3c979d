//! The life of one shard's thread, in step with the others.

use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::select;
use tokio::sync::{mpsc, watch};

use crate::runtime::{sleep, spawn, timeout};
use crate::server::{Bound, accept_connections};
use crate::shard::{Commons, Memory, Shard};
use crate::storage::{Limits, Share, Store};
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
    pub share: Share,
    pub limits: Limits,
    pub memory: Memory,
    pub listeners: Vec<Bound>,
    pub max_connections: usize,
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
        let Self { index, commons, share, limits, memory, listeners, max_connections, mut phase, reports } =
            self;
        let reports = Rc::new(reports);
        let store = match Store::open(commons.disk.clone(), limits, share).await {
            Ok(store) => Rc::new(store),
            Err(error) => {
                return reports.send(Event::Failed(Failure::new(format!("cannot open a journal: {error}"))));
            }
        };
        let shard = Shard::new(index, commons, store.clone(), memory);
        let failures = reports.clone();
        spawn(async move { failures.send(Event::Failed(store.run().await)) });
        spawn(shard.clone().run());
        for bound in listeners {
            let shard = shard.clone();
            spawn(async move {
                select(
                    pin!(accept_connections(shard.clone(), bound, max_connections)),
                    pin!(shard.stopping()),
                )
                .await;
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
        report_and_await(shard.store.checkpoint().await.map_or_else(failed, |()| Event::Done), Phase::Ended)
            .await;
    }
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
