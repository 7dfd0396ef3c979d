//! The fuzzer's targets. Each parser's seeds and checks lie beside it, in a `fuzz.rs`.

use crate::group::fuzz as groups;
use crate::peer::fuzz::{HANDSHAKE, PUSHES};
use crate::quorum::fuzz::{CONTROL, FILES};
use crate::security::fuzz::{PLAIN, SCRAM, TOKEN};
use crate::server::fuzz::FRAMES;
use crate::shard::fuzz::ERRAND;
use crate::storage::fuzz::{ABORTS, CHECKPOINT, INDEX, JOURNAL, SEGMENT};
use crate::txn::fuzz as transactions;
use crate::wire::fuzz::{BATCH, Parser, REQUEST};

/// Parsers that are fuzzed together. An input's first byte chooses among them.
pub struct Target {
    pub name: &'static str,
    parsers: &'static [Parser],
}

pub const TARGETS: &[Target] = &[
    Target { name: "frames", parsers: &[FRAMES] },
    Target { name: "requests", parsers: &[REQUEST] },
    Target { name: "batches", parsers: &[BATCH] },
    Target { name: "journal", parsers: &[JOURNAL] },
    Target { name: "segments", parsers: &[SEGMENT, INDEX] },
    Target { name: "checkpoints", parsers: &[CHECKPOINT, ABORTS] },
    Target { name: "metadata", parsers: &[FILES] },
    Target { name: "peers", parsers: &[HANDSHAKE, PUSHES, CONTROL, ERRAND] },
    Target { name: "logins", parsers: &[PLAIN, SCRAM, TOKEN] },
    Target { name: "coordinators", parsers: &[groups::RECORDS, transactions::RECORDS] },
];

impl Target {
    pub fn seeds(&self) -> impl Iterator<Item = Vec<u8>> {
        let numbered = self.parsers.iter().zip(0..);
        numbered
            .flat_map(|(parser, nth)| (parser.seeds)().into_iter().map(move |it| [vec![nth], it].concat()))
    }

    /// Panics if a promise is broken.
    pub fn check(&self, input: &[u8]) {
        if let [nth, input @ ..] = input {
            (self.parsers[usize::from(*nth) % self.parsers.len()].check)(input);
        }
    }
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;

    use super::*;
    use crate::api::APIS;
    use crate::storage::tests::seeds;
    use crate::wire::RequestHeader;
    use crate::wire::testing::mutate;

    const MUTANTS: usize = 30;

    #[test]
    fn every_parser_accepts_its_seeds_and_keeps_its_promises_for_damaged_ones() {
        for (name, parser) in TARGETS.iter().flat_map(|it| it.parsers.iter().map(|parser| (it.name, parser)))
        {
            let inputs = (parser.seeds)();
            for (nth, input) in inputs.iter().enumerate() {
                assert!((parser.check)(input), "{name}: seed {nth} is refused");
            }
            for mut rng in seeds(0..1).map(fastrand::Rng::with_seed) {
                let mut outcomes = std::iter::repeat_with(|| {
                    let mut input = BytesMut::from(&rng.choice(&inputs).unwrap()[..]);
                    mutate(&mut rng, &mut input);
                    (parser.check)(&input)
                });
                outcomes.by_ref().take(MUTANTS).for_each(drop);
                assert!(outcomes.take(1000).any(|it| it), "{name}: no damaged input gets past the parser");
            }
        }
    }

    #[test]
    fn every_request_that_is_served_has_a_seed() {
        let key = |frame: &Vec<u8>| RequestHeader::parse(frame).unwrap().0.api_key;
        let seeded = Vec::from_iter((REQUEST.seeds)().iter().map(key));
        for api in APIS {
            assert!(seeded.contains(&api.key), "{:?} is not fuzzed", api.key);
        }
    }
}
