//! Joins a shard's replicas to the streams between nodes.
//!
//! Each shard dials every other node once, and pushes all the partitions that it leads down that stream. The stream
//! arrives at the shard of the same number, which owns those partitions too unless the core counts differ.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use futures_util::future::{FutureExt, LocalBoxFuture, join3, select, try_join, try_join4};

use super::Shard;
use crate::partition::{Feed, Received};
use crate::peer::{self, Answer, Channel, Pause, Purpose, Pushes};
use crate::runtime::{Condition, File, sleep, spawn, timeout, yield_now};
use crate::types::{NodeId, PartitionId, Timestamp};

/// How long a follower's watermark may trail its leader's, when no append follows to carry it.
const WATERMARK_DELAY: Duration = Duration::from_millis(5);

/// The first pause after a failed stream, and the longest.
const REDIAL: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(1));

const MAX_PAUSE: Duration = Duration::from_secs(86_400);

/// How many frames of one stream may be applied and not yet answered.
const MAX_UNANSWERED: usize = 4096;

impl Shard {
    pub(super) async fn replicate(self: &Rc<Self>) {
        let throttle = async |bytes| {
            let rate = self.replicas.view().settings.broker().replication.log_dirs_rate;
            self.pause_until(Instant::now() + self.commons.throttles.directories.spend(bytes, rate)).await;
        };
        let moving = async {
            select(pin!(self.stopping()), pin!(self.replicas.run_moves(Timestamp::now, throttle))).await;
        };
        join3(self.feed_all_nodes(), self.deal_streams(), moving).await;
    }

    async fn feed_all_nodes(self: &Rc<Self>) {
        let mut known = HashSet::from_iter([self.view().node()]);
        loop {
            let stranger =
                || self.replicas.view().image.brokers().map(|it| it.id).find(|id| !known.contains(id));
            let node = self.view_changed.until_some(stranger).await;
            known.insert(node);
            spawn(self.clone().feed_node(node));
        }
    }

    async fn feed_node(self: Rc<Self>, node: NodeId) {
        let mut pause = REDIAL.0;
        loop {
            let run = self.view_changed.until_some(|| self.replicas.view().run_of(node)).await;
            let began = Instant::now();
            let feeding = async {
                let Err(error) = self.feed(node).await;
                tracing::debug!("the stream from shard {} to node {node} ends: {error}", self.index);
            };
            select(pin!(feeding), pin!(self.until_view(|view| view.run_of(node) != Some(run)))).await;
            pause = if began.elapsed() > REDIAL.1 { REDIAL.0 } else { REDIAL.1.min(pause * 2) };
            timeout(pause, self.until_view(|view| view.run_of(node) != Some(run))).await;
        }
    }

    async fn feed(&self, node: NodeId) -> io::Result<Infallible> {
        let stream = self.commons.quorum.connect(node, Purpose::Replication { shard: self.index }).await?;
        let channel = self.channel(stream.socket)?;
        let open = OpenFeed(self, self.replicas.open_feed(node, stream.epoch));
        let (feed, resume) = (&*open.1, Cell::new(None));
        let throttle = async |bytes| {
            let view = self.replicas.view();
            let rate = view.settings.broker().replication.leader_rate;
            let own = Instant::now() + self.commons.throttles.leader.spend(bytes, rate);
            let asked = resume.take().filter(|&(_, position)| position >= view.settings_since);
            self.pause_until(asked.map_or(own, |(until, _)| own.max(until))).await;
        };
        let sending = async {
            loop {
                let pushes = feed.next_frame().await;
                channel.send_pushes(self.replicas.view().image.position(), pushes).await?;
            }
        };
        let hearing = async {
            let mut frames = channel.frames();
            loop {
                let (Answer { reports, pause }, _) = frames.next().await?;
                let now = Instant::now();
                pause.inspect(|it| resume.set(Some((now + it.span.min(MAX_PAUSE), it.position))));
                self.replicas.handle_reports(feed, reports, now);
            }
        };
        let telling_watermarks = async {
            loop {
                feed.until_stale().await;
                sleep(WATERMARK_DELAY).await;
                feed.send_watermarks();
            }
        };
        let filling = self.replicas.fill(feed, throttle).map(Ok);
        try_join4(filling, sending, hearing, telling_watermarks).await.map(|(never, (), (), ())| never)
    }

