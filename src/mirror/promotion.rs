//! The steward's part in a promotion: makes sure that the copy has everything, and then releases its topics.

use std::time::Duration;

use tokio::time::sleep;

use super::steward::{PAUSES, Steward, Survey};
use crate::client;
use crate::controller::MirrorRequest;
use crate::metadata::{CopyState, Intake};
use crate::partition::CopyProgress;
use crate::types::PartitionId;

/// How long the source must stand still before a promotion.
const QUIET: Duration = Duration::from_secs(1);

const PROMOTION_POLL: Duration = Duration::from_millis(50);

impl Steward {
    /// The copy must have everything twice in a row, with nothing new in between. The second round copies the commits
    /// as they were once nothing was missing.
    pub(super) async fn confirm_caught_up(&self, first: Survey) -> Result<(), String> {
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
    pub(super) async fn promote(&self) {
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
