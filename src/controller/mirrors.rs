//! The life of a mirror, and of the topics that it copies.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Controller, NewPartitions, NewTopic, Outcomes, check_topic_name};
use crate::config::Overrides;
use crate::metadata::{
    CopyState, Intake, Mirror, MirrorChange, MirrorPhase, MirrorPlan, MirroredTopic, Record, Topic,
    follows_source,
};
use crate::types::{ErrorCode, Refusal, TopicId};

const MAX_MIRRORS: usize = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum MirrorRequest {
    /// The plan has been checked.
    Start {
        plan: MirrorPlan,
        replace: bool,
    },
    Pause,
    /// Stopped topics are tried again too.
    Resume,
    Promote,
    Delete,
    /// Makes a topic's copy, or brings its partitions and settings up to date.
    Follow {
        name: String,
        origin: TopicId,
        partitions: i32,
        configs: Overrides,
        /// The topic is claimed and still empty, so its copy may begin.
        begins: bool,
    },
    Claim {
        topic: TopicId,
        origin: TopicId,
    },
    Stop(TopicId, String),
    /// A claimed topic holds records after all, or one that is being promoted has no open transaction left.
    Release(TopicId),
}

fn invalid<T>(message: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::new(ErrorCode::InvalidConfig, message))
}

impl Controller {
    pub fn change_mirror(
        &mut self,
        name: &str,
        requests: Vec<MirrorRequest>,
        mut new_id: impl FnMut() -> TopicId,
    ) -> Outcomes<()> {
        requests.into_iter().map(|request| self.change_one(name, request, &mut new_id)).collect()
    }

    /// Refuses what only its mirror may do to a topic.
    pub(super) fn refuse_mirrored(&self, topic: &Topic, what: &str) -> Result<(), Refusal> {
        self.image.mirrors().topic(topic.id).map_or(Ok(()), |MirroredTopic { mirror, .. }| {
            let message = format!("{what} follow the source of the mirror {mirror}, until that is promoted");
            Err(Refusal::new(ErrorCode::PolicyViolation, message))
        })
    }

    fn change_one(
        &mut self,
        name: &str,
        request: MirrorRequest,
        new_id: impl FnOnce() -> TopicId,
    ) -> Result<(), Refusal> {
        use MirrorPhase::*;
        use MirrorRequest::*;
        let mirror = match (self.image.mirrors().get(name).cloned(), &request) {
            (Some(mirror), _) => mirror,
            (None, Start { plan, .. }) => return self.add_mirror(name, plan.clone()),
            (None, _) => {
                return Err(Refusal::new(ErrorCode::ResourceNotFound, "there is no such mirror"));
            }
        };
        let intake = |topic| {
            let mirrors = self.image.mirrors();
            mirrors.topic(topic).filter(|it| it.mirror == mirror.name).map(|_| mirrors.intake(topic))
        };
        match (request, mirror.phase) {
            (Promote, Promoting | Promoted) => {}
            (Delete, Promoted) => self.emit_mirror(MirrorChange::Deleted(mirror.name.clone())),
            (Release(topic), _) if matches!(intake(topic), Some(Intake::Claimed | Intake::Promotion)) => {
                self.emit_mirror(MirrorChange::TopicReleased(topic));
            }
            (Delete, _) => {
                return invalid(
                    "it is not promoted: promote it first, or pass --force to give up what is not copied",
                );
            }
            (_, Promoting | Promoted) => return invalid("it has been promoted, and can only be deleted"),
            (Start { plan, .. }, _) if plan == mirror.plan => {}
            (Start { replace: false, .. }, _) => {
                let message = "it exists with other settings: pass --replace to change them";
                return Err(Refusal::new(ErrorCode::DuplicateResource, message));
            }
            (Start { plan, .. }, phase) => {
                self.set_mirror(Mirror { name: mirror.name.clone(), plan, phase });
            }
            (Pause, _) => self.set_mirror(Mirror { phase: Paused, ..Mirror::clone(&mirror) }),
            (Resume, _) => self.resume(&mirror),
            (Promote, _) => self.set_mirror(Mirror { phase: Promoting, ..Mirror::clone(&mirror) }),
            (Follow { name, origin, partitions, configs, begins }, Copying) => {
                let copy = MirroredTopic { mirror: mirror.name.clone(), origin, state: CopyState::Following };
                self.follow(copy, begins, name, partitions, configs, new_id)?;
            }
            (Claim { topic, origin }, Copying)
                if self.image.topic(topic).is_some_and(|it| !it.internal)
                    && self.image.mirrors().topic(topic).is_none() =>
            {
                let claim = MirroredTopic { mirror: mirror.name.clone(), origin, state: CopyState::Claimed };
                self.emit_mirror(MirrorChange::TopicSet(topic, claim));
            }
            (Stop(topic, reason), Copying) if intake(topic) == Some(Intake::Mirror) => {
                self.set_copy_state(topic, CopyState::Stopped(reason.into()));
            }
            _ => return invalid("the mirror has changed meanwhile"),
        }
        self.finish_promotion(name);
        Ok(())
    }