    pub(super) fn channel(&self, socket: peer::Detached) -> io::Result<Channel> {
        Channel::new(socket, self.replicas.view().settings.broker().request_max_bytes)
    }

    /// On the first shard, takes the streams that other nodes dial.
    async fn deal_streams(&self) {
        let Some(mut streams) = (self.index == 0).then(|| self.commons.quorum.take_streams()).flatten()
        else {
            return;
        };
        while let Some(stream) = streams.recv().await {
            let (Purpose::Replication { shard } | Purpose::Errands { shard }) = stream.purpose else {
                continue;
            };
            self.commons.mailboxes[shard % self.shards()]
                .send(Box::new(|shard| spawn(shard.clone().follow(stream))));
        }
    }

    async fn follow(self: Rc<Self>, stream: peer::Stream) {
        let following = async {
            let Err(error) = match stream.purpose {
                Purpose::Errands { .. } => self.take_errands(stream.socket).await,
                _ => self.take_pushes(stream.node, stream.socket).await,
            };
            tracing::debug!("a stream from node {} ends: {error}", stream.node);
        };
        select(pin!(self.stopping()), pin!(following)).await;
    }

    async fn take_pushes(self: &Rc<Self>, leader: NodeId, socket: peer::Detached) -> io::Result<Infallible> {
        let channel = self.channel(socket)?;
        let (unanswered, changed) =
            (RefCell::new(VecDeque::<LocalBoxFuture<Answer>>::new()), Condition::default());
        let applying = async {
            let mut frames = channel.frames();
            loop {
                changed.until(|| unanswered.borrow().len() < MAX_UNANSWERED).await;
                let Pushes { position, pushes } = frames.next_pushes().await?;
                self.view();
                self.until_view(|view| view.image.position() >= position).await;
                let answer = self.apply(leader, pushes).await;
                unanswered.borrow_mut().push_back(answer);
                changed.notify();
                // The round is then written while its bytes are still in the processor's cache.
                yield_now().await;
            }
        };
        let answering = async {
            loop {
                let mut answers =
                    vec![changed.until_some(|| unanswered.borrow_mut().pop_front()).await.await];
                // One sync often settles several frames.
                while let Some(answer) =
                    { unanswered.borrow_mut().front_mut().and_then(FutureExt::now_or_never) }
                {
                    unanswered.borrow_mut().pop_front();
                    answers.push(answer);
                }
                changed.notify();
                channel.send(&answers).await?;
            }
        };
        try_join(applying, answering).await.map(|(never, ()): (Infallible, ())| never)
    }

    /// Ends once the pushes have their place in line on their owners.
    async fn apply(
        self: &Rc<Self>,
        leader: NodeId,
        pushes: Vec<(PartitionId, Received)>,
    ) -> LocalBoxFuture<'static, Answer> {
        let (pause, now) = (self.follower_pause(&pushes), Timestamp::now());
        let on_owner = move |owner: Rc<Shard>, share| {
            owner.replicas.receive(leader, share, now).map(|reports| reports.into_iter().map(Ok).collect())
        };
        let reports = self.scatter(pushes.into_iter().map(Ok::<_, Infallible>).collect(), on_owner).await;
        Box::pin(
            async move { Answer { reports: reports.await.into_iter().flatten().flatten().collect(), pause } },
        )
    }

    /// How long leaders should hold back the replicas that this node throttles.
    fn follower_pause(&self, pushes: &[(PartitionId, Received)]) -> Option<Pause> {
        let view = self.replicas.view();
        let rate = view.settings.broker().replication.follower_rate?;
        let is_throttled = |id: PartitionId| {
            let topic = view.image.topic(id.topic)?;
            let is_listed = view.config(topic).follower_throttled.contains(id.index, view.node());
            Some(is_listed && !topic.partition(id.index)?.isr.contains(&view.node()))
        };
        let throttled = pushes.iter().filter(|(id, _)| is_throttled(*id) == Some(true));
        let bytes = throttled.map(|(_, push)| push.batches.len()).sum();
        let span = self.commons.throttles.follower.spend(bytes, Some(rate));
        (!span.is_zero()).then_some(Pause { span, position: view.image.position() })
    }
}

/// Closes a feed however its stream ends.
struct OpenFeed<'a>(&'a Shard, Rc<Feed<File>>);

impl Drop for OpenFeed<'_> {
    fn drop(&mut self) {
        self.0.replicas.feeds.close(&self.1);
    }
}
