//! Takes a request to the controller, which may be this node, and carries it out there.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::answer::SPREAD_TIME;
use super::command::{Ask, Command};
use super::control::Control;
use super::handle::stopping;
use super::messages::{Done, Errand, Outcome, Request, Response, Setback};
use crate::peer::{CallError, Hello};
use crate::types::{ErrorCode, NodeId, Refusal};

/// Long enough for an election after a controller has gone silent.
pub const ELECTION_TIME: Duration = Duration::from_secs(5);
const ERRAND_TIME: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(10);

fn timed_out(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::RequestTimedOut, message)
}

impl Control {
    pub(super) async fn ask<C: Ask>(&self, command: C) -> Result<C::Reply, Refusal> {
        match self.send(Errand::Decide(command.into())).await? {
            Done::Decided(reply) => C::reply(reply),
            _ => None,
        }
        .ok_or(ErrorCode::UnknownServerError.into())
    }

    /// Returns once this node's image holds what was done.
    pub(super) async fn send(&self, errand: Errand) -> Result<Done, Refusal> {
        let sent = async {
            let (done, position) = self.deliver(errand).await?;
            self.image_reaches(position).await;
            Ok(done)
        };
        timeout(ERRAND_TIME, sent).await.map_err(|_| timed_out("the controller has not answered in time"))?
    }

    async fn deliver(&self, errand: Errand) -> Result<(Done, u64), Refusal> {
        let is_repeatable = match &errand {
            Errand::Decide(command) => command.is_repeatable(),
            Errand::SetVote { .. } => false,
            Errand::Join { .. } | Errand::Describe => true,
        };
        while self.disk.end().is_none() {
            let controller = timeout(ELECTION_TIME, self.until(|| self.ready_controller())).await;
            let controller =
                controller.map_err(|_| timed_out(format!("there is no controller: {}", self.absentees())))?;
            let outcome = match controller == self.me.node {
                true => self.run_errand(&self.hello(), errand.clone()).await,
                false => self.forward(controller, errand.clone()).await,
            };
            match outcome {
                Ok(done) => return Ok(done),
                Err(Setback::Refused(refusal)) => return Err(refusal),
                Err(Setback::Unknown) if !is_repeatable => {
                    return Err(timed_out("the controller was lost, and may have carried out the request"));
                }
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
        Err(stopping())
    }

    fn ready_controller(&self) -> Option<NodeId> {
        let controller = *self.controller.borrow();
        controller.filter(|&node| node != self.me.node || self.reign().is_some())
    }

    async fn forward(&self, controller: NodeId, errand: Errand) -> Outcome {
        match self.call(controller, Request::Errand(errand)).await {
            Ok(Response::Errand(outcome)) => outcome,
            Err(CallError::Unsent) => Err(Setback::NotNow),
            Err(error @ CallError::TooLarge) => {
                Err(Setback::Refused(Refusal::new(ErrorCode::PolicyViolation, error.to_string())))
            }
            _ => Err(Setback::Unknown),
        }
    }

    async fn call(&self, node: NodeId, request: Request) -> Result<Response, CallError> {
        let caller = self.sights.borrow().0.get(&node).and_then(|sight| sight.caller.clone());
        caller.ok_or(CallError::Unsent)?.call(&self.letter(request)).await
    }

    pub(super) async fn run_errand(&self, asker: &Hello, errand: Errand) -> Outcome {
        self.reign().ok_or(Setback::NotNow)?;
        let done = match errand {
            Errand::Decide(command) => return self.decide_and_spread(command).await,
            Errand::Join { aspires, claims_id } => {
                self.admit(asker, aspires, claims_id).await.map(|()| Done::Settled)?
            }
            Errand::SetVote { node, directory, votes } => {
                self.set_vote(node, directory, votes).await.map(|()| Done::Settled)?
            }
            Errand::Describe => Done::Described(self.describe()),
        };
        Ok((done, self.image().position()))
    }

    async fn decide_and_spread(&self, command: Command) -> Outcome {
        let is_for_all = command.is_for_all_to_see();
        let reply = self.decide(command).await?;
        let image = self.image();
        if is_for_all {
            let is_behind = |node| {
                let sights = self.sights.borrow();
                sights.0.get(&node).and_then(|it| it.status()).is_some_and(|it| it.applied < image.position())
            };
            let behind = image.brokers().filter(|broker| !broker.is_fenced() && is_behind(broker.id));
            let calls = behind.map(|broker| self.call(broker.id, Request::AwaitImage(image.position())));
            let calls = join_all(calls);
            drop(timeout(SPREAD_TIME, calls).await);
        }
        Ok((Done::Decided(reply), image.position()))
    }

    pub(super) async fn image_reaches(&self, position: u64) {
        let mut images = self.images.clone();
        if images.wait_for(|image| image.position() >= position).await.is_err() {
            std::future::pending().await
        }
    }
}
