//! Fuzzes one file of a killed node's directory. The node starts, starts again, and then does all its kinds of work.
//!
//! The input says which file of its kind it replaces, then a position and a mask, and then the file's content. That
//! gets right checksums, after which the byte at the position is flipped by the mask.

use std::path::{Path, PathBuf};

use super::*;
use crate::storage::checkpoint::{self, Run, encode};
use crate::storage::index::PAGE_LEN;
use crate::storage::journal::reseal_rounds;
use crate::storage::layout::{self, partition_folder};
use crate::storage::sealed_file;
use crate::types::Verdict;
use crate::wire::checksum;
use crate::wire::fuzz::{Parser, marker, reseal, sample};

macro_rules! parser {
    ($directory:ident, $kind:ident) => {
        Parser {
            seeds: || $directory.with(|it| it.seeds(Kind::$kind)),
            check: |input| $directory.with(|it| it.check(Kind::$kind, input)),
        }
    };
}

pub const JOURNAL: Parser = parser!(VARIED, Journal);
pub const SEGMENT: Parser = parser!(VARIED, Segment);
pub const INDEX: Parser = parser!(INDEXED, Index);
pub const CHECKPOINT: Parser = parser!(VARIED, Checkpoint);
pub const ABORTS: Parser = parser!(VARIED, Aborts);

thread_local! {
    static VARIED: Directory = Directory::varied();
    static INDEXED: Directory = Directory::indexed();
}

const HOUR: Duration = Duration::from_secs(3600);
const SHORT_SEGMENTS: Rolling = Rolling { bytes: 500, age: HOUR };

/// Bounds the reads of a log whose offsets are wild.
const MAX_READS: usize = 40;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Journal,
    Segment,
    Index,
    Checkpoint,
    Aborts,
}

struct Directory {
    disk: SimDisk,
    /// Random, and so no part of an input.
    generation: u64,
}

/// A log's start and end, and its batches if they can all be read. An offline log has none of these.
type Served = Option<(Offset, Offset, Option<Vec<u8>>)>;

impl Directory {
    /// Checkpointed segments, transactions and a page of aborts. After the checkpoint come a segment's last bytes and
    /// a journal with each kind of entry.
    fn varied() -> Self {
        let disk = SimDisk::new(1);
        let put = |node: &Node, index, batch: &dyn Fn(Offset) -> BytesMut| {
            let log = node.log(index);
            node.store.append(&log, Append { batch: batch(log.end()), rolling: SHORT_SEGMENTS, now: NOW });
        };
        let node = Node::start(&disk);
        node.run(async {
            for (id, codec) in [Codec::None, Codec::Lz4, Codec::Snappy].into_iter().enumerate() {
                put(&node, 0, &|end| sample(end, codec, Some(ProducerId(id as i64))));
                put(&node, 0, &|end| marker(end, ProducerId(id as i64), Verdict::Abort));
            }
            put(&node, 0, &|end| sample(end, Codec::None, Some(ProducerId(7))));
            node.acknowledged(0, true).await;
            // The second lists the page that follows the first.
            node.store.checkpoint().await.unwrap();
            node.store.checkpoint().await.unwrap();
        });
        let node = Node::start(&disk);
        for path in disk.files_in(layout::JOURNAL.as_ref()) {
            disk.damage(&path, |old_rounds| old_rounds.fill(0));
        }
        node.run(async {
            put(&node, 0, &|end| marker(end, ProducerId(7), Verdict::Commit));
            put(&node, 1, &|end| sample(end + 5, Codec::None, None));
            node.acknowledged(0, true).await;
            node.store.flush(&node.log(0)).await.unwrap();
            put(&node, 0, &|end| sample(end, Codec::None, None));
            put(&node, 1, &|end| sample(end, Codec::None, None));
            node.acknowledged(1, true).await;
            node.store.truncate(&node.log(1), Offset(7), NOW, || true).await.unwrap();
            put(&node, 1, &|end| sample(end, Codec::None, None));
            node.acknowledged(1, false).await;
        });
        let directory = Self::of(&disk);
        assert!(block_on(inspect(&directory.copy(), |_| true)).unwrap().journal_entries >= 7);
        directory
    }

