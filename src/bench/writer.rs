//! One producing connection. Its requests go round the partitions that its broker leads.

use std::time::Instant;

use kafka_protocol::messages::{ProduceRequest, ProduceResponse};

use super::Shape;
use super::pipeline::Load;
use super::tally::Tally;
use super::template::Template;
use crate::client::{Acks, Client, Error, Identity, Link, Peer, Result, Topic, next_sequence};
use crate::types::NodeId;

struct Target {
    index: i32,
    sequence: i32,
    /// A batch that is stored takes an offset from here on. One that is taken for a retry does not.
    least_offset: i64,
}

pub struct Writer<'a> {
    topic: &'a Topic,
    shape: Shape,
    identity: Option<Identity>,
    template: Template,
    /// In ascending order of index.
    targets: Vec<Target>,
    next_target: usize,
}

impl<'a> Writer<'a> {
    /// `number` is this connection's place among all of the run, and `rank` among those to its leader.
    pub async fn open(
        client: &Client,
        topic: &'a Topic,
        shape: &Shape,
        (number, rank): (u32, usize),
        (leader, indexes): (NodeId, &[i32]),
    ) -> Result<(Self, Link)> {
        let shape = Shape { batches: shape.batches.min(indexes.len() as u32), ..*shape };
        let identity = if shape.acks == Acks::All { Some(client.new_identity().await?) } else { None };
        let link = client.dial(leader).await?;
        let template =
            Template::new(client, topic, &shape, link.peer.version::<ProduceRequest>()?, number.into(), None);
        let writer = Self {
            topic,
            shape,
            identity,
            template: template.map_err(|cause| link.peer.violation(cause))?,
            targets: indexes.iter().map(|&index| Target { index, sequence: 0, least_offset: 0 }).collect(),
            next_target: rank * shape.batches as usize % indexes.len(),
        };
        Ok((writer, link))
    }
}

impl Load for Writer<'_> {
    type Request = ProduceRequest;
    /// The place of the request's first target.
    type Memo = usize;

    fn records(&self) -> u64 {
        u64::from(self.shape.batches) * u64::from(self.shape.batch_records)
    }

    fn next(&mut self, intended: Instant, tally: &Tally) -> (&mut [u8], Option<usize>) {
        let first_target = self.next_target;
        for slot in 0..self.shape.batches as usize {
            let target = &mut self.targets[self.next_target];
            self.template.set_partition(slot, target.index);
            self.template.renew(slot, self.identity, target.sequence);
            target.sequence = next_sequence(target.sequence, self.shape.batch_records as i32);
            if let Some(mut departures) = tally.departures() {
                departures.entry(target.index).or_default().push_back(intended);
            }
            self.next_target = (self.next_target + 1) % self.targets.len();
        }
        (&mut self.template.frame, (self.shape.acks != Acks::None).then_some(first_target))
    }

    fn check(&mut self, reply: ProduceResponse, first_target: usize, peer: &Peer) -> Result<()> {
        let (batches, targets, mut answered) = (self.shape.batches as usize, self.targets.len(), 0);
        for answer in reply.responses.iter().flat_map(|topic| &topic.partition_responses) {
            let subject = || self.topic.subject(answer.index);
            Error::check(answer.error_code, answer.error_message.as_ref(), subject)?;
            let place = self.targets.binary_search_by_key(&answer.index, |target| target.index).ok();
            let place = place.filter(|place| (place + targets - first_target) % targets < batches);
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
        Ok(())
    }
}
