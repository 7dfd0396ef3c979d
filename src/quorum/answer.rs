//! Answers the nodes that dial this one.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use openraft::raft::{AppendEntriesRequest, AppendError, VoteRequest, VoteResponse};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use uuid::Uuid;

use super::Voter;
use super::control::Control;
use super::disk::End;
use super::messages::{Letter, Regard, Report, Request, Response, Role};
use super::stored::{EntryId, SnapshotFrame, Vote, encoded_size};
use crate::peer::{Greeted, Hello, Listener, Purpose, answer_calls};
use crate::types::NodeId;

/// How long the controller waits for a node to show what it has decided.
pub const SPREAD_TIME: Duration = Duration::from_secs(1);

/// The snapshot that is coming in.
#[derive(Default)]
pub struct Arrival {
    transfer: u64,
    frames: Vec<SnapshotFrame>,
}

/// The control connections that others have dialled, numbered as they came.
#[derive(Default)]
pub struct Callers {
    accepted: u64,
    /// The newest on which each member has spoken. That run has given up its earlier ones, but for that of its beats.
    newest: BTreeMap<NodeId, (Uuid, u64)>,
}

impl Control {
    pub(super) async fn listen(self: Arc<Self>, listener: Listener) {
        let control = self.clone();
        let accepted = listener.accept(self.secret.clone(), || self.hello(), move |it| control.welcome(it));
        if let Err(error) = accepted.await {
            self.disk.end_with(End::Failed(self.disk.stopped_by(error)));
        }
    }

    fn welcome(self: &Arc<Self>, greeted: Greeted) {
        if greeted.purpose == Purpose::Figures {
            return drop(self.inquirers.try_send(greeted));
        }
        if greeted.purpose != Purpose::Control {
            // The dialler sees a stream that is dropped here as closed, and dials again.
            if self.own.borrow().epoch.is_some()
                && let Ok(stream) = greeted.into_stream()
            {
                drop(self.streams.try_send(stream));
            }
            return;
        }
        let (control, other) = (self.clone(), Arc::new(greeted.other));
        if self.is_expected(&other) {
            self.update(other.node, |sight| {
                sight.announced = other.address.clone();
                sight.redial.notify_waiters();
                true
            });
        }
        let mut callers = self.callers.lock().unwrap_or_else(PoisonError::into_inner);
        callers.accepted += 1;
        let connection = callers.accepted;
        tokio::spawn(answer_calls(greeted.socket, move |letter| {
            control.clone().answer(other.clone(), connection, letter)
        }));
    }

    /// Notes that `other` has spoken on a connection, and says whether it has already done so on a later one.
    fn is_overtaken(&self, other: &Hello, connection: u64) -> bool {
        let is_member = self.membership().get_node(&Voter::from(other)).is_some();
        let mut callers = self.callers.lock().unwrap_or_else(PoisonError::into_inner);
        let is_overtaken = callers
            .newest
            .get(&other.node)
            .is_some_and(|&(run, newest)| run == other.run && newest > connection);
        if is_member && !is_overtaken {
            callers.newest.insert(other.node, (other.run, connection));
        }
        is_overtaken
    }

