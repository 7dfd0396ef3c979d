//! Members of both protocols join, leave, crash, stall and miss replies, while topics grow and the coordinator
//! restarts from a log that is compacted at random. `PENSTOCK_SEEDS=FROM..TO` runs other seeds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;

use super::clients::{Client, Partitions, Protocol};
use super::requests::*;
use super::rig::{OK, Rig};
use crate::coordination::{millis, own};
use crate::group::Topics;
use crate::types::PartitionId;

const TICK_MS: i64 = 250;
const SESSION_TICKS: u32 = (SESSION_MS as i64 / TICK_MS) as u32;
const TOPICS: [&str; 3] = ["t", "u", "v"];

#[derive(Default)]
struct Host {
    client: Option<Client>,
    stalled_for: u32,
    topics_seen: u8,
}

struct Simulation {
    seed: u64,
    rng: Rng,
    rig: Rig,
    protocols: Vec<Protocol>,
    hosts: Vec<Host>,
    topics_version: u8,
    committed: BTreeMap<PartitionId, i64>,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut rig = Rig::with(|settings| {
            settings.consumer_session_timeout = millis(SESSION_MS);
            settings.initial_rebalance_delay = Duration::from_millis(rng.u64(..2) * 600);
            settings.consumer_assignment_interval = Duration::from_millis(rng.u64(..2) * 600);
            rng.shuffle(&mut settings.consumer_assignors);
        });
        TOPICS.iter().for_each(|name| rig.topics.make(name, rng.i32(1..6)));
        let classic = if rng.bool() { Protocol::Eager } else { Protocol::Cooperative };
        let protocols = match seed % 4 {
            0 => vec![classic],
            1 => vec![Protocol::Consumer],
            _ => vec![classic, classic, Protocol::Consumer],
        };
        let hosts = (0..rng.usize(2..7)).map(|_| Host::default()).collect();
        Self { seed, rng, rig, protocols, hosts, topics_version: 0, committed: BTreeMap::new() }
    }

    fn some_topics(&mut self) -> Vec<&'static str> {
        TOPICS.into_iter().filter(|_| self.rng.u8(..4) > 0).collect()
    }

    fn start(&mut self, host: usize) {
        let protocol = *self.rng.choice(&self.protocols).unwrap();
        self.hosts[host].client = Some(Client {
            protocol,
            instance: host.is_multiple_of(3).then(|| own(&format!("host{host}"))),
            topics: self.some_topics(),
            id: if protocol == Protocol::Consumer { self.rng.u64(..).to_string().into() } else { own("") },
            topics_seen: self.hosts[host].topics_seen,
            ..Client::default()
        });
    }

    fn stop(&mut self, host: usize) {
        let Some(mut client) = self.hosts[host].client.take() else { return };
        self.hosts[host].topics_seen = client.topics_seen;
        client.waiting.into_iter().for_each(|token| self.rig.abandon(token));
        if self.rng.u8(..3) > 0 {
            client.close(&mut self.rig);
        }
    }

    fn restart_coordinator(&mut self) {
        if self.rng.bool() {
            let cleaned = self.rng.usize(..=self.rig.log.len());
            self.rig.compact(cleaned, self.rng.usize(..=cleaned));
        }
        self.rig.restart();
        for client in self.hosts.iter_mut().filter_map(|host| host.client.as_mut()) {
            client.waiting.take_if(|_| client.inbox.is_none());
        }
    }

    fn cause_trouble(&mut self) {
        let host = self.rng.usize(..self.hosts.len());
        match self.rng.u8(..80) {
            0..10 if self.hosts[host].client.is_none() => self.start(host),
            10..13 => self.stop(host),
            13 => self.hosts[host].stalled_for = self.rng.u32(..2 * SESSION_TICKS),
            14..17 => self.restart_coordinator(),
            17 => {
                self.rig.topics.grow(self.rng.choice(TOPICS).unwrap());
                self.rig.coordinator.handle_topics_changed();
                self.topics_version += 1;
            }
            18 => {
                let topics = self.some_topics();
                if let Some(client) =
                    self.hosts[host].client.as_mut().filter(|client| client.waiting.is_none())
                {
                    (client.topics, client.in_step) = (topics, false);
                }
            }
            19..30 => self.commit(host),
            _ => {}
        }
    }

    fn commit(&mut self, host: usize) {
        let Some(client) = &self.hosts[host].client else { return };
        let Some(&partition) = self.rng.choice(&client.owned) else { return };
        let (topic, offset) = (self.rig.topics.by_id(partition.topic).unwrap().name, self.rng.i64(0..));
        if self.rig.commit(9, commit_as(&client.id, client.epoch, topic, &[(partition.index, offset)]))
            == [OK]
        {
            self.committed.insert(partition, offset);
        }
    }

    fn tick(&mut self, faults: bool) {
        for index in 0..self.hosts.len() {
            let host = &mut self.hosts[index];
            host.stalled_for = host.stalled_for.saturating_sub(1);
            if let Some(client) =
                host.client.as_mut().filter(|_| host.stalled_for == 0 && self.rng.u8(..4) > 0)
            {
                let (deaf, slow) = (faults && self.rng.u8(..20) == 0, self.rng.bool());
                client.step(&mut self.rig, self.topics_version, deaf, slow);
                self.deliver();
                self.owners();
            }
        }
        self.rig.pass(TICK_MS);
        self.deliver();
    }

    fn deliver(&mut self) {
        for client in self.hosts.iter_mut().filter_map(|host| host.client.as_mut()) {
            if let Some(reply) = client.waiting.and_then(|token| self.rig.reply(token)) {
                client.inbox = Some((reply, self.rig.now.instant));
            }
        }
    }

    fn clients(&self) -> impl Iterator<Item = &Client> {
        self.hosts.iter().filter_map(|host| host.client.as_ref())
    }

    /// The partitions that have an owner. None may have two.
    fn owners(&self) -> Partitions {
        let mut owned = Partitions::new();
        for partition in self.clients().flat_map(|client| client.owns(self.rig.now.instant)) {
            assert!(owned.insert(*partition), "seed {}: {partition} has two owners", self.seed);
        }
        owned
    }

    fn has_converged(&self) -> bool {
        let of = |client: &Client| -> Partitions {
            client.topics.iter().flat_map(|topic| self.rig.topics.partitions(topic)).collect()
        };
        self.rig.state().ends_with(" Stable")
            && self.clients().all(|client| client.in_step && client.owned.is_subset(&of(client)))
            && self.owners() == self.clients().flat_map(of).collect()
    }
}

#[test]
fn no_partition_has_two_owners_and_the_group_converges_once_faults_stop() {
    let mut transitions = BTreeSet::new();
    for seed in crate::storage::tests::seeds(0..40) {
        let mut sim = Simulation::new(seed);
        for _ in 0..500 {
            let before = sim.rig.state();
            sim.cause_trouble();
            sim.deliver();
            sim.tick(true);
            transitions.insert((before, sim.rig.state()));
        }
        if sim.clients().count() == 0 {
            sim.start(0);
        }
        (0..5 * SESSION_TICKS).for_each(|_| sim.tick(false));
        let clients: Vec<_> = sim.clients().collect();
        assert!(sim.has_converged(), "seed {seed}: {} with {clients:#?}", sim.rig.state());
        for (partition, offset) in &sim.committed {
            let topic = sim.rig.topics.by_id(partition.topic).unwrap().name.to_owned();
            assert_eq!(sim.rig.offset(&topic, partition.index), *offset, "seed {seed}");
        }
    }
    for (from, to) in
        [("classic Stable", "consumer Reconciling"), ("consumer Stable", "classic PreparingRebalance")]
    {
        assert!(transitions.contains(&(from.into(), to.into())), "no run went from {from} to {to}");
    }
}
