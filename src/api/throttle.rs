//! Quotas as a client meets them: a reply says how long to pause, and its connection is not read for that long.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Call;
use crate::metadata::Flow;
use crate::security::Meter;
use crate::wire::Name;

/// Below the limit on idleness. What is still owed afterwards makes the next pause.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Throttle {
    pub muted_until: Cell<Option<Instant>>,
    found: RefCell<Option<Box<Found>>>,
}

/// The meters of one client id, in one revision of the quotas.
struct Found {
    revision: u64,
    client: Option<Name>,
    meters: [Option<Arc<Meter>>; 2],
}

impl Call {
    fn meter(&self, flow: Flow) -> Option<Arc<Meter>> {
        let view = self.shard.view();
        let access = Some(view.image.access()).filter(|access| !access.quotas.is_empty())?;
        let (mut found, client) = (self.throttle.found.borrow_mut(), &self.header.client_id);
        if found.as_ref().is_none_or(|found| found.revision != access.revision || found.client != *client) {
            let (identity, meters) = (self.visitor.identity()?, &self.visitor.door.policy.meters);
            let find = |flow| {
                meters.find(
                    access,
                    flow,
                    identity.user(),
                    client.as_deref().unwrap_or_default(),
                    Instant::now(),
                )
            };
            *found = Some(
                Found { revision: access.revision, client: client.clone(), meters: Flow::ALL.map(find) }
                    .into(),
            );
        }
        found.as_ref()?.meters[flow as usize].clone()
    }

    /// Counts bytes against the client's quota, and gives the reply's `throttle_time_ms`.
    pub(super) fn charge(&self, flow: Flow, bytes: impl FnOnce() -> usize) -> i32 {
        let Some(meter) = self.meter(flow) else { return 0 };
        let now = Instant::now();
        let pause = meter.charge(bytes(), now).min(LONGEST_PAUSE);
        self.throttle.muted_until.set((!pause.is_zero()).then(|| now + pause));
        pause.as_millis() as i32
    }

    /// The most bytes that the client's quota lets one fetch have.
    pub(super) fn fetch_allowance(&self) -> usize {
        self.meter(Flow::Fetch).map_or(usize::MAX, |meter| meter.burst_bytes())
    }
}
