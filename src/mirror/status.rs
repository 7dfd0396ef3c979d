//! How a mirror is doing: the metadata, the steward's notes, and the word of each partition's leader.

use super::steward::{Notes, Steward};
use crate::client::{MirrorStatus, PartitionCopy, TopicCopy};
use crate::metadata::{CopyState, MirrorPhase};
use crate::partition::CopyProgress;

impl Steward {
    pub async fn status(&self) -> MirrorStatus {
        let Notes { source_seen, trouble, topics: mut reasons, groups_in_use } = self.notes.borrow().clone();
        let (image, mirror) = (self.site.image(), &*self.mirror);
        let (ids, copies): (Vec<_>, Vec<_>) = image.mirrors().topics_of(&mirror.name).unzip();
        let surveyed = self.site.survey_topics(&image, &ids).await;
        let mut topics = Vec::new();
        for ((id, copy), progress) in ids.into_iter().zip(copies).zip(surveyed) {
            let name = image.topic(id).map(|topic| topic.name.to_string()).unwrap_or_default();
            let (noted, partitions) =
                (reasons.remove(&name), Vec::from_iter((0..).zip(&progress).map(partition)));
            let (stopped, reason) = match &copy.state {
                CopyState::Stopped(reason) if mirror.phase != MirrorPhase::Promoting => {
                    (true, Some(reason.to_string()))
                }
                _ => (false, noted.or_else(|| first_trouble(&progress, mirror.phase))),
            };
            let lag = partitions.iter().map(|it| it.lag).sum::<Option<i64>>().filter(|_| !stopped);
            topics.push(TopicCopy { name, stopped, reason, lag, partitions });
        }
        topics.extend(reasons.into_iter().map(|(name, reason)| TopicCopy {
            name,
            stopped: true,
            reason: Some(reason),
            lag: None,
            partitions: Vec::new(),
        }));
        topics.sort_by(|one, other| one.name.cmp(&other.name));
        let lag = topics.iter().filter(|topic| !topic.stopped).map(|topic| topic.lag).sum::<Option<i64>>();
        MirrorStatus {
            name: mirror.name.to_string(),
            state: mirror.phase,
            from: mirror.plan.brokers.clone(),
            pattern: mirror.plan.pattern.clone(),
            rate: mirror.plan.rate,
            lag: lag.filter(|_| source_seen.is_some() || !topics.is_empty()),
            source_seen,
            trouble,
            groups_in_use,
            topics,
        }
    }
}

fn partition((index, progress): (i32, &Option<CopyProgress>)) -> PartitionCopy {
    let progress = progress.as_ref();
    PartitionCopy {
        index,
        end: progress.map(|it| it.end),
        source_end: progress.and_then(|it| it.source_end),
        lag: progress.and_then(CopyProgress::lag),
    }
}

fn first_trouble(progress: &[Option<CopyProgress>], phase: MirrorPhase) -> Option<String> {
    progress.iter().enumerate().find_map(|(index, progress)| match (progress, phase) {
        (None, _) => Some(format!("partition {index} has no leader that answers here")),
        (Some(progress), MirrorPhase::Copying) => progress.trouble.clone(),
        (Some(progress), MirrorPhase::Promoting) if !progress.is_at_rest => {
            Some(format!("partition {index} waits for its replicas"))
        }
        _ => None,
    })
}
