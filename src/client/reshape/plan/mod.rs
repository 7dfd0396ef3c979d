//! Plans moves. It wants a partition's replicas in different racks, then each topic even over the nodes, then
//! all topics together even, and it copies a replica only for a gain in one of these. It counts replicas, not bytes.

mod load;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use load::{Load, STAGES};
use serde::Serialize;

use super::survey::Survey;
use crate::client::{PartitionName, Topic};
use crate::types::NodeId;

#[derive(Debug, Serialize)]
pub struct Relocation {
    #[serde(flatten)]
    pub name: PartitionName,
    pub from: Vec<NodeId>,
    pub to: Vec<NodeId>,
}

impl Relocation {
    pub fn adding(&self) -> impl Iterator<Item = NodeId> {
        self.to.iter().copied().filter(|node| !self.from.contains(node))
    }
}

pub struct Planner<'a> {
    survey: &'a Survey,
    leaving: &'a [NodeId],
    /// The nodes that may be given replicas.
    takers: Vec<NodeId>,
    /// Nodes with no rack count as one.
    racks: BTreeMap<NodeId, &'a str>,
}

/// A topic, and the replicas that the plan so far gives each of its partitions.
struct Layout<'a> {
    topic: &'a Topic,
    lists: Vec<Vec<NodeId>>,
    movable: bool,
}

impl<'a> Planner<'a> {
    pub fn new(survey: &'a Survey, leaving: &'a [NodeId]) -> Self {
        let takers = survey.up().into_iter().filter(|node| !leaving.contains(node)).collect();
        let racks = survey.nodes.iter().filter_map(|node| Some((node.id, node.rack.as_deref()?))).collect();
        Self { survey, leaving, takers, racks }
    }

    /// Evens out the `chosen` topics, with `factor` replicas if one is given.
    pub fn balance(&self, chosen: impl Fn(&str) -> bool, factor: Option<usize>) -> Vec<Relocation> {
        let mut layouts = self.layouts(chosen);
        self.resize(&mut layouts, |now| factor.unwrap_or(now));
        self.level(&mut layouts, |list| list, |list, _, load| self.shift_replica(list, load));
        self.level(&mut layouts, leader, |list, _, load| self.shift_leader(list, load));
        moves(layouts)
    }

    /// Empties the leaving nodes, and touches no other partition. None keeps more replicas than nodes stay.
    pub fn evacuate(&self) -> Vec<Relocation> {
        let staying = self.survey.node_ids().len() - self.leaving.len();
        let mut layouts = self.layouts(|_| true);
        self.resize(&mut layouts, |now| now.min(staying));
        let lost_its_leader = |old: &[NodeId]| leader(old).iter().any(|node| self.leaving.contains(node));
        self.level(&mut layouts, leader, |list, old, load| {
            lost_its_leader(old) && self.shift_leader(list, load)
        });
        moves(layouts)
    }

    fn layouts(&self, movable: impl Fn(&str) -> bool) -> Vec<Layout<'a>> {
        let layout = |topic: &'a Topic| {
            let lists = topic.partitions.iter().map(|partition| partition.replicas.clone()).collect();
            Layout { topic, lists, movable: movable(&topic.name) }
        };
        self.survey.topics.iter().map(layout).collect()
    }

    /// Takes replicas off leaving nodes, and brings each partition to the size that `factor` gives for its present one.
    fn resize(&self, layouts: &mut [Layout], factor: impl Fn(usize) -> usize) {
        let mut load = Load::new(&self.takers, layouts.iter().flat_map(|it| &it.lists).flatten());
        for layout in layouts.iter_mut().filter(|layout| layout.movable) {
            load.turn_to(layout.lists.iter().flatten());
            for (list, now) in layout.lists.iter_mut().zip(&layout.topic.partitions) {
                let wanted = factor(list.len());
                list.retain(|node| !self.leaving.contains(node));
                while list.len() > wanted {
                    let spare = |&node: &NodeId| {
                        (!now.in_sync.contains(&node), self.rack_mates(list, node), load.of(node))
                    };
                    let Some(node) = list.iter().copied().max_by_key(spare) else { break };
                    list.retain(|kept| *kept != node);
                    load.take(node);
                }
                while list.len() < wanted {
                    let Some(node) = self.best_taker(list, list, &load) else { break };
                    list.push(node);
                    load.give(node);
                }
            }
        }
    }

    /// Calls `shift` on each partition until it changes none. `counted` picks the replicas that weigh.
    fn level(
        &self,
        layouts: &mut [Layout],
        counted: fn(&[NodeId]) -> &[NodeId],
        shift: impl Fn(&mut [NodeId], &[NodeId], &mut Load) -> bool,
    ) {
        let mut load =
            Load::new(&self.takers, layouts.iter().flat_map(|it| &it.lists).flat_map(|it| counted(it)));
        for stage in STAGES {
            load.stage = stage;
            let mut changed = true;
            while std::mem::take(&mut changed) {
                for layout in layouts.iter_mut().filter(|layout| layout.movable) {
                    load.turn_to(layout.lists.iter().flat_map(|list| counted(list)));
                    for (list, old) in layout.lists.iter_mut().zip(&layout.topic.partitions) {
                        changed |= shift(list, &old.replicas, &mut load);
                    }
                }
            }
        }
    }

    fn shift_replica(&self, list: &mut [NodeId], load: &mut Load) -> bool {
        let shifts = list.iter().enumerate().filter_map(|(place, &from)| {
            let others = Vec::from_iter(list.iter().copied().filter(|node| *node != from));
            let to = self.best_taker(list, &others, load)?;
            let freed = self.rack_mates(&others, from).checked_sub(self.rack_mates(&others, to))?;
            (freed > 0 || load.gains(from, to)).then_some((freed, load.of(from), place, to))
        });
        let Some((_, _, place, to)) = shifts.max() else { return false };
        load.shift(std::mem::replace(&mut list[place], to), to);
        true
    }

    fn shift_leader(&self, list: &mut [NodeId], load: &mut Load) -> bool {
        let followers = (1..list.len()).filter(|&place| self.takers.contains(&list[place]));
        let Some(place) = followers.min_by_key(|&place| load.of(list[place])) else { return false };
        let gains = load.gains(list[0], list[place]);
        if gains {
            load.shift(list[0], list[place]);
            list.swap(0, place);
        }
        gains
    }

    /// The node outside `list` that goes best beside `neighbours`.
    fn best_taker(&self, list: &[NodeId], neighbours: &[NodeId], load: &Load) -> Option<NodeId> {
        let free = self.takers.iter().copied().filter(|node| !list.contains(node));
        free.min_by_key(|&node| (self.rack_mates(neighbours, node), load.of(node)))
    }

    fn rack_mates(&self, list: &[NodeId], node: NodeId) -> usize {
        list.iter().filter(|other| self.racks.get(other) == self.racks.get(&node)).count()
    }
}

fn leader(list: &[NodeId]) -> &[NodeId] {
    list.get(..1).unwrap_or_default()
}

fn moves(layouts: Vec<Layout>) -> Vec<Relocation> {
    let of_topic = |Layout { topic, lists, .. }| {
        let changed = topic.partitions.iter().zip(lists).filter(|(now, to)| now.replicas != *to);
        changed.map(|(now, to)| Relocation {
            name: PartitionName { topic: topic.name.clone(), partition: now.index },
            from: now.replicas.clone(),
            to,
        })
    };
    layouts.into_iter().flat_map(of_topic).collect()
}
