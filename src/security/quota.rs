//! Quotas on bytes a second. All connections that fall under one quota share one meter, on whichever shard they are.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::metadata::{Access, Entity, EntityName, Flow};

/// Meters that no connection holds are dropped past this count, even those in debt: clients choose their own ids.
const MAX_IDLE_METERS: usize = 100_000;
const MIN_SWEEP: usize = 1024;
/// So much of a client's id is kept with its meter. It is more than any name in a quota has.
const CLIENT_ID_BYTES: usize = 1100;

/// A token bucket in one word: the time at which all that was charged will have been paid for, in nanoseconds.
#[derive(Default)]
pub struct Bucket(AtomicU64);

impl Bucket {
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// How long what has been charged still takes to pay for.
    pub fn backlog(&self, now: Duration) -> Duration {
        Duration::from_nanos(self.0.load(Ordering::Relaxed)).saturating_sub(now)
    }

    pub fn charge(&self, cost: Duration, now: Duration) {
        let [cost, now] = [cost, now].map(|span| u64::try_from(span.as_nanos()).unwrap_or(u64::MAX));
        let later = |paid: u64| Some(paid.max(now).saturating_add(cost));
        self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, later).ok();
    }
}

pub struct Meter {
    rate: u64,
    burst: Duration,
    origin: Instant,
    bucket: Bucket,
}

impl Meter {
    /// Counts `bytes`, and says how long their sender must now pause.
    pub fn charge(&self, bytes: usize, now: Instant) -> Duration {
        let now = now.saturating_duration_since(self.origin);
        self.bucket.charge(Duration::from_secs_f64(bytes as f64 / self.rate as f64), now);
        self.bucket.backlog(now).saturating_sub(self.burst)
    }

    /// The most bytes that one reply should carry.
    pub fn burst_bytes(&self) -> usize {
        usize::try_from(self.rate.saturating_mul(self.burst.as_secs())).unwrap_or(usize::MAX)
    }
}

#[derive(Default)]
struct Table {
    /// A new rate gets a new meter, so that raising a quota also forgives the debt.
    meters: HashMap<(Entity, Flow, u64), Arc<Meter>>,
    sweep_at: usize,
}

/// Those of one node. A connection looks its own up once for each change of the quotas or of its client id.
pub struct Meters {
    burst: Duration,
    table: Mutex<Table>,
}

impl Meters {
    pub fn new(burst: Duration) -> Self {
        Self { burst, table: Mutex::default() }
    }

    pub fn find(
        &self,
        access: &Access,
        flow: Flow,
        user: &str,
        client: &str,
        now: Instant,
    ) -> Option<Arc<Meter>> {
        let client = &client[..client.floor_char_boundary(CLIENT_ID_BYTES)];
        let (sharers, rate) = applicable(access, flow, user, client)?;
        let mut table = self.table.lock().unwrap_or_else(PoisonError::into_inner);
        if table.meters.len() >= table.sweep_at {
            let crowded = table.meters.len() > MAX_IDLE_METERS;
            let owes =
                |meter: &Meter| !meter.bucket.backlog(now.saturating_duration_since(meter.origin)).is_zero();
            table.meters.retain(|_, meter| Arc::strong_count(meter) > 1 || (!crowded && owes(meter)));
            table.sweep_at = MIN_SWEEP.max(2 * table.meters.len());
        }
        let new = || Arc::new(Meter { rate, burst: self.burst, origin: now, bucket: Bucket::new() });
        Some(table.meters.entry((sharers, flow, rate)).or_insert_with(new).clone())
    }
}

/// The most specific quota, in Kafka's order, and who shares it. A default gives each user or client its own.
fn applicable(access: &Access, flow: Flow, user: &str, client: &str) -> Option<(Entity, u64)> {
    let choices = |name: &str| [Some(EntityName::Named(name.into())), Some(EntityName::Default), None];
    let (users, clients) = (choices(user), choices(client));
    users.iter().flat_map(|user| clients.iter().map(move |client| (user, client))).find_map(
        |(user, client)| {
            let rate =
                *access.quotas.get(&Entity { user: user.clone(), client: client.clone() })?.get(&flow)?;
            let sharers = Entity {
                user: user.as_ref().and(users[0].clone()),
                client: client.as_ref().and(clients[0].clone()),
            };
            Some((sharers, rate.max(1)))
        },
    )
}
