//! What the kernel says of this process.

use std::fs;
use std::time::Duration;

use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};

use crate::runtime;

pub struct Process {
    pub cpu: Duration,
    pub resident_bytes: Option<u64>,
    pub open_files: Option<usize>,
    pub max_files: Option<u64>,
}

impl Process {
    /// It takes time in proportion to the open files.
    pub fn measure() -> Self {
        Self {
            cpu: runtime::process_cpu_time(),
            resident_bytes: Self::resident_bytes(),
            open_files: fs::read_dir("/proc/self/fd").ok().map(Iterator::count),
            max_files: getrlimit(Resource::Nofile).current,
        }
    }

    pub(super) fn resident_bytes() -> Option<u64> {
        let pages: u64 = fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
        Some(pages * page_size() as u64)
    }
}
