//! Fetches from one of the source's brokers, for all the partitions that it leads there and this node leads here.
//!
//! A source can lose committed records only by changing its leader or by restarting. The first fails a fetch, which names
//! the leader's epoch, and the second breaks the connection. So a partition is compared with the source when it joins a
//! lane, and is known to match for as long as it stays.

use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::sleep_until;

use super::batches::{Fault, keep_new};
use super::copier::{Assignment, Copier};
use crate::client::{self, Client, RawBatches};
use crate::partition::{Delivery, Tail};
use crate::types::{ErrorCode, NodeId, Offset};
use crate::wire::Header;
use crate::wire::batch::HEADER_LEN;

/// Fetches grow while they take less than this, so that none times out on a slow link.
const QUICK: Duration = Duration::from_secs(1);

/// Every fetch names every partition. While there is little to copy, fetches are this far apart for each.
const PAUSE_PER_PARTITION: Duration = Duration::from_micros(50);

struct Cursor {
    assignment: Assignment,
    /// Of the copy.
    end: Offset,
    from: Offset,
    /// The copy's last batch, until it has been compared with the source's.
    unmatched: Option<[u8; HEADER_LEN]>,
    /// The source's bounds, once the partition has taken them in.
    known: Option<Range<Offset>>,
}

struct Lane {
    copier: Rc<Copier>,
    leader: NodeId,
    arrivals: UnboundedReceiver<Assignment>,
    joining: Vec<Assignment>,
    cursors: Vec<Cursor>,
    /// A partition is held until its fault is reported, or that could follow the next lane's word that it matches.
    faults: Vec<(Assignment, Fault)>,
}

pub async fn run(copier: Rc<Copier>, leader: NodeId, arrivals: UnboundedReceiver<Assignment>) {
    let mut lane =
        Lane { copier, leader, arrivals, joining: Vec::new(), cursors: Vec::new(), faults: Vec::new() };
    while lane.arrivals.recv_many(&mut lane.joining, usize::MAX).await > 0 {
        let copier = lane.copier.clone();
        let Ok(client) = copier.source.client().await else { return };
        if let Err(error) = lane.serve(client).await {
            let all = lane.cursors.drain(..).map(|cursor| cursor.assignment).chain(lane.joining.drain(..));
            lane.faults.extend(all.map(|assignment| (assignment, error.clone().into())));
        }
        lane.report().await;
    }
}

fn local(code: ErrorCode) -> Fault {
    Fault::Passing(match code {
        ErrorCode::InvalidTxnState => {
            return Fault::Lasting(
                "the source has removed the end of a transaction before it was copied".into(),
            );
        }
        ErrorCode::KafkaStorageError => "the leader's disk here is full or has failed".into(),
        ErrorCode::NotEnoughReplicasAfterAppend => {
            "fewer replicas are in sync than min.insync.replicas".into()
        }
        ErrorCode::NotLeaderOrFollower => "the leader here is changing".into(),
        code => format!("the copy cannot be written: {code}"),
    })
}

/// Gives the tail and the source's start back, unless the source ends below the copy.
fn long_enough(index: i32, tail: Tail, start: Offset, end: Offset) -> Result<(Tail, Offset), Fault> {
    if end < tail.end {
        return Err(Fault::Lasting(format!(
            "partition {index} of the source ends at offset {end} and the copy at {}, so it was truncated",
            tail.end
        )));
    }
    Ok((tail, start))
}

impl Cursor {
    fn new(assignment: Assignment, Tail { end, last }: Tail, source_start: Offset) -> Self {
        let unmatched = last.filter(|_| source_start < end);
        let from = if unmatched.is_some() { end + -1 } else { end.max(source_start) };
        Self { assignment, end, from, unmatched, known: None }
    }

    /// `None` if the partition has nothing to learn.
    fn take(&mut self, RawBatches { mut bytes, bounds }: RawBatches) -> Result<Option<Delivery>, Fault> {
        let last = self.unmatched.as_ref().and_then(|last| Header::parse(last));
        if keep_new(&mut bytes, self.assignment.id.index, self.end, last)? {
            self.unmatched = None;
        }
        let is_news = !bytes.is_empty() || self.known.as_ref() != Some(&bounds);
        let delivery =
            Delivery { term: self.assignment.term, follows: self.end, batches: bytes, source: bounds };
        Ok((is_news && self.unmatched.is_none()).then_some(delivery))
    }
}

