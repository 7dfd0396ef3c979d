//! One producing connection. Its requests go round the partitions that its broker leads.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::messages::ProduceRequest;
use tokio::io::AsyncWriteExt;

use super::Shape;
use super::tally::Tally;
use super::template::Template;
use crate::client::{
    Acks, Client, Error, Identity, Link, MAX_IN_FLIGHT, Result, Topic, frame, next_sequence,
};
use crate::types::NodeId;

/// tokio's timers can be a millisecond late, which would count as latency. So the last stretch is spun.
const SPIN: Duration = Duration::from_millis(2);

struct Target {
    index: i32,
    sequence: i32,
    /// A batch that is stored takes an offset from here on. One that is taken for a retry does not.
    least_offset: i64,
}

struct Pending {
    correlation: i32,
    first_target: usize,
    intended: Instant,
}

pub struct Writer<'a> {
    topic: &'a Topic,
    shape: Shape,
    /// This connection's place among all of the run.
    number: u32,
    link: Link,
    version: i16,
    identity: Option<Identity>,
    template: Template,
    /// In ascending order of index.
    targets: Vec<Target>,
    next_target: usize,
    correlation: i32,
    pending: VecDeque<Pending>,
}

impl<'a> Writer<'a> {
    pub async fn open(
        client: &Client,
        topic: &'a Topic,
        shape: &Shape,
        number: u32,
        (leader, indexes): (NodeId, &[i32]),
    ) -> Result<Self> {
        let shape = Shape { batches: shape.batches.min(indexes.len() as u32), ..*shape };
        let identity = if shape.acks == Acks::All { Some(client.new_identity().await?) } else { None };
        let link = client.dial(leader).await?;
        let version = link.peer.version::<ProduceRequest>()?;
        let template = Template::new(client, topic, &shape, version, number.into());
        Ok(Self {
            topic,
            shape,
            number,
            version,
            identity,
            template: template.map_err(|cause| link.peer.violation(cause))?,
            link,
            targets: indexes.iter().map(|&index| Target { index, sequence: 0, least_offset: 0 }).collect(),
            next_target: number as usize * shape.batches as usize % indexes.len(),
            correlation: 0,
            pending: VecDeque::new(),
        })
    }

    pub async fn run(mut self, tally: &Tally) -> Result<()> {
        let connections = self.shape.connections;
        let interval = self.shape.rate.map(|rate| {
            Duration::from_secs_f64(self.request_records() as f64 * f64::from(connections) / f64::from(rate))
        });
        // At a fixed rate the connections take turns, and a late request is timed from when it was due.
        let mut due = interval.map(|interval| tally.started + interval / connections * self.number);
        loop {
            let now = Instant::now();
            let intended = due.unwrap_or(now);
            let is_over = tally.progress(tally.sent.get(), now.max(intended)) >= 1.0;
            let may_send = !is_over && self.pending.len() < MAX_IN_FLIGHT;
            if may_send && intended <= now {
                self.send(intended, tally).await?;
                due = interval.map(|interval| intended + interval);
                continue;
            }
            tokio::select! {
                biased;
                reply = self.link.frames.next(&mut self.link.stream), if !self.pending.is_empty() => {
                    self.check(reply.map_err(|error| self.link.peer.lost(&error))?, tally)?;
                }
                () = wait_until(intended), if may_send => {}
                else => return Ok(()),
            }
        }
    }

    fn request_records(&self) -> u64 {
        u64::from(self.shape.batches) * u64::from(self.shape.batch_records)
    }

    async fn send(&mut self, intended: Instant, tally: &Tally) -> Result<()> {
        let first_target = self.next_target;
        for slot in 0..self.shape.batches as usize {
            let target = &mut self.targets[self.next_target];
            self.template.set_partition(slot, target.index);
            if let Some(identity) = self.identity {
                self.template.set_sequence(slot, identity, target.sequence);
                target.sequence = next_sequence(target.sequence, self.shape.batch_records as i32);
            }
            if let Some(departures) = &tally.departures {
                departures.borrow_mut().entry(target.index).or_default().push_back(intended);
            }
            self.next_target = (self.next_target + 1) % self.targets.len();
        }
        self.correlation = self.correlation.wrapping_add(1);
        frame::set_correlation(&mut self.template.frame, self.correlation);
        tally.sent.add(self.request_records(), self.template.frame.len());
        self.link
            .stream
            .write_all(&self.template.frame)
            .await
            .map_err(|error| self.link.peer.lost(&error))?;
        if self.shape.acks == Acks::None {
            tally.acknowledged.add(self.request_records(), self.template.frame.len());
        } else {
            self.pending.push_back(Pending { correlation: self.correlation, first_target, intended });
        }
        Ok(())
    }

    fn check(&mut self, reply: Bytes, tally: &Tally) -> Result<()> {
        let (peer, batches, targets) = (&self.link.peer, self.shape.batches as usize, self.targets.len());
        let request = self.pending.pop_front().ok_or_else(|| peer.violation("it spoke unasked"))?;
        let reply = frame::decode::<ProduceRequest>(reply, self.version, request.correlation);
        let mut answered = 0;
        for answer in
            reply.map_err(|e| peer.violation(e))?.responses.iter().flat_map(|t| &t.partition_responses)
        {
            let subject = || self.topic.subject(answer.index);
            Error::check(answer.error_code, answer.error_message.as_ref(), subject)?;
            let place = self.targets.binary_search_by_key(&answer.index, |target| target.index).ok();
            let place = place.filter(|place| (place + targets - request.first_target) % targets < batches);
            let target = place.map(|place| &mut self.targets[place]);
            let Some(target) = target.filter(|target| answer.base_offset >= target.least_offset) else {
                return Err(peer.violation(format!(
                    "it gave offset {} of {} wrongly",
                    answer.base_offset,
                    subject()
                )));
            };
            target.least_offset = answer.base_offset.saturating_add(self.shape.batch_records.into());
            answered += 1;
        }
        if answered != batches {
            return Err(peer.violation(format!("it answered for {answered} of {batches} partitions")));
        }
        tally.acknowledged.add(self.request_records(), self.template.frame.len());
        if tally.departures.is_none() {
            tally.note_latency(request.intended);
        }
        Ok(())
    }
}

pub async fn wait_until(moment: Instant) {
    if let Some(far) = moment.saturating_duration_since(Instant::now()).checked_sub(SPIN) {
        tokio::time::sleep(far).await;
    }
    while Instant::now() < moment {
        tokio::task::yield_now().await;
    }
}
