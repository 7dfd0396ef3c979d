//! The runs that move records: producing, consuming, and timing the way from one to the other.

use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use indicatif::{HumanCount, ProgressBar};
use tokio::time::sleep;

use super::lanes::Lane;
use super::pipeline::drive;
use super::tally::{Counter, Tally};
use super::writer::Writer;
use super::{Limits, Report, Shape};
use crate::client::{Client, Consumer, Fetched, Offsets, Position, Topic};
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

    /// The consumers read the whole topic: once or, if there is a limit, over and over until it is reached.
    pub async fn consume(self) -> Result<Report, Failure> {
        let (starts, ends) = (self.offsets(Position::Start).await?, self.offsets(Position::End).await?);
        if starts == ends {
            return Err(Failure::new(format!("topic {:?} is empty", self.topic.name))
                .help("fill it with `penstock bench seed`, or leave out --topic"));
        }
        let tally = Tally::new(self.limits, self.shape.threads, false);
        let load = self.on_lanes(&tally, async move |bench, lane, tally| {
            tally.start().await;
            all(lane.numbers(bench.shape.consumers).map(|number| bench.read(number, &starts, &ends, tally)))
                .await
        });
        tokio::select! {
            read = load => read.map(|_| tally.report(&tally.consumed)),
            failure = self.watch(&tally, &tally.consumed, || true) => Err(failure),
        }
    }

    async fn read(
        &self,
        number: u32,
        starts: &Offsets,
        ends: &Offsets,
        tally: &Tally,
    ) -> Result<(), Failure> {
        let mut consumer = Consumer::new(self.client, self.topic.clone());
        let mut own = starts.clone();
        own.retain(|&index, start| self.shape.reads(number, index) && ends.get(&index) != Some(start));
        while !own.is_empty() {
            for (&index, &start) in &own {
                consumer.assign(index, start, ends.get(&index).copied());
            }
            while let Some(fetched) = consumer.next().await? {
                count(&fetched, consumer.arrived(), tally)?;
                if tally.progress(tally.consumed.get(), Instant::now()) >= 1.0 {
                    return Ok(());
                }
            }
            if matches!(self.limits, Limits { duration: None, records: None, bytes: None }) {
                break;
            }
        }
        Ok(())
    }

    async fn write(self, end_to_end: bool) -> Result<Report, Failure> {
        // This also waits until every leader serves its partitions.
        let starts = self.offsets(Position::End).await?;
        self.check_leaders()?;
        let tally = Tally::new(self.limits, self.shape.threads, end_to_end);
        let is_awaited = || {
            let (sent, readings) = (tally.sent.get().records, u64::from(self.shape.readings()));
            tally.acknowledged.get().records < sent || tally.consumed.get().records < sent * readings
        };
        let load = async {
            self.on_lanes(&tally, async |bench, lane, tally| bench.write_on(lane, tally).await).await?;
            while is_awaited() {
                sleep(Duration::from_millis(1)).await;
            }
            Ok::<_, Failure>(tally.report(&tally.acknowledged))
        };
        let from = starts.clone();
        let followers = self.on_lanes(&tally, async move |bench, lane, tally| {
            all(lane.numbers(bench.shape.consumers).map(|number| bench.follow(number, &from, tally))).await
        });
        let report = tokio::select! {
            biased;
            report = load => report?,
            Err(failure) = followers => return Err(failure),
            failure = self.watch(&tally, &tally.acknowledged, is_awaited) => return Err(failure),
        };
        self.await_growth(&starts, report.records).await.map(|()| report)
    }

    fn check_leaders(&self) -> Result<(), Failure> {
        let (topic, leaders) = (self.topic, self.topic.by_leader(self.topic.indexes()).len());
        if topic.led(topic.indexes()).len() < topic.partitions.len() {
            Err(Failure::new(format!("some partitions of topic {:?} have no leader", topic.name)))
        } else if (self.shape.connections as usize) < leaders {
            Err(Failure::new(format!("the topic has {leaders} leaders, and each needs a connection"))
                .help(format!("pass --connections {leaders} or more")))
        } else {
            Ok(())
        }
    }

    /// Connections go round the leaders.
    async fn write_on(self, lane: Lane, tally: &Tally) -> Result<(), Failure> {
        let shares = Vec::from_iter(self.topic.by_leader(self.topic.indexes()));
        let mut connections = Vec::new();
        for number in lane.numbers(self.shape.connections) {
            let (leader, indexes) = &shares[number as usize % shares.len()];
            let place = (number, number as usize / shares.len());
            let opened = Writer::open(self.client, self.topic, &self.shape, place, (*leader, indexes));
            connections.push((number, opened.await?));
        }
        if self.shape.consumers > 0 {
            sleep(CONSUMERS_HEAD_START).await;
        }
        let (clock, shape) = ((tally, tally.start().await), &self.shape);
        let load = connections.into_iter().map(|(number, (writer, mut link))| async move {
            drive(writer, &mut link, number, shape, clock).await
        });
        Ok(all(load).await?)
    }

    async fn follow(&self, number: u32, starts: &Offsets, tally: &Tally) -> Result<(), Failure> {
        let open = if tally.is_end_to_end() { Consumer::timed } else { Consumer::new };
        let mut consumer = open(self.client, self.topic.clone());
        for (&index, &start) in starts.iter().filter(|&(&index, _)| self.shape.reads(number, index)) {
            consumer.assign(index, start, None);
        }
        while let Some(fetched) = consumer.next().await? {
            count(&fetched, consumer.arrived(), tally)?;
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
            let rate = shown.get().records as f64 / tally.elapsed_at(now).as_secs_f64();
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
fn count(fetched: &Fetched, arrived: Option<Instant>, tally: &Tally) -> Result<(), Failure> {
    for batch in fetched.batches() {
        tally.consumed.add(batch.header().record_count().unsigned_abs().into(), batch.bytes().len());
        if let Some((arrived, mut departures)) = arrived.zip(tally.departures()) {
            let departure = departures.entry(fetched.partition).or_default().pop_front();
            let foreign = || Failure::new("someone else writes to the topic").help("leave out --topic");
            tally.note_latency(arrived - departure.ok_or_else(foreign)?);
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