    fn add_mirror(&mut self, name: &str, plan: MirrorPlan) -> Result<(), Refusal> {
        if check_topic_name(name).is_err() {
            return invalid("a mirror's name has up to 249 of a-z, A-Z, 0-9, '.', '_' and '-'");
        }
        if self.image.mirrors().all().len() >= MAX_MIRRORS {
            let message = format!("a cluster has at most {MAX_MIRRORS} mirrors: delete one");
            return Err(Refusal::new(ErrorCode::PolicyViolation, message));
        }
        self.set_mirror(Mirror { name: name.into(), plan, phase: MirrorPhase::Copying });
        Ok(())
    }

    fn resume(&mut self, mirror: &Mirror) {
        let topics = self.image.mirrors().topics_of(&mirror.name);
        let stopped = topics.filter(|(_, topic)| matches!(topic.state, CopyState::Stopped(_)));
        for topic in Vec::from_iter(stopped.map(|(id, _)| id)) {
            self.set_copy_state(topic, CopyState::Following);
        }
        self.set_mirror(Mirror { phase: MirrorPhase::Copying, ..mirror.clone() });
    }

    /// Its last topic may have been released, or deleted.
    fn finish_promotion(&mut self, name: &str) {
        let mirrors = self.image.mirrors();
        if let Some(mirror) = mirrors.get(name).filter(|it| it.phase == MirrorPhase::Promoting)
            && mirrors.topics_of(name).next().is_none()
        {
            let plan = MirrorPlan { tls: None, login: None, ..mirror.plan.clone() };
            self.set_mirror(Mirror { name: mirror.name.clone(), plan, phase: MirrorPhase::Promoted });
        }
    }

    fn follow(
        &mut self,
        copy: MirroredTopic,
        begins: bool,
        name: String,
        partitions: i32,
        mut configs: Overrides,
        new_id: impl FnOnce() -> TopicId,
    ) -> Result<(), Refusal> {
        let existing = self.image.topic_named(&name).cloned();
        let is_ours = |it: &MirroredTopic| {
            *it == copy || (begins && it.mirror == copy.mirror && it.state == CopyState::Claimed)
        };
        let Some(topic) = existing.filter(|topic| self.image.mirrors().topic(topic.id).is_some_and(is_ours))
        else {
            let configs = configs.into_iter().map(|(name, value)| (name, Some(value))).collect();
            let topic =
                self.create_topic(NewTopic { partitions, configs, ..NewTopic::named(name) }, new_id())?;
            // In the same entry, so that no client ever finds the topic open.
            self.emit_mirror(MirrorChange::TopicSet(topic.id, copy));
            return Ok(());
        };
        if partitions > topic.partitions.len() as i32 {
            self.add_partitions(NewPartitions { topic: name, count: partitions, assignments: None })?;
        }
        configs.extend(topic.configs.clone().into_iter().filter(|(name, _)| !follows_source(name)));
        self.settings.check_together(&configs)?;
        if configs != topic.configs {
            self.emit(Record::TopicConfigured { topic: topic.id, configs });
        }
        // Only now, or the topic's old settings could compact what the source keeps.
        if self.image.mirrors().topic(topic.id) != Some(&copy) {
            self.emit_mirror(MirrorChange::TopicSet(topic.id, copy));
        }
        Ok(())
    }

    fn set_mirror(&mut self, mirror: Mirror) {
        if self.image.mirrors().get(&mirror.name).is_none_or(|old| **old != mirror) {
            self.emit_mirror(MirrorChange::Set(Arc::new(mirror)));
        }
    }

    fn set_copy_state(&mut self, id: TopicId, state: CopyState) {
        if let Some(topic) = self.image.mirrors().topic(id).cloned() {
            self.emit_mirror(MirrorChange::TopicSet(id, MirroredTopic { state, ..topic }));
        }
    }

    fn emit_mirror(&mut self, change: MirrorChange) {
        self.emit(Record::MirrorChanged(Box::new(change)));
    }
}
