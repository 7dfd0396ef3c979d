//! Finds one page of a topic's records, from many partitions, within bounds of time and memory.
//!
//! Each round reads the next window of each partition, four times as wide as the last, and counts only once it is
//! whole. A page takes a run of each partition's matches, so the next one neither repeats nor skips a record.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use regex::bytes::Regex;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Client, Consumer, Error, Offsets, Result, Topic};
use crate::types::{Offset, Timestamp};
use crate::wire::{Record, Scratch};

const GROWTH: i64 = 4;
/// Without its first round a search gets nowhere, so that one may take longer, and fails if it is late.
const FIRST_ROUND: Duration = Duration::from_secs(15);
/// What a round may hold of its matches.
const HELD_BYTES: usize = 32 << 20;
/// About what holding a header costs beside its bytes.
const HEADER_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    OldestFirst,
    NewestFirst,
}

pub struct Search {
    /// The offsets to look through, by partition.
    pub ranges: BTreeMap<i32, Range<Offset>>,
    pub direction: Direction,
    /// Must match a key, a value, or either part of a header.
    pub filter: Option<Regex>,
    pub page: usize,
    /// The most to keep of a key, of a value, and of all headers.
    pub clip: usize,
    /// No round but the first goes on past this.
    pub patience: Duration,
}

pub struct Searched {
    pub found: Vec<Found>,
    /// What the next page has to look through.
    pub rest: BTreeMap<i32, Range<Offset>>,
    /// How many records were looked at.
    pub seen: u64,
}

/// A record, or as much of it as was kept.
pub struct Found {
    pub partition: i32,
    pub offset: Offset,
    pub timestamp: Timestamp,
    /// Each with its whole length.
    pub key: Option<(Vec<u8>, usize)>,
    pub value: Option<(Vec<u8>, usize)>,
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    pub headers_left_out: usize,
}

impl Found {
    fn new(partition: i32, record: Record, clip: usize) -> Self {
        let clipped = |bytes: &[u8]| (bytes[..bytes.len().min(clip)].to_vec(), bytes.len());
        let mut room = Some(clip);
        let kept = record.headers.clone().take_while(|(key, value)| {
            room = room
                .and_then(|room| room.checked_sub(HEADER_BYTES + key.len() + value.map_or(0, <[u8]>::len)));
            room.is_some()
        });
        let headers = Vec::from_iter(kept.map(|(key, value)| (key.to_vec(), value.map(<[u8]>::to_vec))));
        Self {
            partition,
            offset: record.offset,
            timestamp: record.timestamp,
            key: record.key.map(clipped),
            value: record.value.map(clipped),
            headers_left_out: record.headers.count() - headers.len(),
            headers,
        }
    }

    fn weight(&self) -> usize {
        let headers = self
            .headers
            .iter()
            .map(|(key, value)| HEADER_BYTES + key.len() + value.as_ref().map_or(0, Vec::len));
        [&self.key, &self.value].into_iter().flatten().map(|(bytes, _)| bytes.len()).chain(headers).sum()
    }
}

/// One partition's part in a search.
struct Lane {
    rest: Range<Offset>,
    /// How far the search has come in time. It never goes back, though timestamps may.
    rank: i64,
    /// Whether one of its matches was too late for the page, as all further ones will be.
    is_closed: bool,
}

#[derive(Default)]
struct Window {
    /// The matches that come first in the direction of the search, by offset.
    matches: VecDeque<Found>,
    /// The time of the record that comes last in that direction.
    edge: Option<Timestamp>,
    seen: u64,
}

impl Search {
    fn matches(&self, record: &Record) -> bool {
        let headers = record.headers.clone().flat_map(|(key, value)| [Some(key), value]);
        let mut parts = [record.key, record.value].into_iter().chain(headers).flatten();
        self.filter.as_ref().is_none_or(|filter| parts.any(|part| filter.is_match(part)))
    }

    fn is_forward(&self) -> bool {
        self.direction == Direction::OldestFirst
    }

    /// Smaller for what comes sooner.
    fn rank(&self, number: i64) -> i64 {
        if self.is_forward() { number } else { number.saturating_neg() }
    }

    /// The next `width` offsets, and those after them.
    fn split(&self, Range { start, end }: Range<Offset>, width: i64) -> (Range<Offset>, Range<Offset>) {
        let (low, high) = (end.min(start + width), start.max(end + -width));
        if self.is_forward() { (start..low, low..end) } else { (high..end, start..high) }
    }

