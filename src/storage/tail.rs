//! The newest bytes of a segment, which are in the journal but not yet in its file.

/// Blocks of one size are reused by the allocator as they are, and never move as the tail grows.
const BLOCK: usize = 4096;

#[derive(Default)]
pub struct Tail {
    full: Vec<Vec<u8>>,
    last: Vec<u8>,
}

impl Tail {
    pub fn len(&self) -> usize {
        self.full.len() * BLOCK + self.last.len()
    }

    pub fn is_empty(&self) -> bool {
        self.last.is_empty()
    }

    pub fn memory(&self) -> u64 {
        self.len().next_multiple_of(BLOCK) as u64
    }

    pub fn push(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.last.len() == BLOCK {
                self.full.push(std::mem::take(&mut self.last));
            }
            let room = BLOCK - self.last.len();
            let (now, later) = bytes.split_at(bytes.len().min(room));
            self.last.reserve_exact(room);
            self.last.extend_from_slice(now);
            bytes = later;
        }
    }

    pub fn blocks(&self) -> impl Iterator<Item = &[u8]> {
        self.full.iter().chain([&self.last]).map(Vec::as_slice)
    }

    /// Appends `len` bytes from `start` to `into`.
    pub fn copy(&self, start: usize, len: usize, into: &mut Vec<u8>) {
        into.reserve(len);
        let (mut at, end) = (start, start + len);
        while at < end {
            let block = &self.full.get(at / BLOCK).unwrap_or(&self.last)[at % BLOCK..];
            let count = block.len().min(end - at);
            assert!(count > 0, "a read stays within the tail");
            into.extend_from_slice(&block[..count]);
            at += count;
        }
    }
}
