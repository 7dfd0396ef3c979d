//! The assignors. Both work on pools: sets of topics that have the same subscribers. Most groups have one pool.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::subscription::Resolved;
use crate::coordination::Map;
use crate::group::Assignor;
use crate::types::{PartitionId, TopicId};

/// Evening out one pool can upset another, so it takes rounds. A few are enough; this bounds a freak group.
const MAX_ROUNDS: usize = 32;

pub struct Candidate<'a> {
    /// An index into the subscriptions.
    pub subscription: usize,
    /// Its share of the last target. No two candidates have a partition in common.
    pub previous: &'a [PartitionId],
}

/// Gives every subscribed partition to one subscriber. Returns each candidate's share, sorted.
pub fn assign(
    assignor: Assignor,
    subscriptions: &[Resolved],
    candidates: &[Candidate],
) -> Vec<Vec<PartitionId>> {
    let mut pools = pools(subscriptions, candidates);
    match assignor {
        Assignor::Range => pools.iter_mut().for_each(Pool::deal_ranges),
        Assignor::Uniform => uniform(&mut pools, candidates),
    }
    let mut shares = vec![Vec::new(); candidates.len()];
    for (member, mut share) in pools.into_iter().flat_map(|pool| pool.members.into_iter().zip(pool.shares)) {
        shares[member].append(&mut share);
    }
    shares.iter_mut().for_each(|share| share.sort_unstable());
    shares
}

struct Pool {
    topics: Vec<(TopicId, i32)>,
    /// Indexes of the candidates that subscribe, sorted. A place in this list is a seat.
    members: Vec<usize>,
    /// By seat.
    shares: Vec<Vec<PartitionId>>,
}

/// Pools with few subscribers come first, since they leave the least choice.
fn pools(subscriptions: &[Resolved], candidates: &[Candidate]) -> Vec<Pool> {
    let mut subscribers = vec![Vec::new(); subscriptions.len()];
    for (member, candidate) in candidates.iter().enumerate() {
        subscribers[candidate.subscription].push(member);
    }
    let mut audiences: BTreeMap<(TopicId, i32), Vec<usize>> = BTreeMap::new();
    for (subscription, topics) in
        subscriptions.iter().enumerate().filter(|(i, _)| !subscribers[*i].is_empty())
    {
        topics.iter().for_each(|topic| audiences.entry(*topic).or_default().push(subscription));
    }
    let mut alike: Map<Vec<usize>, Vec<(TopicId, i32)>> = Map::default();
    for (topic, audience) in audiences {
        alike.entry(audience).or_default().push(topic);
    }
    let pool = |(audience, topics): (Vec<usize>, _)| {
        let mut members: Vec<usize> = audience.into_iter().flat_map(|i| &subscribers[i]).copied().collect();
        members.sort_unstable();
        Pool { topics, shares: vec![Vec::new(); members.len()], members }
    };
    let mut pools: Vec<Pool> = alike.into_iter().map(pool).collect();
    pools.sort_by_key(|pool| pool.members.len());
    pools
}

/// Keeps what it can, deals out the rest, then moves partitions until none could go to a member that has two fewer.
fn uniform(pools: &mut [Pool], candidates: &[Candidate]) {
    let mut topics: HashMap<TopicId, (usize, Vec<bool>)> = HashMap::default();
    for (index, pool) in pools.iter().enumerate() {
        topics
            .extend(pool.topics.iter().map(|&(id, count)| (id, (index, vec![false; count.max(0) as usize]))));
    }
    let mut loads = vec![0; candidates.len()];
    for (member, candidate) in candidates.iter().enumerate() {
        for partition in candidate.previous {
            if let Some((pool, taken)) = topics.get_mut(&partition.topic)
                && let Ok(seat) = pools[*pool].members.binary_search(&member)
                && let Some(taken @ false) = taken.get_mut(partition.index as usize)
            {
                *taken = true;
                pools[*pool].shares[seat].push(*partition);
                loads[member] += 1;
            }
        }
    }
    for pool in pools.iter_mut() {
        // Partitions leave from the end. In this order a member gives up some of each topic, not all of one.
        pool.shares.iter_mut().for_each(|share| share.sort_unstable_by_key(|p| (p.index, p.topic)));
        let free = pool.topics.iter().flat_map(|&(topic, count)| {
            let taken = &topics[&topic].1;
            (0..count).filter(|index| !taken[*index as usize]).map(move |index| PartitionId { topic, index })
        });
        pool.deal(free.collect(), &mut loads);
    }
    for _ in 0..MAX_ROUNDS {
        if pools.iter_mut().map(|pool| pool.even_out(&mut loads)).sum::<usize>() == 0 {
            break;
        }
    }
}

impl Pool {
    fn deal_ranges(&mut self) {
        let seats = self.members.len();
        for &(topic, count) in &self.topics {
            let mut partitions = (0..count).map(|index| PartitionId { topic, index });
            let count = partitions.len();
            for (seat, share) in self.shares.iter_mut().enumerate().take(count) {
                share.extend(partitions.by_ref().take(count / seats + usize::from(seat < count % seats)));
            }
        }
    }

    fn seats_by_load(&self, loads: &[usize]) -> BTreeSet<(usize, usize)> {
        self.members.iter().enumerate().map(|(seat, member)| (loads[*member], seat)).collect()
    }

    fn deal(&mut self, free: Vec<PartitionId>, loads: &mut [usize]) {
        let mut seats = self.seats_by_load(loads);
        for partition in free {
            let Some((load, seat)) = seats.pop_first() else { return };
            self.shares[seat].push(partition);
            loads[self.members[seat]] += 1;
            seats.insert((load + 1, seat));
        }
    }

    /// Moves partitions from the busiest members to the idlest, and returns how many.
    fn even_out(&mut self, loads: &mut [usize]) -> usize {
        let mut seats = self.seats_by_load(loads);
        let mut moved = 0;
        while let (Some((most, giver)), Some(&(least, taker))) = (seats.pop_last(), seats.first()) {
            if most < least + 2 {
                break;
            }
            // A member that is busy only with other pools has nothing to give, and drops out.
            let Some(partition) = self.shares[giver].pop() else { continue };
            self.shares[taker].push(partition);
            (loads[self.members[giver]], loads[self.members[taker]]) = (most - 1, least + 1);
            seats.pop_first();
            seats.extend([(most - 1, giver), (least + 1, taker)]);
            moved += 1;
        }
        moved
    }
}

#[cfg(test)]
mod tests;
