//! One mirror's work on the controller: a round of looks at the source about once a second.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

use super::source::Source;
use super::{Site, Task};
use crate::client::{self, Client, Led};
use crate::controller::MirrorRequest;
use crate::metadata::{CopyState, Image, Mirror, MirrorPhase};
use crate::partition::CopyProgress;
use crate::types::{Offset, PartitionId, Timestamp, TopicId};

/// The shortest and the longest pause between rounds. In between, rounds take a fifth of the time.
pub const PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(10));

pub struct Steward {
    pub mirror: Arc<Mirror>,
    pub(super) site: Site,
    pub(super) notes: RefCell<Notes>,
    /// For each group, the sum of its commits in the last round.
    pub(super) commit_sums: RefCell<BTreeMap<String, i64>>,
    pub(super) source: Source,
    askers: RefCell<Vec<oneshot::Sender<Result<(), String>>>>,
    asked: Notify,
}

/// What the last rounds found.
#[derive(Clone, Default)]
pub struct Notes {
    pub source_seen: Option<Timestamp>,
    pub trouble: Option<String>,
    /// By name, why a topic is not copied, or not up to date.
    pub topics: BTreeMap<String, String>,
    pub groups_in_use: Vec<String>,
}

/// The source's topics that are being followed, by the id of their copies.
pub type Followed = BTreeMap<TopicId, client::Topic>;

/// For each of their partitions, its end at the source and the progress of its copy.
pub type Survey = BTreeMap<PartitionId, (Option<Offset>, Option<CopyProgress>)>;

impl Steward {
    pub(super) fn start(site: Site, mirror: Arc<Mirror>) -> (Rc<Self>, Task) {
        let (source, (notes, commit_sums, askers, asked)) = (Source::new(mirror.clone()), Default::default());
        let steward = Rc::new(Self { mirror, site, notes, commit_sums, source, askers, asked });
        let own = steward.clone();
        let task = Task::spawn(async move {
            match own.mirror.phase {
                MirrorPhase::Copying | MirrorPhase::Paused => own.watch().await,
                MirrorPhase::Promoting => own.promote().await,
                MirrorPhase::Promoted => {}
            }
        });
        (steward, task)
    }

    pub fn ask_caught_up(&self, reply: oneshot::Sender<Result<(), String>>) {
        if self.mirror.phase != MirrorPhase::Copying {
            return;
        }
        let trouble = self.notes.borrow().trouble.clone();
        match trouble {
            // A round may then take longer than the client waits.
            Some(trouble) => drop(reply.send(Err(trouble))),
            None => {
                self.askers.borrow_mut().push(reply);
                self.asked.notify_one();
            }
        }
    }

    pub(super) async fn change(&self, requests: Vec<MirrorRequest>) -> crate::controller::Outcomes<()> {
        if requests.is_empty() {
            return Vec::new();
        }
        self.site.quorum().change_mirror(&self.mirror.name, requests).await
    }

    /// Rounds never overlap, so that an older commit is never written over a newer one.
    async fn watch(&self) {
        loop {
            let (askers, began) = (self.askers.take(), Instant::now());
            let first = self.round().await;
            let pause = (began.elapsed() * 4).clamp(PAUSES.0, PAUSES.1);
            if !askers.is_empty() {
                let verdict = async { self.confirm_caught_up(first?).await }.await;
                askers.into_iter().for_each(|asker| drop(asker.send(verdict.clone())));
            }
            let pause = if self.notes.borrow().trouble.is_some() { PAUSES.0 } else { pause };
            drop(timeout(pause, self.asked.notified()).await);
        }
    }

    pub(super) async fn round(&self) -> Result<Survey, String> {
        let look = async {
            let client = self.source.client().await?;
            let topics = client.topics().await.map_err(|error| error.to_string())?;
            let is_copying = self.mirror.phase == MirrorPhase::Copying;
            if is_copying {
                self.notes.borrow_mut().topics = self.follow_topics(client, &topics).await?;
            }
            let followed = self.followed(&self.site.image(), topics);
            let survey = self.survey(client, &followed).await;
            self.notes.borrow_mut().source_seen = Some(Timestamp::now());
            if is_copying {
                self.notes.borrow_mut().groups_in_use = self.copy_commits(client, &followed, &survey).await?;
            }
            Ok::<_, String>(survey)
        };
        let outcome = look.await.inspect_err(|trouble| self.source.warn(trouble));
        self.notes.borrow_mut().trouble = outcome.as_ref().err().cloned();
        outcome
    }

    pub(super) fn followed(&self, image: &Image, topics: Vec<client::Topic>) -> Followed {
        let followed = topics.into_iter().filter_map(|theirs| {
            let ours = image.topic_named(&theirs.name)?.id;
            let copy = image.mirrors().topic(ours)?;
            ((&copy.mirror, copy.origin, &copy.state)
                == (&self.mirror.name, theirs.id, &CopyState::Following))
                .then_some((ours, theirs))
        });
        followed.collect()
    }

    /// It also tells each leader where the source ends, so that lag is known while nothing is being fetched.
    async fn survey(&self, client: &Client, followed: &Followed) -> Survey {
        let (mut ends, mut shares) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for (&topic, theirs) in followed {
            for index in theirs.indexes() {
                ends.insert(PartitionId { topic, index }, None);
                if let Ok((leader, led)) = Led::of(theirs, index) {
                    shares.entry(leader).or_default().push((PartitionId { topic, index }, led));
                }
            }
        }
        let ask = async |(&leader, share): (_, &Vec<(PartitionId, Led)>)| {
            let listed = client.ends_on(leader, &Vec::from_iter(share.iter().map(|(_, led)| led))).await;
            Vec::from_iter(share.iter().zip(listed.unwrap_or_default()).map(|((id, _), end)| (*id, end.ok())))
        };
        ends.extend(join_all(shares.iter().map(ask)).await.into_iter().flatten());
        let progress = self.site.survey(ends.iter().map(|(&id, &end)| (id, end)).collect()).await;
        ends.into_iter().zip(progress).map(|((id, end), progress)| (id, (end, progress))).collect()
    }
}
