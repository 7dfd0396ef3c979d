//! Keeps a subscription's pattern to the topics that a member may describe.
//!
//! As in Kafka, the rights are those of the member whose request has the group look at the topics anew.

use std::net::IpAddr;
use std::sync::Arc;

use super::GRANTS;
use crate::api::{Call, Policy};
use crate::group::{Context, Topic, Topics};
use crate::metadata::{Operation, ResourceType};
use crate::shard::Commons;
use crate::types::TopicId;

/// A client whose rights can be worked out on its coordinator's shard. `None` has every right.
pub struct Viewer(Option<Restricted>);

struct Restricted {
    policy: Arc<Policy>,
    commons: Arc<Commons>,
    principal: String,
    host: IpAddr,
}

impl Call {
    pub(in crate::api) fn viewer(&self) -> Viewer {
        Viewer(self.rights().and_then(|_| self.visitor.identity()).map(|identity| Restricted {
            policy: self.visitor.door.policy.clone(),
            commons: self.shard.commons.clone(),
            principal: identity.principal.clone(),
            host: self.peer.ip(),
        }))
    }
}

impl Viewer {
    /// Runs a call of a coordinator, whose list of topics then has only those that the client may describe.
    pub fn within<T>(&self, cx: Context, call: impl FnOnce(Context) -> T) -> T {
        match &self.0 {
            Some(viewer) => call(Context { topics: &Visible { topics: cx.topics, viewer }, now: cx.now }),
            None => call(cx),
        }
    }
}

struct Visible<'a> {
    topics: &'a dyn Topics,
    viewer: &'a Restricted,
}

impl Topics for Visible<'_> {
    fn by_name(&self, name: &str) -> Option<Topic<'_>> {
        self.topics.by_name(name)
    }

    fn by_id(&self, id: TopicId) -> Option<Topic<'_>> {
        self.topics.by_id(id)
    }

    fn all(&self) -> Box<dyn Iterator<Item = Topic<'_>> + '_> {
        let Restricted { policy, commons, principal, host } = self.viewer;
        // The newest ACLs, since the group keeps the result until they next change.
        let image = commons.quorum.image();
        let rights = policy.config.acls.as_ref().and_then(|config| {
            GRANTS.with_borrow_mut(|grants| grants.rights(image.access(), config, principal, *host))
        });
        Box::new(self.topics.all().filter(move |topic| {
            rights.as_ref().is_none_or(|it| it.allow(Operation::Describe, ResourceType::Topic, topic.name))
        }))
    }
}