    pub(super) async fn answer(
        self: Arc<Self>,
        other: Arc<Hello>,
        connection: u64,
        (cluster, request): Letter,
    ) -> Option<Response> {
        let is_overtaken = self.is_overtaken(&other, connection);
        // Raft speaks only to a directory that is in its membership, so its word on the cluster is good.
        let own = match request {
            Request::Vote { .. } | Request::Append { .. } | Request::Snapshot { .. } => {
                Some(cluster.map(|id| self.cluster.get_or_init(|| id))?)
            }
            _ => self.cluster.get(),
        };
        if own.zip(cluster).is_some_and(|(own, theirs)| *own != theirs) {
            return None;
        }
        match request {
            Request::Beat(report) => Some(self.answer_beat(&other, report)),
            Request::Vote { vote, last, trial } => {
                let request = VoteRequest::new(vote.raft(), last.map(EntryId::log_id));
                let VoteResponse { vote, vote_granted, last_log_id } = self.vote(request, trial).await?;
                Some(Response::Vote {
                    vote: vote.into(),
                    granted: vote_granted,
                    last: last_log_id.map(Into::into),
                })
            }
            Request::Append { vote, previous, entries, committed } => {
                // Raft trusts this, and a log with a gap could not be opened again.
                if !EntryId::are_consecutive(previous, entries.iter().map(|entry| entry.0)) {
                    return None;
                }
                let request = AppendEntriesRequest {
                    vote: vote.raft(),
                    prev_log_id: previous.map(EntryId::log_id),
                    entries: entries.into_iter().map(|(id, payload)| payload.entry(id)).collect(),
                    leader_commit: committed.map(EntryId::log_id),
                };
                Some(match self.raft.append_entries(request).await.ok()? {
                    Ok(last) => Response::Appended(last.map(Into::into)),
                    Err(AppendError::Conflict { log_id, .. }) => Response::Conflict(log_id.into()),
                    Err(AppendError::HigherVote(vote)) => Response::Voted(vote.into()),
                })
            }
            Request::Snapshot { vote, transfer, earlier, frames, is_last } => {
                match self.gather_snapshot(transfer, earlier, frames, is_last)? {
                    whole if is_last => self.install_snapshot(vote, whole).await,
                    _ => Some(Response::Noted),
                }
            }
            Request::AwaitImage(position) => {
                drop(timeout(SPREAD_TIME, self.image_reaches(position)).await);
                Some(Response::Noted)
            }
            // After a split, the kernel still delivers what was sent on a closed connection. The sender may since have
            // repeated it, and a second registration would end its run.
            Request::Errand(_) if is_overtaken => None,
            Request::Errand(errand) => Some(Response::Errand(self.run_errand(&other, errand).await)),
        }
    }

    fn answer_beat(&self, other: &Hello, report: Report) -> Response {
        let mut hears = None;
        self.update(other.node, |sight| {
            let is_same_run = sight.hello().is_some_and(|hello| hello.run == other.run);
            hears = Some(is_same_run && !sight.is_lost());
            is_same_run && sight.note_report(report)
        });
        let is_member = self.membership().get_node(&Voter::from(other)).is_some();
        Response::Beat(self.report(), Regard { hears, is_member })
    }

    async fn vote(
        &self,
        request: VoteRequest<super::Types>,
        trial: bool,
    ) -> Option<VoteResponse<super::Types>> {
        match self.role() {
            Role::Follows if trial => {
                return Some(VoteResponse::new(self.metrics(|now| now.vote), self.log.last(), false));
            }
            Role::Adrift => self.release_leader().await,
            _ => {}
        }
        if trial { self.raft.pre_vote(request).await.ok() } else { self.raft.vote(request).await.ok() }
    }

    /// Returns all the frames with the last ones, and none if these do not follow those that have come.
    fn gather_snapshot(
        &self,
        transfer: u64,
        earlier: usize,
        frames: Vec<SnapshotFrame>,
        is_last: bool,
    ) -> Option<Vec<SnapshotFrame>> {
        let mut arrival = self.arrival.lock().ok()?;
        if earlier == 0 {
            *arrival = Arrival { transfer, frames: Vec::new() };
        }
        if (arrival.transfer, arrival.frames.len()) != (transfer, earlier) {
            return None;
        }
        arrival.frames.extend(frames);
        Some(if is_last { std::mem::take(&mut arrival.frames) } else { Vec::new() })
    }

    async fn install_snapshot(&self, vote: Vote, frames: Vec<SnapshotFrame>) -> Option<Response> {
        let disk = self.disk.clone();
        let restore = move || {
            if !disk.has_room_for_snapshot(frames.iter().map(|frame| encoded_size(frame) as u64).sum()) {
                tracing::warn!("the metadata cannot catch up until the disk has room for a snapshot");
                return None;
            }
            SnapshotFrame::restore(frames)
        };
        let snapshot = spawn_blocking(restore).await.ok()??;
        let installed = self.raft.install_full_snapshot(vote.raft(), snapshot).await.ok()?;
        Some(Response::Voted(installed.vote.into()))
    }
}

impl From<&Hello> for Voter {
    fn from(hello: &Hello) -> Self {
        Self { node: hello.node, directory: hello.directory }
    }
}
