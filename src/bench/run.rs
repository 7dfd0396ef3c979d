//! The runs that move records: producing, consuming, and timing the way from one to the other.

use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use indicatif::{HumanCount, ProgressBar};
use tokio::time::sleep;

use super::pipeline::{drive, wait_until};
use super::tally::{Counter, Tally};
use super::writer::Writer;
use super::{Limits, Report, Shape};
use crate::client::{Client, Consumer, Fetched, Link, Offsets, Position, Topic};
use crate::types::Failure;

const PROGRESS_STEPS: u64 = 1000;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);
/// Lets consumers connect and start waiting before the first record is timed.
const CONSUMERS_HEAD_START: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub struct Bench<'a> {
    pub client: &'a Client,
    pub topic: &'a Topic,
    pub shape: Shape,
    pub limits: Limits,
    pub progress: &'a ProgressBar,
}

impl Bench<'_> {
    /// Times each request until it is acknowledged. Consumers that follow must catch up before the clock stops.
    pub async fn produce(self) -> Result<Report, Failure> {
        self.write(false).await
    }

    /// Times each batch until a consumer has it. This sets the shape's connections and consumers.
    pub async fn latency(&mut self) -> Result<Report, Failure> {
        // With one writer for each partition, batches arrive in the order of their departures.
        self.shape.connections = self.topic.by_leader(self.topic.indexes()).len() as u32;
        self.shape.consumers = 1;
        self.write(true).await
    }

    /// Each consumer reads the whole topic: once or, if there is a limit, over and over until it is reached.
    pub async fn consume(self) -> Result<Report, Failure> {
        let (starts, ends) = (self.offsets(Position::Start).await?, self.offsets(Position::End).await?);
        if starts == ends {
            return Err(Failure::new(format!("topic {:?} is empty", self.topic.name))
                .help("fill it with `penstock bench seed`, or leave out --topic"));
        }
        let tally = Tally::new(self.limits, false);
        let repeats = !matches!(self.limits, Limits { duration: None, records: None, bytes: None });
        let read = || async {
            let mut consumer = Consumer::new(self.client, self.topic.clone());
            loop {
                for (&index, &start) in &starts {
                    consumer.assign(index, start, ends.get(&index).copied());
                }
                while let Some(fetched) = consumer.next().await? {
                    count(&fetched, &tally)?;
                    if tally.progress(tally.consumed.get(), Instant::now()) >= 1.0 {
                        return Ok::<_, Failure>(());
                    }
                }
                if !repeats {
                    return Ok(());
                }
            }
        };
        tokio::select! {
            read = all((0..self.shape.consumers).map(|_| read())) => read?,
            failure = self.watch(&tally, &tally.consumed, || true) => return Err(failure),
        }
        let consumed = tally.consumed.get();
        Ok(Report::new(tally.started.elapsed(), consumed, consumed.records, &tally.latencies.borrow()))
    }

    async fn write(self, end_to_end: bool) -> Result<Report, Failure> {
        // This also waits until every leader serves its partitions.
        let starts = self.offsets(Position::End).await?;
        let (writers, mut links): (Vec<_>, Vec<_>) = self.open_writers().await?.into_iter().unzip();
        let consumers = u64::from(self.shape.consumers);
        let mut tally = Tally::new(self.limits, end_to_end);
        tally.started += if consumers > 0 { CONSUMERS_HEAD_START } else { Duration::ZERO };
        let is_awaited = || {
            let sent = tally.sent.get().records;
            tally.acknowledged.get().records < sent || tally.consumed.get().records < sent * consumers
        };
        let load = async {
            wait_until(tally.started).await;
            let connections = (0..).zip(writers.into_iter().zip(&mut links));
            all(connections.map(|(number, (writer, link))| drive(writer, link, number, &self.shape, &tally)))
                .await?;
            while is_awaited() {
                sleep(Duration::from_millis(1)).await;
            }
            Ok::<_, Failure>(tally.started.elapsed())
        };
        let elapsed = tokio::select! {
            biased;
            elapsed = load => elapsed?,
            Err(failure) = all((0..consumers).map(|_| self.follow(&starts, &tally))) => return Err(failure),
            failure = self.watch(&tally, &tally.acknowledged, is_awaited) => return Err(failure),
        };
        self.await_growth(&starts, tally.acknowledged.get().records).await?;
        Ok(Report::new(
            elapsed,
            tally.acknowledged.get(),
            tally.consumed.get().records,
            &tally.latencies.borrow(),
        ))
    }

    async fn open_writers(&self) -> Result<Vec<(Writer<'_>, Link)>, Failure> {
        let shares = self.topic.by_leader(self.topic.indexes());
        let led: usize = shares.values().map(Vec::len).sum();
        if led < self.topic.partitions.len() {
            return Err(Failure::new(format!(
                "some partitions of topic {:?} have no leader",
                self.topic.name
            )));
        } else if (self.shape.connections as usize) < shares.len() {
            return Err(Failure::new(format!(
                "the topic has {} leaders, and each needs a connection",
                shares.len()
            ))
            .help(format!("pass --connections {} or more", shares.len())));
        }
        let mut writers = Vec::new();
        for (number, (&leader, indexes)) in (0..self.shape.connections).zip(shares.iter().cycle()) {
            let place = (number, number as usize / shares.len());
            writers.push(Writer::open(self.client, self.topic, &self.shape, place, (leader, indexes)).await?);
        }
        Ok(writers)
    }

    async fn follow(&self, starts: &Offsets, tally: &Tally) -> Result<(), Failure> {
        let mut consumer = Consumer::new(self.client, self.topic.clone());
        for (&index, &start) in starts {
            consumer.assign(index, start, None);
        }
        while let Some(fetched) = consumer.next().await? {
            count(&fetched, tally)?;
        }
        Ok(())
    }

    /// Draws the progress bar. Returns only if the broker stalls, which spares each request a timer of its own.
    pub(super) async fn watch(
        &self,
        tally: &Tally,
        shown: &Counter,
        is_awaited: impl Fn() -> bool,
    ) -> Failure {
        let (mut seen, mut moved) = (Default::default(), Instant::now());
        self.progress.set_length(PROGRESS_STEPS);
        loop {
            sleep(PROGRESS_INTERVAL).await;
            let (now, counts) = (Instant::now(), (tally.acknowledged.get(), tally.consumed.get()));
            if counts != seen || !is_awaited() {
                (seen, moved) = (counts, now);
            } else if now - moved > self.client.timeout() {
                let timeout = humantime::format_duration(self.client.timeout());
                return Failure::new(format!("the load made no progress for {timeout}"));
            }
            let rate = shown.get().records as f64 / (now - tally.started).as_secs_f64();
            self.progress.set_position((tally.progress(shown.get(), now) * PROGRESS_STEPS as f64) as u64);
            self.progress.set_message(format!("{}/s", HumanCount(rate as u64)));
        }
    }

    /// Checks that the broker has what it acknowledged. Unless `acks=all`, that may show a little later.
    async fn await_growth(&self, starts: &Offsets, records: u64) -> Result<(), Failure> {
        let asked = Instant::now();
        loop {
            let ends = self.offsets(Position::End).await?;
            let grown: i128 =
                ends.values().zip(starts.values()).map(|(&end, &start)| i128::from(end - start)).sum();
            if grown >= records.into() {
                return Ok(());
            } else if asked.elapsed() > self.client.timeout() {
                return Err(Failure::new(format!(
                    "{records} records were acknowledged, but the topic grew by {grown}"
                )));
            }
            sleep(Duration::from_millis(50)).await;
        }
    }

    async fn offsets(&self, position: Position) -> Result<Offsets, Failure> {
        Ok(self.client.offsets(self.topic, &self.topic.indexes(), position).await?)
    }
}

/// Counts by the batches' headers. Their checksums have been verified, so decoding records would only cost time.
fn count(fetched: &Fetched, tally: &Tally) -> Result<(), Failure> {
    for batch in fetched.batches() {
        tally.consumed.add(batch.header().record_count().unsigned_abs().into(), batch.bytes().len());
        if let Some(departures) = &tally.departures {
            let departure = departures.borrow_mut().entry(fetched.partition).or_default().pop_front();
            let foreign = || Failure::new("someone else writes to the topic").help("leave out --topic");
            tally.note_latency(departure.ok_or_else(foreign)?);
        }
    }
    Ok(())
}

/// Runs the futures together, polling only those that were woken, until all succeed or one fails.
pub(super) async fn all<E>(
    futures: impl Iterator<Item = impl Future<Output = Result<(), E>>>,
) -> Result<(), E> {
    futures.collect::<FuturesUnordered<_>>().try_collect().await
}
