//! Spreads a run's connections over threads. Each thread has a runtime of its own, and they share only the tally.

use std::sync::Arc;

use futures_util::future::try_join_all;
use indicatif::ProgressBar;
use tokio::sync::oneshot;

use super::Bench;
use super::tally::Tally;
use crate::types::Failure;

/// One thread's part in a run.
#[derive(Clone, Copy)]
pub struct Lane {
    index: u32,
    lanes: u32,
}

impl Lane {
    /// Its share of `count` connections, by their numbers.
    pub fn numbers(self, count: u32) -> impl Iterator<Item = u32> {
        (self.index..count).step_by(self.lanes as usize)
    }
}

impl Bench<'_> {
    /// Runs `work` once for each of the shape's threads, until all succeed or one fails. Cancelling ends them.
    pub(super) async fn on_lanes<T: Send + 'static>(
        self,
        tally: &Arc<Tally>,
        work: impl AsyncFn(Bench<'_>, Lane, &Tally) -> Result<T, Failure> + Clone + Send + 'static,
    ) -> Result<Vec<T>, Failure> {
        let Self { shape, limits, .. } = self;
        if shape.threads == 1 {
            return Ok(vec![work(self, Lane { index: 0, lanes: 1 }, tally).await?]);
        }
        let failed = |error| Failure::new(format!("cannot start a thread: {error}"));
        let mut outcomes = Vec::new();
        for index in 0..shape.threads {
            let (client, topic, tally, work) =
                (self.client.clone(), self.topic.clone(), tally.clone(), work.clone());
            let (mut report, outcome) = oneshot::channel();
            let lane = move || {
                let bench =
                    Bench { client: &client, topic: &topic, shape, limits, progress: &ProgressBar::hidden() };
                let run = async {
                    tokio::select! {
                        done = work(bench, Lane { index, lanes: shape.threads }, &tally) => done,
                        () = report.closed() => Err(Failure::new("the run has ended")),
                    }
                };
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
                let done = runtime.map_err(failed).and_then(|runtime| runtime.block_on(run));
                // If nobody waits for it, another lane has failed first.
                report.send(done).ok();
            };
            std::thread::Builder::new().spawn(lane).map_err(failed)?;
            outcomes.push(async { outcome.await.map_err(|_| Failure::new("a thread of the run has died"))? });
        }
        try_join_all(outcomes).await
    }
}