    /// Gives up once the matches weigh more than `room`.
    async fn read(&self, consumer: &mut Consumer, room: usize) -> Result<Option<BTreeMap<i32, Window>>> {
        let (mut windows, mut scratch, mut held) = (BTreeMap::<i32, Window>::new(), Scratch::new(), 0);
        while let Some(fetched) = consumer.next().await? {
            let window = windows.entry(fetched.partition).or_default();
            let scan = fetched.scan(&mut scratch, |record| {
                window.seen += 1;
                window.edge = window.edge.filter(|_| !self.is_forward()).or(Some(record.timestamp));
                // One more than fits is kept, so that the page's overflow tells where the next one begins.
                let is_full = window.matches.len() > self.page;
                if !(is_full && self.is_forward()) && self.matches(&record) {
                    let found = Found::new(fetched.partition, record, self.clip);
                    held += found.weight();
                    window.matches.push_back(found);
                    if is_full {
                        held -= window.matches.pop_front().map_or(0, |oldest| oldest.weight());
                    }
                }
                held <= room
            });
            scan.await?;
            if held > room {
                return Ok(None);
            }
        }
        Ok(Some(windows))
    }
}

impl Client {
    /// A page that is short, with a rest that is not empty, means that the search ran out of time.
    pub async fn search(&self, topic: &Topic, search: &Search) -> Result<Searched> {
        let lane = |(&index, range): (&i32, &Range<Offset>)| {
            (index, Lane { rest: range.clone(), rank: i64::MIN, is_closed: false })
        };
        let mut lanes = BTreeMap::from_iter(search.ranges.iter().map(lane));
        let (mut page, mut seen) = (Vec::<(i64, Found)>::new(), 0);
        let (mut consumer, deadline) =
            (Consumer::glancing(self, topic.clone()), Instant::now() + search.patience);
        let first_width = search.page.div_ceil(lanes.len().max(1)) as i64;
        for round in 0.. {
            let width = first_width.saturating_mul(GROWTH.saturating_pow(round));
            let last = page.get(search.page - 1).map_or(i64::MAX, |(rank, _)| *rank);
            let open =
                lanes.iter_mut().filter(|(_, it)| !it.is_closed && !it.rest.is_empty() && it.rank <= last);
            let open = Vec::from_iter(open);
            if open.is_empty() {
                break;
            }
            for (index, lane) in &open {
                let (window, _) = search.split(lane.rest.clone(), width);
                consumer.assign(**index, window.start, Some(window.end));
            }
            let windows = match round {
                0 => timeout(FIRST_ROUND, search.read(&mut consumer, usize::MAX))
                    .await
                    .unwrap_or(Err(Error::SearchTooWide { seconds: FIRST_ROUND.as_secs() }))?,
                _ => {
                    timeout_at(deadline, search.read(&mut consumer, HELD_BYTES)).await.unwrap_or(Ok(None))?
                }
            };
            let Some(mut windows) = windows else { break };
            for (index, lane) in open {
                let mut window = windows.remove(index).unwrap_or_default();
                if !search.is_forward() {
                    window.matches.make_contiguous().reverse();
                }
                for found in window.matches {
                    lane.rank = lane.rank.max(search.rank(found.timestamp.0));
                    page.push((lane.rank, found));
                }
                lane.rank = window.edge.map_or(lane.rank, |edge| lane.rank.max(search.rank(edge.0)));
                lane.rest = search.split(lane.rest.clone(), width).1;
                seen += window.seen;
            }
            page.sort_by_key(|(rank, found)| (*rank, search.rank(found.offset.0)));
            for (_, late) in page.drain(search.page.min(page.len())..).rev() {
                lanes.entry(late.partition).and_modify(|lane| {
                    lane.is_closed = true;
                    match search.direction {
                        Direction::OldestFirst => lane.rest.start = late.offset,
                        Direction::NewestFirst => lane.rest.end = late.offset + 1,
                    }
                });
            }
        }
        let rest = lanes.into_iter().map(|(index, lane)| (index, lane.rest)).collect();
        Ok(Searched { found: page.into_iter().map(|(_, found)| found).collect(), rest, seen })
    }

    /// The time of the first record from each of these offsets on, where there is one.
    pub async fn times_at(&self, topic: &Topic, offsets: &Offsets) -> Result<BTreeMap<i32, Timestamp>> {
        let mut consumer = Consumer::glancing(self, topic.clone());
        for (index, (start, end)) in self.extents(topic, &Vec::from_iter(offsets.keys().copied())).await? {
            consumer.assign(index, offsets.get(&index).map_or(end, |&offset| start.max(offset)), Some(end));
        }
        let (mut times, mut scratch) = (BTreeMap::new(), Scratch::new());
        while let Some(fetched) = consumer.next().await? {
            let scan = fetched.scan(&mut scratch, |record| {
                times.insert(fetched.partition, record.timestamp);
                false
            });
            scan.await?;
            if times.contains_key(&fetched.partition) {
                consumer.unassign(fetched.partition);
            }
        }
        Ok(times)
    }
}
