//! Fuzzes the records of `__consumer_offsets`, and the subscriptions and assignments inside them.

use super::formats::busy_rig;
use super::requests::*;
use super::rig::{Rig, fits};
use crate::coordination::Replay;
use crate::coordination::fuzz::{input_of, log_of};
use crate::group::Loader;
use crate::wire::fuzz::Parser;

pub const RECORDS: Parser = Parser { seeds, check };

fn seeds() -> Vec<Vec<u8>> {
    let mut classic = Rig::new();
    classic.classic_pair([join(""), join("")]);
    [busy_rig(), classic].map(|rig| input_of(&rig.log)).into()
}

/// A log that loads gives a coordinator that serves, and whose own records load to the state that it has.
fn check(input: &[u8]) -> bool {
    let (mut rig, mut loader) = (Rig::new(), Loader::default());
    rig.log = log_of(input);
    if !rig.log.iter().all(|(key, value)| loader.replay(key, value.as_deref()).is_ok()) {
        return false;
    }
    let settings = rig.settings.clone();
    rig.call(|coordinator, cx| *coordinator = loader.finish(cx, settings, 0));
    fits(5, rig.call(|coordinator, cx| coordinator.describe_group(cx, 5, &group())));
    fits(1, rig.call(|coordinator, cx| coordinator.consumer_group_describe(cx, &group())));
    rig.beat(first_beat("new"));
    rig.send_join(9, static_join("i", ""));
    rig.commit(9, commit("t", &[(1, 44)]));
    rig.restart();
    rig.pass(1_000_000);
    rig.restart();
    true
}
