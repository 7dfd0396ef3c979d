//! Keeps a shard's replicas and coordinators in step with the metadata, and the controller informed of them.

use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::future::{join4, select};

use super::Shard;
use crate::metadata::TopicChange;
use crate::metrics;
use crate::partition::{Partition, View};
use crate::runtime::sleep;
use crate::types::{ErrorCode, PartitionId, Timestamp};

const TICK: Duration = Duration::from_millis(500);

impl Shard {
    /// The newest metadata. Whatever any request has been told of is in it.
    pub fn view(&self) -> Rc<View> {
        if self.images.borrow().has_changed().unwrap_or(false) {
            let image = self.images.borrow_mut().borrow_and_update().clone();
            let old = self.replicas.apply(image.clone(), &self.commons.settings_at_start, Instant::now());
            let (mut any_resized, mut any_deleted) = (false, false);
            for change in image.topic_changes(&old.image) {
                match change {
                    TopicChange::Added(_) => any_resized = true,
                    TopicChange::Changed { old, new } => {
                        any_resized |= old.partitions.len() != new.partitions.len()
                    }
                    TopicChange::Removed(topic) => {
                        metrics::count(|counters| counters.topics.remove(&topic.id));
                        any_deleted = true;
                    }
                }
            }
            let settings_differ = image.settings_differ(&old.image);
            // Rights decide which topics a subscription's pattern takes.
            let rights_differ = image.access().revision != old.image.access().revision;
            if any_resized || any_deleted || settings_differ || rights_differ {
                self.update_coordinators(any_deleted, settings_differ);
            }
            self.view_changed.notify();
        }
        self.replicas.view()
    }

    /// Waits until the metadata meets a condition.
    pub async fn until_view(&self, mut holds: impl FnMut(&View) -> bool) {
        self.view_changed.until(|| holds(&self.replicas.view())).await;
    }

    /// A partition of this shard that this node leads. Call `view` first, unless the work came through `routing`.
    pub fn partition(&self, id: PartitionId) -> Result<Rc<Partition>, ErrorCode> {
        self.replicas.led(id)
    }

    /// Whether this node leads the partition, by metadata that is known to be fresh.
    pub fn surely_leads(&self, id: PartitionId) -> bool {
        self.commons.quorum.is_current() && {
            let view = self.view();
            view.image.partition(id).is_some_and(|state| state.leader == view.node())
        }
    }

    pub(super) async fn follow_metadata(&self) {
        let quorum = &self.commons.quorum;
        let following = async {
            let mut images = quorum.images();
            loop {
                self.view();
                if images.changed().await.is_err() {
                    return;
                }
            }
        };
        let listening = async {
            let mut in_touch = quorum.in_touch();
            loop {
                // What the controller decided meanwhile comes first.
                self.view();
                self.replicas.set_in_touch(*in_touch.borrow_and_update());
                if in_touch.changed().await.is_err() {
                    return;
                }
            }
        };
        let telling = async {
            loop {
                quorum.tell(self.replicas.next_news(Timestamp::now).await).await;
            }
        };
        let ticking = async {
            loop {
                // A lone node with nothing to repeat never wakes.
                let has_peers = self.until_view(|view| view.image.brokers().len() > 1);
                select(pin!(has_peers), pin!(self.replicas.until_news_is_out())).await;
                sleep(TICK).await;
                self.replicas.tick(Instant::now()).await;
            }
        };
        join4(following, listening, telling, ticking).await;
    }
}
