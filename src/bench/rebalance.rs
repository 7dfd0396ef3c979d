//! Members that join a new group all at once, until each owns its share.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use tokio::sync::Notify;
use tokio::time::sleep_until;

use super::run::all;
use super::tally::Tally;
use super::{Bench, Report};
use crate::client::{Error, Member, Protocol};
use crate::types::Failure;

/// Far below a stock client's 3 s, which would hide the time that the broker takes.
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(100);

impl Bench<'_> {
    /// Counts and times rebalances, each in a new group.
    pub async fn rebalance(self, protocol: Protocol) -> Result<Report, Failure> {
        let tally = Tally::new(self.limits, 1, false);
        tally.start().await;
        let load = async {
            while tally.progress(tally.acknowledged.get(), Instant::now()) < 1.0 {
                self.rebalance_once(protocol, &tally).await?;
            }
            Ok::<_, Failure>(())
        };
        tokio::select! {
            done = load => done?,
            failure = self.watch(&tally, &tally.acknowledged, || true) => return Err(failure),
        }
        Ok(tally.report(&tally.acknowledged))
    }

    async fn rebalance_once(&self, protocol: Protocol, tally: &Tally) -> Result<(), Failure> {
        let (group, count) = (super::scratch_name(), self.shape.connections as usize);
        // This waits until the coordinator has loaded.
        self.client.committed(&group, self.topic).await?;
        let member = |_| Member::new(self.client, &group, self.topic.clone(), protocol, HEARTBEAT_INTERVAL);
        let mut members: Vec<Member> = (0..count).map(member).collect();
        let shares = RefCell::new(vec![None; count]);
        let (settled, started) = (Notify::new(), Instant::now());
        let note = |place: usize, owned: &BTreeSet<i32>| {
            shares.borrow_mut()[place] = Some(owned.clone());
            if is_even(&shares.borrow(), self.topic.partitions.len()) {
                settled.notify_one();
            }
        };
        let lives = members
            .iter_mut()
            .enumerate()
            .map(|(place, member)| live(member, move |owned| note(place, owned)));
        tokio::select! {
            biased;
            () = settled.notified() => tally.note_latency(started.elapsed()),
            failed = all(lives) => failed?,
        }
        tally.acknowledged.add(1, 0);
        try_join_all(members.into_iter().map(Member::leave)).await?;
        match self.client.delete_group(&group).await {
            // A broker may drop an empty group by itself.
            Ok(()) | Err(Error::NoSuchGroup(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

/// Beats until it fails, and tells of each new share.
async fn live(member: &mut Member, on_share: impl Fn(&BTreeSet<i32>)) -> Result<(), Error> {
    loop {
        if member.beat().await? {
            on_share(member.owned());
        }
        sleep_until(member.due()).await;
    }
}

/// Whether all have joined, each partition has exactly one owner, and no member has two more than another.
pub(super) fn is_even(shares: &[Option<BTreeSet<i32>>], partitions: usize) -> bool {
    let fair = partitions / shares.len()..=partitions.div_ceil(shares.len());
    let owned = || shares.iter().flatten().flatten();
    shares.iter().all(|share| share.as_ref().is_some_and(|share| fair.contains(&share.len())))
        && owned().count() == partitions
        && owned().collect::<BTreeSet<_>>().len() == partitions
}
