//! Starts brokers, and talks to them through librdkafka or in raw frames.
//!
//! Tests wait on conditions. The one deadline only turns a hang into a failure, so a slow machine changes nothing.

mod broker;
pub mod cluster;
mod connection;
pub mod ledger;
pub mod librdkafka;
pub mod requests;
pub mod scrape;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use broker::{Broker, reserve_port};
pub use connection::Connection;
pub use penstock::types::ErrorCode;

pub const DEADLINE: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub const MIB: usize = 1 << 20;

#[track_caller]
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(start.elapsed() < DEADLINE, "gave up waiting until {what}");
        std::thread::sleep(POLL_INTERVAL);
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Every file below `folder`, in order. What the broker removes meanwhile is left out.
pub fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect();
    files.sort();
    files
}
