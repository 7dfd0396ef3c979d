//! One connection of a load: five requests in flight, at full speed or each at its time.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use kafka_protocol::protocol::Request;

use super::Shape;
use super::tally::Tally;
use crate::client::{Link, MAX_IN_FLIGHT, Peer, Result, frame, write_frame};

/// tokio's timers can be a millisecond late, which would count as latency. So the last stretch is spun.
const SPIN: Duration = Duration::from_millis(2);

/// What a connection sends, and how it checks the replies.
pub trait Load {
    type Request: Request;
    /// What it takes to check one reply.
    type Memo;

    /// How much each request counts for.
    fn records(&self) -> u64;

    /// The next frame and, if it gets a reply, its memo.
    fn next(&mut self, intended: Instant, tally: &Tally) -> (&mut [u8], Option<Self::Memo>);

    fn check(
        &mut self,
        reply: <Self::Request as Request>::Response,
        memo: Self::Memo,
        peer: &Peer,
    ) -> Result<()>;
}

struct Pending<M> {
    correlation: i32,
    bytes: usize,
    intended: Instant,
    memo: M,
}

/// `number` is this connection's place among all of the run.
pub async fn drive<L: Load>(
    mut load: L,
    link: &mut Link,
    number: u32,
    shape: &Shape,
    (tally, started): (&Tally, Instant),
) -> Result<()> {
    let (records, version) = (load.records(), link.peer.version::<L::Request>()?);
    let interval = shape
        .rate
        .map(|rate| Duration::from_secs_f64(records as f64 * f64::from(shape.connections) / f64::from(rate)));
    // At a fixed rate the connections take turns, and a late request is timed from when it was due.
    let mut due = interval.map(|interval| started + interval / shape.connections * number);
    let (mut pending, mut correlation) = (VecDeque::<Pending<L::Memo>>::new(), 0i32);
    loop {
        let now = Instant::now();
        let intended = due.unwrap_or(now);
        let is_over = tally.progress(tally.sent.get(), now.max(intended)) >= 1.0;
        let may_send = !is_over && pending.len() < MAX_IN_FLIGHT;
        if may_send && intended <= now {
            let (request, memo) = load.next(intended, tally);
            correlation = correlation.wrapping_add(1);
            frame::set_correlation(request, correlation);
            tally.sent.add(records, request.len());
            write_frame(&mut link.stream, request).await.map_err(|error| link.peer.lost(&error))?;
            match memo {
                Some(memo) => {
                    pending.push_back(Pending { correlation, bytes: request.len(), intended, memo })
                }
                None => tally.acknowledged.add(records, request.len()),
            }
            due = interval.map(|interval| intended + interval);
            continue;
        }
        let reply = tokio::select! {
            biased;
            reply = link.frames.next(&mut link.stream), if !pending.is_empty() => reply,
            () = wait_until(intended), if may_send => continue,
            else => return Ok(()),
        };
        let reply = reply.map_err(|error| link.peer.lost(&error))?;
        let request = pending.pop_front().ok_or_else(|| link.peer.violation("it spoke unasked"))?;
        let reply = frame::decode::<L::Request>(reply, version, request.correlation);
        load.check(reply.map_err(|cause| link.peer.violation(cause))?, request.memo, &link.peer)?;
        tally.acknowledged.add(records, request.bytes);
        if !tally.is_end_to_end() {
            tally.note_latency(request.intended.elapsed());
        }
    }
}

async fn wait_until(moment: Instant) {
    if let Some(far) = moment.saturating_duration_since(Instant::now()).checked_sub(SPIN) {
        tokio::time::sleep(far).await;
    }
    while Instant::now() < moment {
        tokio::task::yield_now().await;
    }
}
