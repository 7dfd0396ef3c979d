//! Access control. A row of the dispatch table says what its request [`Needs`], and the request's [`Screened`] says
//! where it names resources and how a refusal looks. Handlers see only what has passed.
//!
//! A right is checked before existence, so a refusal says nothing of whether the resource is there.

mod cluster;
mod describing;
mod groups;
mod offsets;
mod topics;
mod transactions;
mod viewer;

use std::cell::RefCell;
use std::rc::Rc;

use kafka_protocol::protocol::Request;
use uuid::Uuid;

use super::audit::{CHANGES, DENIALS};
use super::{Call, Context};
use crate::metadata::{Operation, ResourceType};
use crate::security::{CLUSTER_NAME, GrantCache, Rights};
use crate::types::{ErrorCode, TopicId};
use crate::wire::TopicRef;

thread_local! {
    static GRANTS: RefCell<GrantCache> = RefCell::default();
}

#[derive(Clone, Copy, Debug)]
pub enum Needs {
    /// It may come before a login.
    Nothing,
    /// For each type of resource that the request can name, the operation that must be allowed on it.
    Rights(&'static [(Operation, ResourceType)]),
}

impl Needs {
    pub fn is_before_login(self) -> bool {
        matches!(self, Self::Nothing)
    }

    fn on(self, kind: ResourceType) -> Option<Operation> {
        let Self::Rights(rights) = self else { return None };
        rights.iter().find(|right| right.1 == kind).map(|right| right.0)
    }
}

pub trait Screened: Request {
    /// Takes out what the client may not ask. It is not called for a client with every right.
    fn screen(&mut self, pass: &Pass) -> Screening<Self::Response>;
}

type Amendment<Response> = Box<dyn FnOnce(&Pass, &mut Response)>;

pub enum Screening<Response> {
    Passed,
    Refused(Response),
    /// The handler answers what is left, and then this adds the refusals and hides what may not be seen.
    Amended(Amendment<Response>),
}

impl<Response: 'static> Screening<Response> {
    fn whole(verdict: Result<(), ErrorCode>, refuse: impl FnOnce(ErrorCode) -> Response) -> Self {
        verdict.map_or_else(|code| Self::Refused(refuse(code)), |()| Self::Passed)
    }

    fn amended(amend: impl FnOnce(&Pass, &mut Response) + 'static) -> Self {
        Self::Amended(Box::new(amend))
    }

    fn adding<T: 'static>(refusals: Vec<T>, list: fn(&mut Response) -> &mut Vec<T>) -> Self {
        if refusals.is_empty() {
            Self::Passed
        } else {
            Self::amended(move |_, response| list(response).extend(refusals))
        }
    }
}

/// Takes out the items that fail the check, and gives their refusals.
fn sift<Item, T>(
    items: &mut Vec<Item>,
    check: impl Fn(&Item) -> Result<(), ErrorCode>,
    refuse: impl Fn(&Item, i16) -> T,
) -> Vec<T> {
    let mut refusals = Vec::new();
    items.retain(|item| check(item).map_err(|code| refusals.push(refuse(item, code.code()))).is_ok());
    refusals
}

/// A connection's rights in one revision of the ACLs and users.
pub type KnownRights = RefCell<Option<(u64, Option<Rc<Rights>>)>>;

impl Context {
    /// `None` stands for every right.
    #[inline]
    pub(super) fn rights(&self) -> Option<Rc<Rights>> {
        let config = self.visitor.door.policy.config.acls.as_ref()?;
        let (view, mut known) = (self.shard.view(), self.rights.borrow_mut());
        let access = view.image.access();
        known.take_if(|(revision, _)| *revision != access.revision);
        let work_out = || match self.visitor.identity().filter(|it| it.origin.stands(access, it.user())) {
            Some(it) => {
                GRANTS.with_borrow_mut(|grants| grants.rights(access, config, &it.principal, self.peer.ip()))
            }
            None => Some(Rights::revoked(self.peer.ip())),
        };
        known.get_or_insert_with(|| (access.revision, work_out().map(Rc::new))).1.clone()
    }

    /// Waits for a change of ACLs or users that this connection has not yet heeded.
    pub(super) async fn until_rights_may_differ(&self) {
        let Some(known) = self.rights.borrow().as_ref().map(|(revision, _)| *revision) else {
            return std::future::pending().await;
        };
        self.shard.until_view(|view| view.image.access().revision != known).await;
    }

    pub(super) fn forget_rights(&self) {
        self.rights.take();
    }

    pub(super) fn log_change(&self, what: std::fmt::Arguments) {
        CHANGES.log(format_args!("by {}: {what}", self.who()));
    }
}

