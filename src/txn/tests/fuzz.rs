//! Fuzzes the records of `__transaction_state`.

use super::rig::{Rig, TIMEOUT};
use crate::coordination::fuzz::{input_of, log_of};
use crate::coordination::{Records, Replay};
use crate::txn::{Loader, record};
use crate::types::{TxnProtocol, Verdict};
use crate::wire::fuzz::Parser;

pub const RECORDS: Parser = Parser { seeds, check };

fn seeds() -> Vec<Vec<u8>> {
    let stages = |protocol| {
        let mut rig = Rig::new();
        let producer = rig.begin(protocol);
        let begun = input_of(&rig.log);
        rig.end(producer, protocol, Verdict::Commit).unwrap();
        [begun, input_of(&rig.log)]
    };
    [TxnProtocol::Old, TxnProtocol::V2].map(stages).concat()
}

/// A log that loads gives a coordinator that serves, and whose own records load to the state that it has.
fn check(input: &[u8]) -> bool {
    let (mut rig, mut loader) = (Rig::new(), Loader::default());
    for (key, value) in log_of(input) {
        let Ok(decoded) = record::decode(&key, value.as_deref()) else { return false };
        let Some((id, transaction)) = decoded else { continue };
        let mut written = Records::default();
        record::push(&mut written, id, transaction.as_ref());
        let (again_key, again) = written.iter().next().unwrap();
        assert_eq!(record::decode(again_key, again), Ok(Some((id, transaction))));
        loader.replay(&key, value.as_deref()).unwrap();
    }
    rig.log = log_of(input);
    let settings = rig.settings.clone();
    rig.tell(|coordinator, now| *coordinator = loader.finish(now, settings));
    rig.state();
    _ = rig.init(None);
    rig.pass(TIMEOUT);
    for ending in std::mem::take(&mut rig.endings) {
        rig.tell(|coordinator, now| coordinator.handle_marked(now, &ending.id));
    }
    _ = rig.init(None);
    rig.restart();
    true
}
