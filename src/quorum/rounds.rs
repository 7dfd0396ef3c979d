//! The controller at work. All the commands that wait are decided together and committed as one entry.
//!
//! One entry is in flight at a time, and only in the term in which it was decided. So each round decides on an image
//! that holds all earlier ones.

use std::sync::Arc;

use futures_util::StreamExt;
use openraft::errors::ClientWriteError;
use openraft::raft::WriteOption;
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;
use tokio::time::sleep_until;

use super::command::{Command, Reply};
use super::control::Control;
use super::disk::End;
use super::duties::{Duties, Duty};
use super::messages::{Role, Setback};
use super::network::PART_BYTES;
use super::stored::{Ballot, encoded_size};
use super::{Batch, Types};
use crate::controller::Controller;
use crate::metadata::Image;
use crate::peer::MAX_MESSAGE_BYTES;
use crate::types::{ErrorCode, Refusal};

/// The most commands that wait, and so the most that share an entry.
pub const MAX_COMMANDS: usize = 1024;

/// An entry must fit in a message, after others.
const MAX_ENTRY_BYTES: usize = MAX_MESSAGE_BYTES - 2 * PART_BYTES;

pub type Queued = (Command, oneshot::Sender<Result<Reply, Setback>>);

impl Control {
    /// The term in which this node is the controller, once it has applied all that earlier ones left.
    pub(super) fn reign(&self) -> Option<Ballot> {
        self.raft_reign().filter(|_| self.role() == Role::Leads)
    }

    fn raft_reign(&self) -> Option<Ballot> {
        self.metrics(|now| {
            let applied = now.last_applied?.leader_id;
            (now.state.is_leader() && applied == now.vote.leader_id).then(|| applied.into())
        })
    }

    /// Raft leaves a deposed leader's write waiting until a new leader's log reaches it.
    pub(super) async fn unless_deposed<T>(
        &self,
        reign: Ballot,
        write: impl Future<Output = Result<T, Setback>>,
    ) -> Result<T, Setback> {
        tokio::select! {
            biased;
            written = write => written,
            () = self.until_true(|| self.raft_reign() != Some(reign)) => Err(Setback::Unknown),
        }
    }

    pub(super) async fn decide(&self, command: Command) -> Result<Reply, Setback> {
        let (sender, reply) = oneshot::channel();
        self.commands.send((command, sender)).await.map_err(|_| Setback::NotNow)?;
        reply.await.map_err(|_| Setback::Unknown)?
    }

    pub(super) async fn commit_rounds(self: Arc<Self>, mut queue: mpsc::Receiver<Queued>) {
        let (mut looked, mut duties, mut queued) = (self.looked.subscribe(), Duties::default(), Vec::new());
        loop {
            let next_tending = duties.next_tending(&self.image()).map(|time| sleep_until(time.into()));
            tokio::select! {
                _ = queue.recv_many(&mut queued, MAX_COMMANDS) => {}
                _ = looked.changed() => {}
                Some(()) = futures_util::future::OptionFuture::from(next_tending) => {}
            }
            let _round = self.round.lock().await;
            let (commands, waiters): (Vec<_>, Vec<_>) = queued.drain(..).unzip();
            let outcome = match self.reign() {
                Some(reign) => self.commit_round(reign, duties.due(&self, reign), commands).await,
                None => {
                    duties = Duties::default();
                    Err(Setback::NotNow)
                }
            };
            match outcome {
                Ok(replies) => {
                    waiters.into_iter().zip(replies).for_each(|(to, reply)| drop(to.send(Ok(reply))))
                }
                Err(setback) => waiters.into_iter().for_each(|to| drop(to.send(Err(setback.clone())))),
            }
        }
    }

    async fn commit_round(
        &self,
        reign: Ballot,
        duties: Vec<Duty>,
        commands: Vec<Command>,
    ) -> Result<Vec<Reply>, Setback> {
        if duties.is_empty() && commands.is_empty() {
            return Ok(Vec::new());
        }
        let mut controller = Controller::new(Image::clone(&self.image()), &self.settings);
        // A large command must not hold up the beats.
        let decided = spawn_blocking(move || {
            duties.into_iter().try_for_each(|duty| duty.perform(&mut controller))?;
            let replies = Vec::from_iter(commands.into_iter().map(|command| command.decide(&mut controller)));
            let batch = Batch(controller.into_records().into());
            Ok::<_, Refusal>((replies, encoded_size(&batch), batch))
        });
        let (replies, bytes, batch) = decided.await.map_err(|_| Setback::Unknown)?.map_err(|refusal| {
            self.disk.end_with(End::Failed(self.disk.foreign(refusal)));
            Setback::NotNow
        })?;
        if bytes > MAX_ENTRY_BYTES {
            let message = format!("it changes more than {} MiB of metadata at once", MAX_ENTRY_BYTES >> 20);
            return Err(Setback::Refused(Refusal::new(ErrorCode::PolicyViolation, message)));
        }
        if !batch.0.is_empty() {
            self.unless_deposed(reign, self.write(reign, batch)).await?;
        }
        Ok(replies)
    }

    async fn write(&self, reign: Ballot, batch: Batch) -> Result<(), Setback> {
        let written = self.raft.client_write_many([batch], WriteOption::expect_leader(reign.raft())).await;
        match written.map_err(|_| Setback::Unknown)?.next().await {
            Some(Ok(Ok(_))) => Ok(()),
            Some(Ok(Err(error))) => Err(error.into()),
            _ => Err(Setback::Unknown),
        }
    }
}

impl From<ClientWriteError<Types>> for Setback {
    fn from(error: ClientWriteError<Types>) -> Self {
        match error {
            ClientWriteError::LogEntryDiscarded(_) => Self::Unknown,
            _ => Self::NotNow,
        }
    }
}