    /// One segment that is just long enough to have an index file.
    fn indexed() -> Self {
        let disk = SimDisk::new(1);
        let node = Node { rolling: Rolling { bytes: u32::MAX, age: HOUR }, ..Node::start(&disk) };
        node.run(async {
            for (nth, size) in (0..).zip([SMALL, 16 << 10].repeat(4)) {
                node.append(0, batch(&[size], Timestamp(NOW.0 + nth), None), NOW);
                node.acknowledged(0, true).await;
            }
            node.store.roll(&node.log(0));
            node.store.checkpoint().await.unwrap();
        });
        Self::of(&disk)
    }

    fn of(disk: &SimDisk) -> Self {
        block_on(disk.sync_everything()).unwrap();
        let names = block_on(disk.list(layout::CHECKPOINTS.as_ref())).unwrap();
        let (start, _) = block_on(checkpoint::read(disk, Run::parse(&names[0]).unwrap())).unwrap();
        Self { disk: disk.clone(), generation: start.generation }
    }

    fn copy(&self) -> SimDisk {
        self.disk.after_power_loss(0)
    }

    fn files(&self, kind: Kind) -> Vec<PathBuf> {
        let of_the_log = |extension: &str| {
            let mut files = self.disk.files_in(&partition_folder(partition(0)));
            files.retain(|path| path.extension().unwrap() == extension);
            files
        };
        match kind {
            Kind::Journal => {
                let files = self.disk.files_in(layout::JOURNAL.as_ref());
                files.into_iter().filter(|path| self.disk.content(path).first() > Some(&0)).collect()
            }
            Kind::Checkpoint => self.disk.files_in(layout::CHECKPOINTS.as_ref()),
            Kind::Segment => of_the_log("log"),
            Kind::Index => of_the_log("seek"),
            Kind::Aborts => of_the_log("aborts"),
        }
    }

    fn seeds(&self, kind: Kind) -> Vec<Vec<u8>> {
        let without_zeros =
            |bytes: &[u8]| bytes[..=bytes.iter().rposition(|&byte| byte != 0).unwrap()].to_vec();
        let unsealed = |path: &Path| block_on(sealed_file::read(&self.disk, path)).unwrap();
        let content = |path: &Path| match kind {
            Kind::Journal => without_zeros(&self.disk.content(path)),
            Kind::Segment => self.disk.content(path),
            Kind::Index => without_zeros(&self.disk.content(path)[4..]),
            Kind::Checkpoint => postcard::take_from_bytes::<u64>(&unsealed(path)).unwrap().1.to_vec(),
            Kind::Aborts => unsealed(path),
        };
        self.files(kind)
            .iter()
            .zip(0..)
            .map(|(path, nth)| [vec![nth, 0, 0, 0], content(path)].concat())
            .collect()
    }

    fn write(&self, disk: &SimDisk, kind: Kind, path: &Path, mut content: Vec<u8>) {
        match kind {
            Kind::Journal => {
                content.resize(content.len().max(LIMITS.journal_file as usize), 0);
                reseal_rounds(&mut content, self.generation);
            }
            Kind::Segment => reseal(&mut content),
            Kind::Index => {
                content.resize(PAGE_LEN - 4, 0);
                content = [&checksum(&content).to_be_bytes()[..], &content].concat();
            }
            Kind::Checkpoint | Kind::Aborts => {
                let mut start = Vec::new();
                if kind == Kind::Checkpoint {
                    encode(&self.generation, &mut start);
                }
                return block_on(sealed_file::replace(disk, path, &[start, content].concat())).unwrap();
            }
        }
        disk.damage(path, |file| *file = content);
    }