impl Call {
    /// The client's rights as they are now.
    #[inline]
    pub(super) fn pass(&self) -> Pass<'_> {
        Pass { call: self, rights: self.rights() }
    }

    pub(super) fn screen<R: Screened>(&self, request: &mut R) -> Screening<R::Response> {
        let pass = self.pass();
        if pass.rights.is_none() { Screening::Passed } else { request.screen(&pass) }
    }

    /// Runs a handler on what passes.
    pub(super) async fn screened<R: Screened>(
        &self,
        mut request: R,
        handle: impl AsyncFnOnce(&Call, R) -> R::Response,
    ) -> R::Response {
        match self.screen(&mut request) {
            Screening::Refused(response) => response,
            screening => self.amend(screening, handle(self, request).await),
        }
    }

    pub(super) fn amend<Response>(&self, screening: Screening<Response>, mut response: Response) -> Response {
        if let Screening::Amended(amend) = screening {
            amend(&self.pass(), &mut response);
        }
        response
    }
}

pub struct Pass<'a> {
    call: &'a Call,
    rights: Option<Rc<Rights>>,
}

impl Pass<'_> {
    /// For rights beside those that the request needs, and for hiding things. It logs nothing.
    fn may(&self, operation: Operation, kind: ResourceType, name: &str) -> bool {
        self.rights.as_ref().is_none_or(|rights| rights.allow(operation, kind, name))
    }

    fn sees_topic(&self, name: &str) -> bool {
        self.may(Operation::Describe, ResourceType::Topic, name)
    }

    /// Whether the right that the request needs on this type of resource is there. It logs nothing.
    fn has(&self, kind: ResourceType, name: &str) -> bool {
        self.call.needs.on(kind).is_some_and(|operation| self.may(operation, kind, name))
    }

    /// Narrows the authorized operations of a reply, if the client asked for them.
    fn narrow(&self, operations: &mut i32, kind: ResourceType, name: &str) {
        if let Some(rights) = self.rights.as_ref().filter(|_| *operations != i32::MIN) {
            *operations &= rights.operations(kind, name);
        }
    }

    fn require(&self, operation: Option<Operation>, kind: ResourceType, name: &str) -> Result<(), ErrorCode> {
        if self.rights.is_none() || operation.is_some_and(|operation| self.may(operation, kind, name)) {
            return Ok(());
        }
        let (operation, key) = (operation.unwrap_or(Operation::All), self.call.header.api_key);
        DENIALS.log(format_args!("{}: {key:?} needs {operation:?} on {kind:?} {name:?}", self.call.who()));
        Err(match kind {
            ResourceType::Topic => ErrorCode::TopicAuthorizationFailed,
            ResourceType::Group => ErrorCode::GroupAuthorizationFailed,
            ResourceType::TransactionalId => ErrorCode::TransactionalIdAuthorizationFailed,
            _ => ErrorCode::ClusterAuthorizationFailed,
        })
    }

    /// Requires what the request's row names for this type of resource. If it names nothing, nobody passes.
    fn check(&self, kind: ResourceType, name: &str) -> Result<(), ErrorCode> {
        self.require(self.call.needs.on(kind), kind, name)
    }

    fn topic(&self, name: &str) -> Result<(), ErrorCode> {
        self.check(ResourceType::Topic, name)
    }

    fn group(&self, id: &str) -> Result<(), ErrorCode> {
        self.check(ResourceType::Group, id)
    }

    fn transaction(&self, id: &str) -> Result<(), ErrorCode> {
        self.check(ResourceType::TransactionalId, id)
    }

    fn cluster(&self) -> Result<(), ErrorCode> {
        self.check(ResourceType::Cluster, CLUSTER_NAME)
    }

    #[inline]
    pub fn produce(&self, transactional_id: Option<&str>, topic: &TopicRef) -> Result<(), ErrorCode> {
        transactional_id.map_or(Ok(()), |id| self.transaction(id)).and_then(|()| self.topic_ref(topic))
    }

    #[inline]
    pub fn topic_ref(&self, topic: &TopicRef) -> Result<(), ErrorCode> {
        match topic {
            _ if self.rights.is_none() => Ok(()),
            TopicRef::Name(name) => self.topic(name),
            TopicRef::Id(id) => self.topic_by_id(id.0),
        }
    }

    /// An unknown id is refused here, since the handler may see newer metadata.
    fn topic_by_id(&self, id: Uuid) -> Result<(), ErrorCode> {
        self.topic(&self.call.shard.view().image.topic(TopicId(id)).ok_or(ErrorCode::UnknownTopicId)?.name)
    }

    /// For requests that name topics by id from some version on.
    fn topic_or_id(&self, name: &str, id: Uuid, ids_since: i16) -> Result<(), ErrorCode> {
        if self.call.version() >= ids_since { self.topic_by_id(id) } else { self.topic(name) }
    }

    fn sees_topic_id(&self, id: Uuid) -> bool {
        self.call.shard.view().image.topic(TopicId(id)).is_none_or(|topic| self.sees_topic(&topic.name))
    }
}
