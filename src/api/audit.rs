//! Log lines that clients cause. Each kind has its own allowance, so that a flood of one hides none of another.

use std::fmt::Arguments;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crate::security::Bucket;

const BURST: Duration = Duration::from_secs(10);
/// Clients choose the names that lines quote.
const MAX_LINE_CHARS: usize = 2000;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

pub struct Audit {
    title: &'static str,
    lines_per_second: u32,
    bucket: Bucket,
    left_out: AtomicU64,
}

pub static FAILED_LOGINS: Audit = Audit::new("failed login", 10);
pub static DENIALS: Audit = Audit::new("denied", 10);
pub static CHANGES: Audit = Audit::new("changed", 1000);
pub static CLOSURES: Audit = Audit::new("closing the connection", 10);

impl Audit {
    const fn new(title: &'static str, lines_per_second: u32) -> Self {
        Self { title, lines_per_second, bucket: Bucket::new(), left_out: AtomicU64::new(0) }
    }

    pub fn log(&self, line: Arguments) {
        let now = START.elapsed();
        if self.bucket.backlog(now) >= BURST {
            self.left_out.fetch_add(1, Ordering::Relaxed);
            return;
        }
        self.bucket.charge(Duration::from_secs(1) / self.lines_per_second, now);
        let mut text = String::new();
        for letter in line.to_string().chars().take(MAX_LINE_CHARS) {
            if letter.is_control() { text.extend(letter.escape_debug()) } else { text.push(letter) }
        }
        if let left_out @ 1.. = self.left_out.swap(0, Ordering::Relaxed) {
            text += &format!(" (and {left_out} like it that were not logged)");
        }
        match std::ptr::eq(self, &CHANGES) {
            true => tracing::info!("{} {text}", self.title),
            false => tracing::warn!("{} {text}", self.title),
        }
    }
}