    fn check(&self, kind: Kind, input: &[u8]) -> bool {
        let [nth, high, low, mask, content @ ..] = input else { return false };
        let (disk, files) = (self.copy(), self.files(kind));
        let path = &files[usize::from(*nth) % files.len()];
        self.write(&disk, kind, path, content.to_vec());
        let position = usize::from(u16::from_be_bytes([*high, *low]));
        disk.damage(path, |file| _ = file.get_mut(position).map(|byte| *byte ^= mask));
        block_on(disk.sync_everything()).unwrap();

        let is_sound = block_on(inspect(&disk.after_power_loss(0), |_| true)).unwrap().damage.is_empty();
        let Ok(node) = Node::try_start(&disk, LIMITS) else {
            assert!(!is_sound, "inspect names the damage that stops a start");
            return false;
        };
        let first = served(&node);
        if is_sound && matches!(kind, Kind::Journal | Kind::Segment) {
            for log in &first {
                let bytes = log.as_ref().and_then(|log| log.2.as_ref()).expect("a sound log can be read");
                assert!(batches(bytes).all(|batch| batch.crc_matches()));
                assert!(batches(bytes).is_sorted_by_key(|batch| batch.header().base_offset()));
            }
        }
        if kind == Kind::Index && *mask != 0 && position < PAGE_LEN {
            assert!(first == served(&Node::start(&self.copy())), "a damaged index changes no answer");
        }

        let disk = disk.after_power_loss(1);
        let node = Node::start(&disk);
        for (first, second) in first.iter().zip(served(&node)) {
            assert!(first.is_none() || *first == second, "a second recovery changes nothing");
        }
        node.run(work(&node));
        Node::start(&disk.after_power_loss(2));
        is_sound
    }
}

fn served(node: &Node) -> [Served; 2] {
    let serve = async |log: Rc<Log<SimDisk>>| {
        log.damage().is_none().then_some(())?;
        Some((log.start(), log.end(), read_all(&node.store, &log).await.ok()))
    };
    node.run(async { [serve(node.log(0)).await, serve(node.log(1)).await] })
}

/// In reads so small that most end within a segment.
pub async fn read_all(store: &Store<SimDisk>, log: &Log<SimDisk>) -> io::Result<Vec<u8>> {
    let (mut bytes, mut offset) = (Vec::new(), log.start());
    for _ in 0..MAX_READS {
        let limits = ReadLimits { bytes: 250, at_least_one: true, memory: 200 };
        let mut records = store.read(log, offset..log.end(), limits).await?;
        store.copy_out(&mut records).await?;
        bytes.extend_from_slice(&records.in_memory);
        if records.end <= offset {
            break;
        }
        offset = records.end;
    }
    Ok(bytes)
}

/// Any of it may fail.
async fn work(node: &Node) {
    let store = &node.store;
    for log in store.logs().iter().filter(|log| log.damage().is_none()).take(3) {
        log.set_ceiling(Offset::MAX);
        for from in [log.start() + 3, log.end() + -3] {
            let limits = ReadLimits { bytes: 150, at_least_one: false, memory: usize::MAX };
            drop(store.read(log, from..log.stable(), limits).await);
            drop(store.readable(log, from..log.watermark()).await);
            drop(store.batch_at_time(log, from, Timestamp(NOW.0 + 3)).await);
        }
        drop((store.restart_point(log, Offset(0)).await, store.latest_timestamp(log).await));
        drop((store.aborts(log, log.start()..log.end()).await, log.producers()));

        let batch = sample(log.end(), Codec::None, Some(ProducerId(7)));
        drop(log.check_sequence(header(&batch)));
        drop(store.truncate(log, log.end() + -3, NOW, || true).await);
        store.append(log, Append { batch, rolling: SHORT_SEGMENTS, now: NOW });
        log.set_ceiling(Offset::MAX);
        store.request_sync(log);
        store.progress().until(|| log.synced() >= log.end()).await;

        let policy = Compaction {
            rolling: SHORT_SEGMENTS,
            also_deletes: false,
            delete_retention: HOUR,
            min_lag: Duration::ZERO,
            max_lag: Some(Duration::ZERO),
            min_dirty_ratio: 0.0,
            keeps_markers: false,
        };
        drop(store.compact(log, &policy, 64 << 10, NOW + HOUR).await);
        store.expire(log, Retention { age: None, bytes: Some(100) }, NOW);
    }
    drop(store.checkpoint().await);
}
