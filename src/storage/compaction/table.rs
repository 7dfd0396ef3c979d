//! A hash table from keys to places in the log, within a fixed amount of memory.
//!
//! It holds a 128-bit SipHash of each key under a random secret, so nobody can choose keys that collide. It is made
//! of many small open-addressed parts that grow on their own: memory follows the number of keys, and no growth takes
//! long or needs room for a second table.

use std::hint::black_box;
use std::num::NonZeroU32;

use siphasher::sip128::SipHasher13;
use uuid::Uuid;

/// How many look-ups wait for memory together.
pub const GROUP: usize = 32;

const PART_SLOTS: usize = 2048;
const MIN_SLOTS: usize = 8;

/// In words, so that a slot has no padding.
pub type KeyHash = [u32; 4];

#[derive(Clone, Copy, Default)]
struct Slot {
    hash: KeyHash,
    place: Option<NonZeroU32>,
}

/// It always has a free slot, at which a probe ends.
struct Part {
    slots: Box<[Slot]>,
    keys: usize,
}

pub struct Table {
    hasher: SipHasher13,
    parts: Vec<Part>,
    max_slots: usize,
}

/// There is no room for another key.
pub struct Full;

/// Maps a random word to `0..len`.
fn scale(word: u32, len: usize) -> usize {
    ((u64::from(word) * len as u64) >> 32) as usize
}

impl Part {
    fn new(slots: usize) -> Self {
        Self { slots: vec![Slot::default(); slots].into(), keys: 0 }
    }

    fn home(&self, hash: KeyHash) -> usize {
        scale(hash[1], self.slots.len())
    }

    /// The slot that holds `hash`, or else the free one where it belongs.
    fn find(&self, hash: KeyHash) -> usize {
        let mut at = self.home(hash);
        while self.slots[at].place.is_some() && self.slots[at].hash != hash {
            at = if at + 1 == self.slots.len() { 0 } else { at + 1 };
        }
        at
    }

    #[cold]
    fn grow(&mut self, slots: usize) {
        let old = std::mem::replace(self, Self { keys: self.keys, ..Self::new(slots) });
        for slot in old.slots.iter().filter(|slot| slot.place.is_some()) {
            self.slots[self.find(slot.hash)] = *slot;
        }
    }
}

impl Table {
    /// A table for at most `keys` keys. However little `memory` is, it takes a few.
    pub fn new(memory: usize, keys: usize) -> Self {
        let slots = memory / size_of::<Slot>();
        let parts = slots.min(keys * 2).div_ceil(PART_SLOTS).max(1);
        let slots = memory.saturating_sub(parts * size_of::<Part>()) / size_of::<Slot>();
        Self {
            hasher: SipHasher13::new_with_key(Uuid::new_v4().as_bytes()),
            parts: (0..parts).map(|_| Part::new(MIN_SLOTS)).collect(),
            // A part that grows is in memory twice.
            max_slots: (slots / (parts + 1)).max(MIN_SLOTS),
        }
    }

    pub fn memory(&self) -> usize {
        self.parts.iter().map(|part| size_of::<Part>() + size_of_val(&*part.slots)).sum()
    }

    pub fn hash(&self, key: &[u8]) -> KeyHash {
        let hash = self.hasher.hash(key).as_u128();
        [0, 32, 64, 96].map(|shift| (hash >> shift) as u32)
    }

    fn part_of(&self, hash: KeyHash) -> usize {
        scale(hash[0], self.parts.len())
    }

    /// Loads the slots of these hashes. No load depends on another, so their cache misses overlap.
    pub fn prefetch(&self, hashes: impl Iterator<Item = KeyHash>) {
        let first_word = |hash| {
            let part = &self.parts[self.part_of(hash)];
            part.slots[part.home(hash)].hash[0]
        };
        black_box(hashes.map(first_word).fold(0, u32::wrapping_add));
    }

    pub fn contains(&self, hash: KeyHash) -> bool {
        let part = &self.parts[self.part_of(hash)];
        part.slots[part.find(hash)].place.is_some()
    }

    /// Sets a key's place, which is below `u32::MAX`, and returns the one before.
    pub fn insert(&mut self, hash: KeyHash, place: u32) -> Result<Option<u32>, Full> {
        let part = self.part_of(hash);
        let part = &mut self.parts[part];
        let (mut at, slots) = (part.find(hash), part.slots.len());
        if part.slots[at].place.is_none() {
            if slots < self.max_slots && part.keys * 4 >= slots * 3 {
                part.grow(self.max_slots.min(slots * 2));
                at = part.find(hash);
            } else if part.keys * 8 >= slots * 7 || part.keys + 1 == slots {
                return Err(Full);
            }
            part.keys += 1;
        }
        let before = std::mem::replace(&mut part.slots[at], Slot { hash, place: NonZeroU32::new(place + 1) });
        Ok(before.place.map(|place| place.get() - 1))
    }
}