impl Lane {
    /// Ends when no partition is left, or the connection fails.
    async fn serve(&mut self, client: &Client) -> client::Result<()> {
        let (copier, mut fetcher) = (self.copier.clone(), client.raw_fetcher(self.leader).await?);
        let (mut limit, mut position) = (copier.fetch_bytes().0, 0);
        loop {
            self.joining.extend(std::iter::from_fn(|| self.arrivals.try_recv().ok()));
            if !self.joining.is_empty() {
                self.admit(client).await?;
            }
            let image = copier.site.image();
            if std::mem::replace(&mut position, image.position()) != position {
                self.cursors.retain(|it| copier.copies(&image, it.assignment.id, it.assignment.term));
            }
            self.report().await;
            if self.cursors.is_empty() {
                return Ok(());
            }

            let (wanted, began) =
                (Vec::from_iter(self.cursors.iter().map(|it| (&it.assignment.led, it.from))), Instant::now());
            let fetched = fetcher.fetch(&wanted, limit as i32).await?;
            let (took, bytes) = (began.elapsed(), fetched.iter().flatten().map(|it| it.bytes.len()).sum());
            self.deliver(fetched).await;
            self.report().await;
            copier.pay(bytes).await;
            if bytes < limit / 2 {
                sleep_until((began + PAUSE_PER_PARTITION * self.cursors.len() as u32).into()).await;
            }
            let (least, most) = copier.fetch_bytes();
            limit = if took < QUICK { limit * 2 } else { limit / 2 }.clamp(least, most);
        }
    }

    async fn report(&mut self) {
        let faults = self.faults.drain(..).map(|(assignment, fault)| ((assignment.id, fault), assignment));
        let (faults, _held): (Vec<_>, Vec<_>) = faults.unzip();
        self.copier.report(faults).await;
    }

    async fn admit(&mut self, client: &Client) -> client::Result<()> {
        // The copies come first: the source can only have grown since.
        let tails = self.copier.site.tails(self.joining.iter().map(|it| it.id).collect()).await;
        let led = Vec::from_iter(self.joining.iter().map(|it| &it.led));
        let (starts, ends) =
            (client.starts_on(self.leader, &led).await?, client.ends_on(self.leader, &led).await?);
        for (assignment, (tail, (start, end))) in
            self.joining.drain(..).zip(tails.into_iter().zip(starts.into_iter().zip(ends)))
        {
            match (|| long_enough(assignment.id.index, tail.map_err(local)?, start?, end?))() {
                Ok((tail, start)) => self.cursors.push(Cursor::new(assignment, tail, start)),
                Err(fault) => self.faults.push((assignment, fault)),
            }
        }
        Ok(())
    }

    async fn deliver(&mut self, fetched: Vec<client::Result<RawBatches>>) {
        let (mut waiting, mut deliveries, mut served) = (Vec::new(), Vec::new(), Vec::new());
        for (mut cursor, fetched) in std::mem::take(&mut self.cursors).into_iter().zip(fetched) {
            let id = cursor.assignment.id;
            match fetched.map_err(Fault::from).and_then(|fetched| cursor.take(fetched)) {
                Ok(Some(delivery)) => {
                    waiting.push((cursor, delivery.source.clone(), !delivery.batches.is_empty()));
                    deliveries.push((id, delivery));
                }
                Ok(None) => self.cursors.push(cursor),
                Err(fault) => self.faults.push((cursor.assignment, fault)),
            }
        }
        let outcomes = self.copier.site.deliver(deliveries).await;
        for ((mut cursor, source, had_batches), outcome) in waiting.into_iter().zip(outcomes) {
            match outcome {
                Ok(copy) => {
                    (cursor.end, cursor.from) = (copy.end, copy.end.max(source.start));
                    // A start moves only over what is committed, and so may have to be told again.
                    cursor.known = (copy.start >= source.start).then_some(source);
                    if had_batches { served.push(cursor) } else { self.cursors.push(cursor) }
                }
                Err(code) => self.faults.push((cursor.assignment, local(code))),
            }
        }
        // Last, so that none starves under the limit of a reply.
        self.cursors.append(&mut served);
    }
}
