//! `FUZZ_TARGET` names the target. Its seeds are written to the folder `FUZZ_SEEDS`.
#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use penstock::fuzzing::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").expect("FUZZ_TARGET names a target");
    TARGETS.iter().find(|target| target.name == name).expect("src/fuzzing.rs lists the target")
});

fn write_seeds(folder: &Path) {
    for (nth, seed) in TARGET.seeds().enumerate() {
        fs::write(folder.join(format!("seed-{nth}")), seed).expect("the folder can be written");
    }
}

libfuzzer_sys::fuzz_target!(
    init: env::var_os("FUZZ_SEEDS").inspect(|folder| write_seeds(folder.as_ref())),
    |input: &[u8]| {
        TARGET.check(input);
    }
);
