//! Random histories of one partition, against a model of which nodes hold all that was acknowledged.

use std::collections::BTreeSet;

use super::*;

const NODES: i32 = 5;

struct Model {
    c: Controller,
    rng: fastrand::Rng,
    disks: [u64; NODES as usize + 1],
    /// The nodes that have every acknowledged record.
    complete: BTreeSet<NodeId>,
}

impl Model {
    fn step(&mut self) {
        let Self { c, rng, disks, complete } = self;
        let (node, now) = (rng.i32(1..=NODES), c.now());
        let disk = &mut disks[node as usize];
        match rng.u8(..100) {
            0..10 => c.dies(node),
            10..20 => c.unfence(NodeId(node), c.epoch(node)),
            20..30 => {
                let clean_stop_of = rng.bool().then(|| c.epoch(node));
                let new = Registration {
                    directories: vec![directory(node, *disk)],
                    clean_stop_of,
                    ..registration(node)
                };
                c.register_broker(NodeId(node), new).unwrap();
            }
            30..34 => c.begin_stop(NodeId(node), c.epoch(node)),
            // With the last copy gone there would be nothing left to check.
            34..38 if now.isr.len() + now.eligible.len() > 1 => {
                complete.remove(&NodeId(node));
                if rng.bool() {
                    return c.tell(node, ReplicaNews::Lost { partition: c.id() });
                }
                *disk += 1;
                c.dies(node);
                c.start_with(node, &[*disk]);
            }
            38..42 => c.set_on_topic("min.insync.replicas", &rng.u8(1..5).to_string()),
            42..44 => c.set_on_topic("write.caching", &rng.bool().to_string()),
            44..52 => {
                let mut target = Vec::from_iter(1..=NODES);
                rng.shuffle(&mut target);
                c.move_to(&target[..rng.usize(..5)]);
            }
            52..56 => c.tend(),
            56..66 => c.ends(node, 0, rng.i64(0..3)),
            _ if now.has_leader() => {
                let isr = now.replicas.iter().copied().filter(|&it| it == now.leader || rng.u8(..4) > 0);
                let isr = Vec::from_iter(isr);
                complete.extend(&isr);
                c.in_sync(&Vec::from_iter(isr.iter().map(|it| it.0)));
            }
            _ => {}
        }
    }

    fn check(&mut self, old: &Partition) {
        let (image, now) = (&self.c.image, self.c.now());
        let trusted = Vec::from_iter(now.isr.iter().copied().chain(now.eligible.iter().map(|it| it.node)));
        assert!(!trusted.is_empty() && BTreeSet::from_iter(&trusted).len() == trusted.len(), "{now:?}");
        assert!(
            trusted.iter().all(|node| self.complete.contains(node) && now.replicas.contains(node)),
            "{now:?}"
        );
        assert!(now.isr.iter().all(|&node| !image.broker(node).unwrap().is_fenced()), "{now:?}");
        assert!(now.isr.contains(&now.leader) || now.isr.is_empty() && !now.has_leader(), "{now:?}");
        assert!(now == *old || now.version > old.version, "{old:?} {now:?}");
        assert!(now.leader == old.leader || now.leader_epoch > old.leader_epoch, "{old:?} {now:?}");
        let topic = self.c.topic_named("t").unwrap();
        let ready = |node: &NodeId| !image.broker(*node).unwrap().is_fenced();
        assert!(
            now.has_leader() || image.policy(&topic).write_caching || !trusted.iter().any(ready),
            "{now:?}"
        );
        // Whenever a leader may acknowledge, it does, and only its in-sync set gets the record.
        if now.isr.len() >= image.min_in_sync(&topic, &now) {
            self.complete = now.isr.iter().copied().collect();
        }
    }
}

#[test]
fn whoever_may_lead_has_all_that_was_acknowledged() {
    for seed in 0..60 {
        let (c, complete) = (story(NODES, &[1, 2, 3], &[]), nodes(&[1, 2, 3]).into_iter().collect());
        let mut model = Model { c, rng: fastrand::Rng::with_seed(seed), disks: Default::default(), complete };
        for _ in 0..400 {
            let old = model.c.now();
            model.step();
            model.check(&old);
        }
        let Controller { image, records, .. } = model.c;
        let stored = postcard::to_stdvec(&records).unwrap();
        let replayed =
            Image::restore(image.position(), postcard::from_bytes::<Vec<Record>>(&stored).unwrap());
        assert!(
            replayed == image && Image::restore(image.position(), image.records()) == image,
            "seed {seed}"
        );
    }
}
