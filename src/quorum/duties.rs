//! What the controller does unasked: it fences the brokers that it has lost, and unfences those that are back.
//!
//! Every voter watches every member all the time, so a new controller knows at once whom to fence.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::control::{Control, Phase};
use super::sight::votes;
use super::stored::Ballot;
use crate::controller::{Controller, needs_tending};
use crate::metadata::{Broker, Image, Partition, Standing};
use crate::types::{BrokerEpoch, ClusterId, NodeId, Refusal};

const TENDING_INTERVAL: Duration = Duration::from_secs(1);

pub enum Duty {
    Found(ClusterId),
    CountVoters(usize),
    Fence(NodeId, BrokerEpoch),
    Unfence(NodeId, BrokerEpoch),
    Tend,
}

impl Duty {
    pub fn perform(self, controller: &mut Controller) -> Result<(), Refusal> {
        match self {
            Self::Found(cluster) => controller.found_cluster(cluster, fastrand::u32(..))?,
            Self::CountVoters(count) => controller.set_voter_count(count),
            Self::Fence(node, epoch) => controller.fence(node, epoch),
            Self::Unfence(node, epoch) => controller.unfence(node, epoch),
            Self::Tend => controller.tend(),
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Duties {
    /// In which term, when, and at which position of the image.
    tended: Option<(Ballot, Instant, u64)>,
    /// The position that each fenced broker which is heard from again must reach.
    catching_up: BTreeMap<NodeId, u64>,
    /// The log has told of the partitions that are offline in this one.
    reported: Arc<Image>,
}

impl Duties {
    /// None while there is nothing to tend, so that an idle node sleeps.
    pub fn next_tending(&self, image: &Image) -> Option<Instant> {
        let (_, time, position) = self.tended?;
        (position != image.position() || needs_tending(image)).then(|| time + TENDING_INTERVAL)
    }

    pub fn due(&mut self, control: &Control, reign: Ballot) -> Vec<Duty> {
        let (image, stored, now) = (control.image(), control.membership(), Instant::now());
        if let Some(news) = newly_offline(&self.reported, &image) {
            tracing::warn!("{news}");
        }
        self.reported = image.clone();
        let mut duties = Vec::new();
        duties
            .extend(control.cluster.get().filter(|&&id| id != image.cluster_id()).map(|&id| Duty::Found(id)));
        let voters =
            stored.nodes().filter(|&(&id, seat)| seat.aspires || votes(stored.membership(), id)).count();
        duties.extend((voters != image.voters()).then_some(Duty::CountVoters(voters)));
        duties.extend(image.brokers().filter_map(|broker| self.judge(control, broker, image.position())));
        let is_new_reign = self.tended.is_none_or(|(term, ..)| term != reign);
        if is_new_reign || self.next_tending(&image).is_some_and(|time| time <= now) {
            self.tended = Some((reign, now, image.position()));
            duties.push(Duty::Tend);
        }
        duties
    }

    fn judge(&mut self, control: &Control, broker: &Broker, position: u64) -> Option<Duty> {
        let (&Broker { id, epoch, .. }, goal) = (broker, self.catching_up.remove(&broker.id));
        if id == control.me.node {
            let own = *control.own.borrow();
            let is_back = broker.is_fenced() && own.epoch == Some(epoch) && own.phase < Phase::Stopping;
            return is_back.then_some(Duty::Unfence(id, epoch));
        }
        let sights = control.sights.borrow();
        let sight = sights.0.get(&id);
        let complaint = match sight {
            None => {
                control.membership().nodes().all(|(it, _)| it.node != id).then_some("it has left the quorum")
            }
            Some(sight) if sight.is_lost() => Some("it does not answer"),
            Some(sight) if sight.is_estranged() => Some("it cannot reach the controller"),
            Some(sight) => sight.status().is_some_and(|it| it.stuck).then_some("its metadata disk hangs"),
        };
        match (complaint, broker.is_fenced()) {
            (Some(complaint), false) => {
                tracing::info!("fencing node {id}: {complaint}");
                Some(Duty::Fence(id, epoch))
            }
            (None, true) => {
                let status = sight?.status().filter(|it| it.epoch == Some(epoch) && !it.stopping)?;
                if status.applied < *self.catching_up.entry(id).or_insert(goal.unwrap_or(position)) {
                    return None;
                }
                tracing::info!("node {id} is back");
                Some(Duty::Unfence(id, epoch))
            }
            _ => None,
        }
    }
}

/// One line for all partitions that have lost their leader or their last copy, with the cause for the worst of them.
fn newly_offline(earlier: &Image, image: &Image) -> Option<String> {
    if earlier.position() == image.position() {
        return None;
    }
    let is_lost = |it: &Partition| it.eligible.iter().any(|each| each.standing == Standing::Lost);
    let trouble = |it: &Partition| (it.has_leader(), is_lost(it));
    let offline = image.offline_partitions().filter_map(|id| Some((id, image.partition(id)?)));
    let news =
        Vec::from_iter(offline.filter(|&(id, now)| earlier.partition(id).map(trouble) != Some(trouble(now))));
    let (id, worst) = news.iter().max_by_key(|(_, now)| is_lost(now))?;
    let others = if news.len() > 1 { format!(", like {} more", news.len() - 1) } else { String::new() };
    Some(format!("{}-{} is offline{others}: {}", image.topic(id.topic)?.name, id.index, worst.why_offline()?))
}
