//! One mirror's work on one node: deals the partitions that the node leads to a lane for each of the source's leaders.
//!
//! A lane lets go of a partition at any trouble. It is then dealt again, and compared with the source anew.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::batches::Fault;
use super::source::{MADE_ANEW, MISSING, Source};
use super::{Site, Task, lane};
use crate::client::{Error, Led};
use crate::metadata::{Image, Intake, Mirror};
use crate::shard::Throttle;
use crate::types::{LeaderEpoch, NodeId, PartitionId, TopicId};

/// The pause between two deals, and the longest while the source does not answer.
const PAUSES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(4));

/// About how many fetched bytes a mirror holds on a node, and the least and the most for one fetch.
const MEMORY: usize = 32 << 20;
const FETCH_BYTES: (usize, usize) = (256 << 10, 4 << 20);

pub struct Copier {
    pub site: Site,
    pub source: Source,
    mirror: Arc<Mirror>,
    lanes: Cell<usize>,
    throttle: Throttle,
}

/// A partition in one term of its leader on each side.
pub struct Assignment {
    pub id: PartitionId,
    pub term: LeaderEpoch,
    pub led: Led,
    /// The partition is not dealt again while this lives.
    _hold: Rc<()>,
}

/// The partitions of one topic that no lane has.
struct Idle {
    topic: TopicId,
    name: Arc<str>,
    origin: TopicId,
    partitions: Vec<(PartitionId, LeaderEpoch)>,
}

#[derive(Default)]
struct Dealer {
    lanes: BTreeMap<NodeId, (mpsc::UnboundedSender<Assignment>, Task)>,
    held: HashMap<PartitionId, Weak<()>>,
}

pub async fn run(site: Site, mirror: Arc<Mirror>) {
    let source = Source::new(mirror.clone());
    let copier = Rc::new(Copier { site, source, mirror, lanes: 0.into(), throttle: Throttle::default() });
    let (mut dealer, mut pause) = (Dealer::default(), PAUSES.0);
    loop {
        let idle = dealer.idle(&copier);
        pause = match dealer.deal(&copier, &idle).await {
            Ok(()) => PAUSES.0,
            Err(trouble) => {
                let all = idle.iter().flat_map(|topic| &topic.partitions);
                copier.report(all.map(|(id, _)| (*id, Fault::Passing(trouble.clone()))).collect()).await;
                PAUSES.1.min(pause * 2)
            }
        };
        sleep(pause).await;
    }
}

impl Dealer {
    fn idle(&mut self, copier: &Copier) -> Vec<Idle> {
        self.held.retain(|_, hold| hold.strong_count() > 0);
        let image = copier.site.image();
        let idle = image.mirrors().topics_of(&copier.mirror.name).filter_map(|(id, copy)| {
            let topic = image.topic(id)?;
            let partitions = topic.partitions_by_id().map(|(id, state)| (id, state.leader_epoch));
            let is_idle = |&(id, term): &_| !self.held.contains_key(&id) && copier.copies(&image, id, term);
            let partitions = Vec::from_iter(partitions.filter(is_idle));
            (!partitions.is_empty()).then(|| Idle {
                topic: id,
                name: topic.name.clone(),
                origin: copy.origin,
                partitions,
            })
        });
        idle.collect()
    }

    async fn deal(&mut self, copier: &Rc<Copier>, idle: &[Idle]) -> Result<(), String> {
        if idle.is_empty() {
            return Ok(());
        }
        let names = Vec::from_iter(idle.iter().map(|topic| &*topic.name));
        let found = copier.source.client().await?.look_up_all(&names).await;
        let (found, mut faults) = (found.map_err(|error| error.to_string())?, Vec::new());
        for (Idle { topic, origin, partitions, .. }, found) in idle.iter().zip(found) {
            if found.as_ref().is_ok_and(|found| found.id != *origin) {
                copier.site.stop_topic(&copier.mirror.name, *topic, MADE_ANEW.into()).await;
                continue;
            }
            for &(id, term) in partitions {
                match found.as_ref().map_err(Error::clone).and_then(|found| Led::of(found, id.index)) {
                    Ok((leader, led)) => self.assign(copier, leader, id, term, led),
                    Err(Error::NoSuchTopic(_)) => faults.push((id, Fault::Passing(MISSING.into()))),
                    Err(error) => faults.push((id, error.into())),
                }
            }
        }
        copier.report(faults).await;
        Ok(())
    }

    fn assign(&mut self, copier: &Rc<Copier>, leader: NodeId, id: PartitionId, term: LeaderEpoch, led: Led) {
        let (lane, _) = self.lanes.entry(leader).or_insert_with(|| {
            let (sender, assignments) = mpsc::unbounded_channel();
            copier.lanes.update(|count| count + 1);
            (sender, Task::spawn(lane::run(copier.clone(), leader, assignments)))
        });
        let hold = Rc::new(());
        self.held.insert(id, Rc::downgrade(&hold));
        drop(lane.send(Assignment { id, term, led, _hold: hold }));
    }
}

impl Copier {
    /// Whether this node is to copy the partition, in this term.
    pub fn copies(&self, image: &Image, id: PartitionId, term: LeaderEpoch) -> bool {
        image
            .partition(id)
            .is_some_and(|state| (state.leader, state.leader_epoch) == (self.site.node(), term))
            && image.mirrors().intake(id.topic) == Intake::Mirror
    }

    /// The least and the most bytes for one fetch. Each lane has one in flight and one on its way to the disk.
    pub fn fetch_bytes(&self) -> (usize, usize) {
        let most = (MEMORY / 2 / self.lanes.get()).clamp(FETCH_BYTES.0, FETCH_BYTES.1);
        let quarter_second = self.mirror.plan.rate.map_or(u64::MAX, |rate| rate.div_ceil(4));
        let most = most.min(quarter_second.try_into().unwrap_or(usize::MAX));
        (most.min(FETCH_BYTES.0), most)
    }

    /// Waits until the mirror's rate allows for these bytes.
    pub async fn pay(&self, bytes: usize) {
        let pause = self.throttle.spend(bytes, self.mirror.plan.rate);
        if !pause.is_zero() {
            sleep(pause).await;
        }
    }

    /// Stops the topics that cannot go on, and leaves word of the other faults with their partitions.
    pub async fn report(&self, faults: Vec<(PartitionId, Fault)>) {
        let (mut troubles, mut stops) = (Vec::new(), BTreeMap::new());
        for (id, fault) in faults {
            let (Fault::Passing(words) | Fault::Lasting(words)) = &fault;
            troubles.push((id, words.clone()));
            match fault {
                Fault::Passing(trouble) => self.source.warn(&trouble),
                Fault::Lasting(reason) => drop(stops.insert(id.topic, reason)),
            }
        }
        if !troubles.is_empty() {
            self.site.note_troubles(troubles).await;
        }
        for (topic, reason) in stops {
            self.site.stop_topic(&self.mirror.name, topic, reason).await;
        }
    }
}
