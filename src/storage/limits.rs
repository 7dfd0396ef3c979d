//! How much a shard's store may hold back, sized from what the machine has.

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// A partition's appends of one round skip the journal from this size. Below it, the fixed cost of a write to
    /// a segment is more than that of the two extra copies.
    pub direct_append: u64,
    /// A busy segment's file is kept a multiple of this long, with zeros. The page cache holds a file in pieces that are
    /// no larger than the writes that made them, and aligned ones of this size cost half as much by the byte.
    pub padding: u64,
    /// A tail of this size is written out, since a larger write would be no cheaper by the byte.
    pub one_tail: u64,
    /// Memory for all tails. Producers pause above it.
    pub tails: u64,
    pub journal_file: u64,
    /// Journal bytes that no checkpoint covers. One starts at half of this, and producers pause above it.
    pub journal: u64,
    /// Segment bytes that await a sync. A checkpoint starts at half of this, and producers pause above it.
    pub unsynced: u64,
    /// Writeback of a segment starts after this many bytes. A sync of the journal may queue behind them.
    pub writeback: u64,
    pub open_segments: usize,
    /// Free space that producers may not use, so that all shards can drain their journals.
    pub reserve: u64,
}

impl Limits {
    /// A store may keep this many segments open, however few files it is given.
    pub const MIN_OPEN_SEGMENTS: u64 = 16;

    /// The limits of each of `shards`, which share the disk, the kernel's allowance of dirty pages and the files.
    pub fn new(shards: usize, tail_memory: u64, disk_bytes: u64, dirty_bytes: u64, open_files: u64) -> Self {
        let shards = shards as u64;
        let reserve = (disk_bytes / 10 / shards).clamp(4 * MIB, 512 * MIB);
        let journal = (reserve / 2).min(dirty_bytes / 4 / shards).max(MIB);
        Self {
            direct_append: 32 * KIB,
            padding: 256 * KIB,
            one_tail: 256 * KIB,
            tails: tail_memory.min(reserve / 4),
            journal_file: journal / 16,
            journal,
            unsynced: (dirty_bytes / 2 / shards).clamp(4 * MIB, 2048 * MIB),
            writeback: 4 * MIB,
            open_segments: (open_files / shards).clamp(Self::MIN_OPEN_SEGMENTS, 65_536) as usize,
            reserve: reserve * shards,
        }
    }
}
