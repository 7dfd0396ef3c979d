//! Deals one topic's replicas to brokers: to different racks first, then evenly within the topic, then to the
//! brokers with the least of all topics.

use std::collections::BTreeMap;

use crate::metadata::{BrokerState, Image, Partition};
use crate::types::{NodeId, TopicId};

pub(super) struct Spread {
    /// From a start that the topic's random id picks, which settles ties.
    seats: Vec<Seat>,
    /// How often one seat follows another, and how often as its second choice.
    follows: BTreeMap<(usize, usize), usize>,
    seconds: BTreeMap<(usize, usize), usize>,
    node_limit: usize,
}

struct Seat {
    node: NodeId,
    state: BrokerState,
    /// Brokers with no rack count as one.
    rack: Option<String>,
    of_topic: Load,
    of_all: Load,
}

#[derive(Default)]
struct Load {
    leaders: usize,
    replicas: usize,
}

impl Spread {
    pub fn new<'a>(
        image: &Image,
        topic: TopicId,
        node_limit: usize,
        existing: impl Iterator<Item = &'a Partition>,
    ) -> Self {
        let mut loads: BTreeMap<NodeId, Load> = BTreeMap::new();
        for partition in existing {
            loads.entry(partition.preferred()).or_default().leaders += 1;
            partition.target().iter().for_each(|&node| loads.entry(node).or_default().replicas += 1);
        }
        let mut seats = Vec::from_iter(image.brokers().map(|broker| Seat {
            node: broker.id,
            state: broker.state,
            rack: broker.rack.clone(),
            of_topic: loads.remove(&broker.id).unwrap_or_default(),
            of_all: Load {
                leaders: image.partitions_preferring(broker.id),
                replicas: image.replicas_on(broker.id),
            },
        }));
        let start = usize::from(topic.0.as_fields().1) % seats.len().max(1);
        seats.rotate_left(start);
        Self { seats, follows: BTreeMap::new(), seconds: BTreeMap::new(), node_limit }
    }

    /// The replicas of `count` new partitions. There must be `factor` brokers.
    pub fn deal(&mut self, count: usize, factor: usize) -> Vec<Vec<NodeId>> {
        // Leaders go first, so that followers fill the gaps which they leave.
        let mut lists = Vec::from_iter((0..count).map(|_| Vec::from_iter(self.take_leader())));
        for list in &mut lists {
            self.fill(list, factor, BrokerState::Fenced);
            self.choose_second(list);
        }
        // Neighbouring partitions go to different shards. So a broker that gets a run of them loads all its
        // shards alike, however many it has, where every third partition could land on a single one.
        lists.sort_unstable();
        lists.iter().map(|list| self.nodes(list).collect()).collect()
    }

    /// `replicas`, and after them live brokers until there are `factor` or no more.
    pub fn widen(&mut self, replicas: &[NodeId], factor: usize) -> Vec<NodeId> {
        let seat_of = |node: &NodeId| self.seats.iter().position(|seat| seat.node == *node);
        let mut list = Vec::from_iter(replicas.iter().filter_map(seat_of));
        let known = list.len();
        self.fill(&mut list, known + factor.saturating_sub(replicas.len()), BrokerState::Live);
        replicas.iter().copied().chain(self.nodes(&list[known..])).collect()
    }

    fn take_leader(&mut self) -> Option<usize> {
        let limit = self.node_limit;
        let (at, seat) = self.seats.iter_mut().enumerate().min_by_key(|(_, seat)| {
            (seat.of_all.replicas >= limit, seat.state, seat.of_topic.leaders, seat.of_all.leaders)
        })?;
        for load in [&mut seat.of_topic, &mut seat.of_all] {
            load.leaders += 1;
            load.replicas += 1;
        }
        Some(at)
    }

    fn fill(&mut self, list: &mut Vec<usize>, factor: usize, worst: BrokerState) {
        while list.len() < factor {
            let pair = |at: usize| (list.first().copied().unwrap_or(at), at);
            let free =
                (0..self.seats.len()).filter(|at| !list.contains(at) && self.seats[*at].state <= worst);
            let best = free.min_by_key(|&at| {
                let Seat { state, rack, of_topic, of_all, .. } = &self.seats[at];
                let rack_mates = list.iter().filter(|&&taken| self.seats[taken].rack == *rack).count();
                let full = of_all.replicas >= self.node_limit;
                (full, rack_mates, *state, of_topic.replicas, self.follows.get(&pair(at)), of_all.replicas)
            });
            let Some(at) = best else { return };
            *self.follows.entry(pair(at)).or_default() += 1;
            self.seats[at].of_topic.replicas += 1;
            self.seats[at].of_all.replicas += 1;
            list.push(at);
        }
    }

    /// Varies who comes next after each leader.
    fn choose_second(&mut self, list: &mut [usize]) {
        if let Some(place) = (1..list.len()).min_by_key(|&place| self.seconds.get(&(list[0], list[place]))) {
            list.swap(1, place);
            *self.seconds.entry((list[0], list[1])).or_default() += 1;
        }
    }

    fn nodes(&self, list: &[usize]) -> impl Iterator<Item = NodeId> {
        list.iter().map(|&at| self.seats[at].node)
    }
}
