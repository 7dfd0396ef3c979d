//! One mirror's work on the controller: a round of looks at the source about once a second, and the end of a promotion.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use super::source::Source;
use super::{Site, Task};
use crate::client::{self, Client, Led};
use crate::controller::MirrorRequest;
use crate::metadata::{CopyState, Image, Intake, Mirror, MirrorPhase};
use crate::partition::CopyProgress;
use crate::types::{Offset, PartitionId, Timestamp, TopicId};

/// The shortest and the longest pause between rounds. In between, rounds take a fifth of the time.
const PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(10));

/// How long the source must stand still before a promotion.
const QUIET: Duration = Duration::from_secs(1);

const PROMOTION_POLL: Duration = Duration::from_millis(50);

pub struct Steward {
    pub mirror: Arc<Mirror>,
    pub(super) site: Site,
    pub(super) notes: RefCell<Notes>,
    /// For each group, the sum of its commits in the last round.
    pub(super) commit_sums: RefCell<BTreeMap<String, i64>>,
    source: Source,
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

    async fn round(&self) -> Result<Survey, String> {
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

    fn followed(&self, image: &Image, topics: Vec<client::Topic>) -> Followed {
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

    /// The copy must have everything twice in a row, with nothing new in between. The second round copies the commits
    /// as they were once nothing was missing.
    async fn confirm_caught_up(&self, first: Survey) -> Result<(), String> {
        self.check_complete(&first)?;
        let sums = self.commit_sums.take();
        sleep(QUIET).await;
        self.check_no_commit_is_held_up(&first).await?;
        let second = self.round().await?;
        self.check_complete(&second)?;
        if let Some((group, _)) =
            self.commit_sums.take().iter().find(|&(group, sum)| sums.get(group) != Some(sum))
        {
            return Err(format!("the group {group:?} is still committing at the source"));
        }
        match second.iter().find(|(id, (end, _))| first.get(id).map(|(before, _)| before) != Some(end)) {
            Some((id, _)) => Err(format!("{} is still being written to at the source", self.name_of(*id))),
            None => Ok(()),
        }
    }

    /// A commit is acknowledged before its markers are, so a transaction that is open in the copy may be one.
    async fn check_no_commit_is_held_up(&self, survey: &Survey) -> Result<(), String> {
        let is_open =
            |progress: &Option<CopyProgress>| progress.as_ref().is_some_and(|it| it.has_open_transaction);
        let open = Vec::from_iter(survey.iter().filter(|(_, (_, it))| is_open(it)).map(|(id, _)| *id));
        if open.is_empty() {
            return Ok(());
        }
        let client = self.source.client().await?;
        let followed = self.followed(&self.site.image(), client.topics().await.map_err(|it| it.to_string())?);
        for &id in &open {
            let theirs = followed.get(&id.topic).and_then(|topic| topic.partition(id.index).ok());
            if theirs.is_none_or(|it| it.in_sync.len() < it.replicas.len()) {
                let name = self.name_of(id);
                return Err(format!(
                    "{name} has an open transaction, and replicas out of sync at the source"
                ));
            }
        }
        let transactions = match client.transactions(false).await {
            // Kafka before 3.0 cannot list them.
            Err(client::Error::Protocol { .. }) => Vec::new(),
            listed => listed.map_err(|error| error.to_string())?,
        };
        let names = Vec::from_iter(open.iter().filter_map(|id| Some(&followed.get(&id.topic)?.name)));
        let committing = transactions.iter().find(|it| {
            it.state == "PrepareCommit" && it.partitions.keys().any(|topic| names.contains(&topic))
        });
        committing
            .map_or(Ok(()), |it| Err(format!("the source is still committing the transaction {:?}", it.id)))
    }

    fn check_complete(&self, survey: &Survey) -> Result<(), String> {
        if let Some((topic, reason)) = self.notes.borrow().topics.first_key_value() {
            return Err(format!("the topic {topic} is not up to date: {reason}"));
        }
        let image = self.site.image();
        for (id, copy) in image.mirrors().topics_of(&self.mirror.name) {
            let name = image.topic(id).map_or("", |topic| &topic.name);
            match &copy.state {
                CopyState::Stopped(reason) => return Err(format!("the topic {name} is stopped: {reason}")),
                _ if survey.contains_key(&PartitionId { topic: id, index: 0 }) => {}
                _ => return Err(format!("the copy of {name} has not begun")),
            }
        }
        for (&id, (source_end, progress)) in survey {
            let problem = match (*source_end, progress) {
                (_, Some(CopyProgress { trouble: Some(trouble), .. })) => format!("is not copied: {trouble}"),
                (None, _) => "has no leader that answers at the source".into(),
                (_, None) => "has no leader that answers here".into(),
                (Some(end), Some(copy)) if copy.end < end => format!("is {} offsets behind", end - copy.end),
                (Some(end), Some(copy)) if copy.end > end => "is still being written to at the source".into(),
                (_, Some(copy)) if !copy.matches => "has not been compared with the source yet".into(),
                _ => continue,
            };
            return Err(format!("{} {problem}", self.name_of(id)));
        }
        Ok(())
    }

    fn name_of(&self, id: PartitionId) -> String {
        format!("partition {} of {}", id.index, self.site.image().topic(id.topic).map_or("?", |it| &it.name))
    }

    /// Each look has the leaders abort what is open. A topic is released once those markers are committed.
    async fn promote(&self) {
        let mut pause = PROMOTION_POLL;
        loop {
            let image = self.site.image();
            let topics = Vec::from_iter(image.mirrors().topics_of(&self.mirror.name).map(|(id, _)| id));
            let surveyed = topics.iter().zip(self.site.survey_topics(&image, &topics).await);
            let ready = surveyed.filter(|(id, progress)| {
                image.mirrors().intake(**id) == Intake::Claimed
                    || progress.iter().all(|it| it.as_ref().is_some_and(|it| it.is_at_rest))
            });
            // Asking again ends a promotion whose last topic was deleted.
            let releases = ready.map(|(&id, _)| MirrorRequest::Release(id)).chain([MirrorRequest::Promote]);
            self.change(releases.collect()).await;
            sleep(pause).await;
            pause = PAUSES.0.min(pause * 2);
        }
    }
}
