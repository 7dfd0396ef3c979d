//! Copies topics from other clusters, on a thread of its own that hands the batches to the shards by reference.
//!
//! Every node runs a `copier` for the partitions that it leads. The controller also runs each mirror's `steward`, which
//! follows the source's topics, settings and commits, and sees a promotion through. Neither keeps any state that
//! matters: that is all in the metadata and in the logs, so either may start over at any time, on any node.

mod batches;
mod commits;
mod copier;
mod lane;
mod promotion;
mod site;
mod source;
mod status;
mod steward;
mod topics;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::thread;

use site::Site;
pub use source::check_plan;
use steward::Steward;
use tokio::sync::oneshot;
use tokio::task::{AbortHandle, LocalSet, spawn_local};

use crate::metadata::{Mirror, MirrorPhase};
use crate::shard::{Commons, Inquiry};
use crate::types::Failure;

/// The running thread. Dropping it stops it.
pub struct Mirroring {
    _stop: oneshot::Sender<()>,
}

impl Mirroring {
    pub fn start(commons: Arc<Commons>) -> Result<Self, Failure> {
        let unstartable = |error| Failure::new(format!("cannot start the mirror thread: {error}"));
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().thread_name("mirror-io").build().map_err(unstartable)?;
        let (stop, stopped) = oneshot::channel();
        let run = move || {
            let tasks = LocalSet::new();
            tasks.spawn_local(supervise(Site::new(commons)));
            drop(tasks.block_on(&runtime, stopped));
        };
        thread::Builder::new().name("mirror".into()).spawn(run).map_err(unstartable)?;
        Ok(Self { _stop: stop })
    }
}

/// Dropping it ends the task.
struct Task(AbortHandle);

impl Task {
    fn spawn(work: impl Future<Output = ()> + 'static) -> Self {
        Self(spawn_local(work).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The tasks of one kind, each with the mirror as it was when the task began.
struct Crew<T>(BTreeMap<Arc<str>, (Arc<Mirror>, T)>);

impl<T> Crew<T> {
    /// Starts over for each mirror that has changed.
    fn keep<'a>(&mut self, wanted: impl Iterator<Item = &'a Arc<Mirror>>, start: impl Fn(Arc<Mirror>) -> T) {
        let mut old = std::mem::take(&mut self.0);
        for mirror in wanted {
            let running = old.remove(&mirror.name).filter(|(was, _)| was == mirror);
            let running = running.unwrap_or_else(|| (mirror.clone(), start(mirror.clone())));
            self.0.insert(mirror.name.clone(), running);
        }
    }
}

async fn supervise(site: Site) {
    let (quorum, inquiries) = (site.quorum(), &site.commons.inquiries);
    let (mut images, mut controllers) = (quorum.images(), quorum.controllers());
    let (mut copiers, mut stewards) = (Crew(BTreeMap::new()), Crew(BTreeMap::new()));
    let (mut inquiry, mut is_private) = (None, false);
    loop {
        let image = images.borrow_and_update().clone();
        let is_controller = *controllers.borrow_and_update() == Some(site.node());
        let all = || image.mirrors().all();
        if !is_private && all().any(|mirror| mirror.plan.has_secrets()) {
            is_private = true;
            quorum.keep_files_private();
        }
        copiers.keep(all().filter(|mirror| mirror.phase == MirrorPhase::Copying), |mirror| {
            Task::spawn(copier::run(site.clone(), mirror))
        });
        stewards.keep(all().filter(|_| is_controller), |mirror| Steward::start(site.clone(), mirror));
        if let Some(inquiry) = inquiry.take().filter(|_| is_controller) {
            answer(inquiry, stewards.0.values().map(|(_, (steward, _))| steward));
        }
        tokio::select! {
            changed = images.changed() => if changed.is_err() { return },
            changed = controllers.changed() => if changed.is_err() { return },
            asked = inquiries.receive() => inquiry = Some(asked),
        }
    }
}

fn answer<'a>(inquiry: Inquiry, mut stewards: impl Iterator<Item = &'a Rc<Steward>>) {
    match inquiry {
        Inquiry::CaughtUp(name, reply) => {
            stewards.find(|it| *it.mirror.name == *name).inspect(|steward| steward.ask_caught_up(reply));
        }
        Inquiry::Status(name, reply) => {
            let asked = stewards.filter(|it| name.as_ref().is_none_or(|name| *it.mirror.name == **name));
            let asked = Vec::from_iter(asked.cloned());
            spawn_local(async move {
                let statuses = futures_util::future::join_all(asked.iter().map(|it| it.status())).await;
                drop(reply.send(statuses));
            });
        }
    }
}
