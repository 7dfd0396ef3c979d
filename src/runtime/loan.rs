//! An allowance for bytes that one shard makes and another may keep.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;

/// Like a [`super::Budget`], but nobody waits for it, and any thread may give a part back.
pub struct Loans {
    limit: usize,
    lent: Arc<AtomicUsize>,
}

struct Loan {
    bytes: Bytes,
    lent: Arc<AtomicUsize>,
}

impl Loans {
    pub fn new(limit: usize) -> Self {
        Self { limit, lent: Arc::default() }
    }

    pub fn left(&self) -> usize {
        self.limit.saturating_sub(self.lent.load(Ordering::Relaxed))
    }

    /// The same bytes, counted until the last slice of them is dropped.
    pub fn lend(&self, bytes: Bytes) -> Bytes {
        if bytes.is_empty() {
            return bytes;
        }
        self.lent.fetch_add(bytes.len(), Ordering::Relaxed);
        Bytes::from_owner(Loan { bytes, lent: self.lent.clone() })
    }
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.lent.fetch_sub(self.bytes.len(), Ordering::Relaxed);
    }
}
