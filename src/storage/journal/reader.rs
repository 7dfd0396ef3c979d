//! Finds a run's rounds after a crash, and tells a torn end from damage.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::Entry;
use super::round::{HEADER_LEN, Header, MAGIC, Round, peek};
use crate::storage::Disk;
use crate::storage::layout::JOURNAL;

/// A journal file, with the header of its first round if that is whole.
pub struct Surveyed {
    pub path: PathBuf,
    first: Option<Header>,
}

pub async fn survey<D: Disk>(disk: &D) -> io::Result<Vec<Surveyed>> {
    let mut files = Vec::new();
    for name in disk.list(Path::new(JOURNAL)).await? {
        let path = Path::new(JOURNAL).join(name);
        let file = disk.open(&path).await?;
        let table_len =
            peek(&disk.read(&file, 0, HEADER_LEN).await?).map_or(0, |(_, table_len, _)| table_len);
        let head = disk.read(&file, 0, (HEADER_LEN + table_len).min(disk.size(&file)? as usize)).await?;
        files.push(Surveyed { path, first: Round::parse(&head).map(|round| round.header) });
    }
    Ok(files)
}

/// The unbroken run of rounds that follows a checkpoint.
pub struct Replay {
    files: Vec<(PathBuf, Vec<u8>)>,
    /// Each round's file and position.
    rounds: Vec<(usize, usize)>,
    synced_below: u64,
}

/// Reads the rounds of `generation` from sequence number `from`. Fails if a later round vouches for one that is lost.
pub async fn read_journal<D: Disk>(
    disk: &D,
    all: &[Surveyed],
    generation: u64,
    from: u64,
) -> io::Result<Replay> {
    let own_start = |file: &Surveyed| {
        file.first.filter(|first| first.generation == generation).map(|first| first.sequence)
    };
    let oldest_needed = all.iter().filter_map(own_start).filter(|&start| start <= from).max().unwrap_or(0);
    // A file whose first round is bad may still hold later ones.
    let relevant = |file: &&Surveyed| {
        file.first.is_none() || own_start(file).is_some_and(|start| start >= oldest_needed)
    };

    let mut replay = Replay { files: Vec::new(), rounds: Vec::new(), synced_below: 0 };
    let mut found = BTreeMap::new();
    for Surveyed { path, .. } in all.iter().filter(relevant) {
        let file = disk.open(path).await?;
        let bytes = disk.read(&file, 0, disk.size(&file)? as usize).await?;
        for (position, round) in rounds_in(&bytes, generation) {
            replay.synced_below = replay.synced_below.max(round.header.synced_below);
            found.insert(round.header.sequence, (replay.files.len(), position, round.len()));
        }
        replay.files.push((disk.show(path), bytes));
    }

    let unbroken = (from..u64::MAX).map_while(|sequence| found.get(&sequence));
    replay.rounds = unbroken.map(|&(file, position, _)| (file, position)).collect();
    let missing = from + replay.rounds.len() as u64;
    if missing >= replay.synced_below {
        return Ok(replay);
    }
    let (file, position) = match (found.get(&missing.wrapping_sub(1)), found.get(&(missing + 1))) {
        (Some(&(before, position, len)), next) if next.is_none_or(|next| next.0 == before) => {
            (before, position + len)
        }
        _ => (found.range(missing..).next().map_or(0, |(_, next)| next.0), 0),
    };
    let path = &replay.files[file].0;
    let cause = format!("the journal is damaged: a synced round is lost at position {position} of {path:?}");
    Err(io::Error::new(ErrorKind::InvalidData, cause))
}

/// Every whole round of `generation`, also those that follow a bad one.
fn rounds_in(bytes: &[u8], generation: u64) -> impl Iterator<Item = (usize, Round<'_>)> {
    let (finder, mut position) = (memchr::memmem::Finder::new(MAGIC), 0);
    std::iter::from_fn(move || {
        loop {
            let start = position + finder.find(&bytes[position..])?;
            let own = peek(&bytes[start..]).is_some_and(|(header, ..)| header.generation == generation);
            let round = if own { Round::parse(&bytes[start..]) } else { None };
            position = start + round.as_ref().map_or(1, Round::len);
            if let Some(round) = round {
                return Some((start, round));
            }
        }
    })
}

impl Replay {
    /// The entries in order. Those whose round is known to have been durable come with their file and position.
    pub fn entries(&self) -> impl Iterator<Item = (Entry<'_>, Option<(&Path, usize)>)> {
        self.rounds.iter().flat_map(move |&(file, position)| {
            let (path, bytes) = &self.files[file];
            let round = Round::parse(&bytes[position..]).expect("this round parsed before");
            let vouched = round.header.sequence < self.synced_below;
            round.entries().map(move |entry| {
                let place = vouched.then(|| (path.as_path(), position + entry.position));
                (entry, place)
            })
        })
    }
}
