//! Sends Raft's messages over the links.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotOf, VoteOf};
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use tokio::sync::watch;
use tokio::time::timeout;

use super::messages::{Request, Response};
use super::sight::Sights;
use super::stored::{EntryId, SnapshotFrame, encoded_size};
use super::{Seat, Types, Voter};
use crate::metadata::Image;
use crate::types::ClusterId;

/// A message takes no more entries or snapshot frames once it is this large.
pub const PART_BYTES: usize = 1 << 20;

/// How long a message waits for a link that is down.
const LINK_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Network {
    pub sights: watch::Receiver<Sights>,
    pub cluster: Arc<OnceLock<ClusterId>>,
}

pub struct Line {
    network: Network,
    to: Voter,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Line;

    async fn new_client(&mut self, to: Voter, _: &Seat) -> Line {
        Line { network: self.clone(), to }
    }
}

fn unreachable() -> Unreachable<Types> {
    Unreachable::new(&io::Error::other("the node gave no fitting answer"))
}

impl Line {
    /// It needs no deadline, since a link to a silent node is closed.
    async fn call(&mut self, request: Request) -> Result<Response, Unreachable<Types>> {
        let (Network { sights, cluster }, to) = (&mut self.network, self.to);
        let caller = |sights: &Sights| sights.of(to)?.caller.clone();
        let linked = async { caller(&*sights.wait_for(|sights| caller(sights).is_some()).await.ok()?) };
        let caller = timeout(LINK_WAIT, linked).await.ok().flatten().ok_or_else(unreachable)?;
        caller.call(&(cluster.get().copied(), request)).await.map_err(|error| Unreachable::new(&error))
    }

    async fn ask_vote(
        &mut self,
        request: VoteRequest<Types>,
        trial: bool,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let (vote, last) = (request.vote.into(), request.last_log_id.map(Into::into));
        match self.call(Request::Vote { vote, last, trial }).await? {
            Response::Vote { vote, granted, last } => {
                Ok(VoteResponse::new(vote.raft(), last.map(EntryId::log_id), granted))
            }
            _ => Err(unreachable().into()),
        }
    }

    async fn send_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, Image>,
    ) -> Result<SnapshotResponse<Types>, Unreachable<Types>> {
        let mut rest = Vec::from_iter(SnapshotFrame::all(&snapshot)).into_iter();
        let (transfer, mut earlier) = (fastrand::u64(..), 0);
        loop {
            let (mut frames, mut bytes) = (Vec::new(), 0);
            while bytes < PART_BYTES
                && let Some(frame) = rest.next()
            {
                bytes += encoded_size(&frame);
                frames.push(frame);
            }
            let (count, is_last) = (frames.len(), rest.len() == 0);
            match self
                .call(Request::Snapshot { vote: vote.into(), transfer, earlier, frames, is_last })
                .await?
            {
                Response::Voted(vote) if is_last => return Ok(SnapshotResponse::new(vote.raft())),
                Response::Noted if !is_last => earlier += count,
                _ => return Err(unreachable()),
            }
        }
    }
}

impl RaftNetworkV2<Types> for Line {
    type SnapshotData = Image;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let request = Request::Append {
            vote: request.vote.into(),
            previous: request.prev_log_id.map(Into::into),
            entries: request.entries.iter().map(|entry| (entry.log_id.into(), entry.into())).collect(),
            committed: request.leader_commit.map(Into::into),
        };
        match self.call(request).await? {
            Response::Appended(last) => Ok(Ok(last.map(EntryId::log_id))),
            Response::Conflict(id) => Ok(Err(AppendError::Conflict { log_id: id.log_id(), hint: None })),
            Response::Voted(vote) => Ok(Err(AppendError::HigherVote(vote.raft()))),
            _ => Err(unreachable().into()),
        }
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_vote(request, false).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_vote(request, true).await
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, Image>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            sent = self.send_snapshot(vote, snapshot) => Ok(sent?),
            closed = cancel => Err(closed.into()),
        }
    }
}
