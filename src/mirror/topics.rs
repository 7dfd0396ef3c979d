//! Keeps the cluster's topics in step with the source's: which there are, their partitions and their settings.

use std::collections::{BTreeMap, BTreeSet};

use super::source::{MADE_ANEW, MISSING};
use super::steward::Steward;
use crate::client::{self, Client, Setting};
use crate::config::{Overrides, Scope};
use crate::controller::MirrorRequest;
use crate::coordination::compile_pattern;
use crate::metadata::{CopyState, Image, Intake, Topic, followed, follows_source};
use crate::partition::CopyProgress;

const HOLDS_DATA: &str =
    "a topic of this name holds other records here: delete it, or leave it out of the mirror";

/// By a topic's name, why it is not copied or not up to date.
type Reasons = BTreeMap<String, String>;

/// What a topic of the source needs.
enum Step<'a> {
    Follow,
    /// There is a topic of its name here, which is of use only if it is empty.
    Inspect(&'a Topic),
    Stop(&'a Topic),
    Skip(String),
    Nothing,
}

impl Steward {
    pub(super) async fn follow_topics(
        &self,
        client: &Client,
        all: &[client::Topic],
    ) -> Result<Reasons, String> {
        let pattern = compile_pattern(&self.mirror.plan.pattern).map_err(|error| error.to_string())?;
        let (image, mut reasons) = (self.site.image(), Reasons::new());
        let ours = image.mirrors().topics_of(&self.mirror.name).filter_map(|(id, _)| image.topic(id));
        let mut unseen = BTreeSet::from_iter(ours.map(|topic| &*topic.name));
        let (mut following, mut inspected) = (Vec::new(), Vec::new());
        for theirs in all.iter().filter(|topic| !topic.internal) {
            if !unseen.remove(theirs.name.as_str()) && !pattern.is_match(theirs.name.as_bytes()) {
                continue;
            }
            match self.step_for(&image, theirs) {
                Step::Follow => following.push(theirs),
                Step::Inspect(ours) => inspected.push((ours, theirs)),
                Step::Stop(ours) => self.site.stop_topic(&self.mirror.name, ours.id, MADE_ANEW.into()).await,
                Step::Skip(reason) => drop(reasons.insert(theirs.name.clone(), reason)),
                Step::Nothing => {}
            }
        }
        reasons.extend(unseen.into_iter().map(|name| (name.to_owned(), MISSING.to_owned())));
        let mut requests = self.inspect(&image, inspected, &mut following, &mut reasons).await;
        requests.extend(self.follow(client, &image, following, &mut reasons).await?);
        let (names, requests): (Vec<_>, _) = requests.into_iter().unzip();
        for (name, outcome) in names.into_iter().zip(self.change(requests).await) {
            reasons.extend(outcome.err().map(|refusal| (name, refusal.to_string())));
        }
        Ok(reasons)
    }

    fn step_for<'a>(&self, image: &'a Image, theirs: &client::Topic) -> Step<'a> {
        let Some(ours) = image.topic_named(&theirs.name) else { return Step::Follow };
        match image.mirrors().topic(ours.id) {
            None if ours.id == theirs.id => Step::Skip("the source is this very cluster".into()),
            None => Step::Inspect(ours),
            Some(copy) if copy.mirror != self.mirror.name => {
                Step::Skip(format!("the mirror {} copies a topic of this name", copy.mirror))
            }
            Some(copy) => match copy.state {
                CopyState::Claimed => Step::Inspect(ours),
                CopyState::Following if copy.origin == theirs.id => Step::Follow,
                CopyState::Following => Step::Stop(ours),
                CopyState::Stopped(_) => Step::Nothing,
            },
        }
    }

    /// An empty topic is claimed, and becomes a copy if it is still empty once no client can write to it.
    async fn inspect<'a>(
        &self,
        image: &Image,
        topics: Vec<(&Topic, &'a client::Topic)>,
        following: &mut Vec<&'a client::Topic>,
        reasons: &mut Reasons,
    ) -> Vec<(String, MirrorRequest)> {
        let surveyed = self.site.survey_topics(image, &Vec::from_iter(topics.iter().map(|it| it.0.id))).await;
        let mut requests = Vec::new();
        for ((ours, theirs), progress) in topics.into_iter().zip(surveyed) {
            let is_claimed = image.mirrors().topic(ours.id).is_some();
            let is_empty = |it: &Option<CopyProgress>| it.as_ref().is_some_and(|it| it.is_at_rest);
            let obstacle = if progress.iter().flatten().any(|it| it.end.0 > 0) {
                Some(HOLDS_DATA)
            } else {
                (ours.partitions.len() > theirs.partitions.len())
                    .then_some("a topic of this name has more partitions here: delete it")
            };
            let request = match obstacle {
                Some(_) => is_claimed.then_some(MirrorRequest::Release(ours.id)),
                None if !progress.iter().all(is_empty) => None,
                None if is_claimed => {
                    following.push(theirs);
                    None
                }
                None => Some(MirrorRequest::Claim { topic: ours.id, origin: theirs.id }),
            };
            let reason = obstacle.unwrap_or("a topic of this name is here, and is being checked to be empty");
            reasons.insert(theirs.name.clone(), reason.into());
            requests.extend(request.map(|request| (theirs.name.clone(), request)));
        }
        requests
    }

    async fn follow(
        &self,
        client: &Client,
        image: &Image,
        topics: Vec<&client::Topic>,
        reasons: &mut Reasons,
    ) -> Result<Vec<(String, MirrorRequest)>, String> {
        let names = Vec::from_iter(topics.iter().map(|topic| topic.name.as_str()));
        let described = client.settings_of_topics(&names).await.map_err(|error| error.to_string())?;
        let defaults =
            image.settings(&self.site.commons.settings_at_start).describe_topic(&Overrides::new(), 1);
        let defaults =
            Overrides::from_iter(defaults.into_iter().filter_map(|it| Some((it.name.into(), it.value?))));
        let mut requests = Vec::new();
        for (theirs, settings) in topics.into_iter().zip(described) {
            let (name, partitions) = (theirs.name.clone(), theirs.partitions.len());
            let configs = match settings {
                Ok(settings) => overrides(settings, &defaults),
                Err(error) => {
                    reasons.insert(name, format!("its settings cannot be read: {error}"));
                    continue;
                }
            };
            let ours = image.topic_named(&name);
            let begins = ours.is_some_and(|it| image.mirrors().intake(it.id) == Intake::Claimed);
            if begins
                || ours
                    .is_none_or(|it| it.partitions.len() < partitions || followed(&it.configs).ne(&configs))
            {
                let (origin, partitions) = (theirs.id, partitions as i32);
                requests.push((
                    name.clone(),
                    MirrorRequest::Follow { name, origin, partitions, configs, begins },
                ));
            }
        }
        Ok(requests)
    }
}

/// What gives a topic here the settings that it has at the source. That includes what it inherits from its brokers
/// there: a topic that they keep for ever must not get this cluster's retention.
fn overrides(settings: Vec<Setting>, defaults: &Overrides) -> Overrides {
    let followed = settings.into_iter().filter(|setting| follows_source(&setting.name));
    let overrides = followed.filter_map(|Setting { name, value, is_own }| {
        let value = Scope::Topic.parse(&name, &value?).ok()?;
        (is_own || defaults.get(&name) != Some(&value)).then_some((name, value))
    });
    overrides.collect()
}
