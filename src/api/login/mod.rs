//! Who is at the other end of a connection.

mod door;
mod exchange;
mod issuer;
pub(super) mod sasl_authenticate;
pub(super) mod sasl_handshake;

use std::cell::{Cell, RefCell};
use std::fmt;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

pub use door::{Door, Policy};
use exchange::Exchange;

use super::{Call, Context, Hangup};
use crate::config::Mechanism;
use crate::security::{ANONYMOUS, Origin, principal_of};

pub struct Visitor {
    pub door: Arc<Door>,
    /// `None` until the login, on a listener that has logins.
    identity: RefCell<Option<Rc<Identity>>>,
    /// The login that is under way.
    exchange: RefCell<Option<Exchange>>,
    /// After SaslHandshake v0, the messages of the login travel without Kafka's headers.
    bare_frames: Cell<bool>,
}

pub(super) struct Identity {
    pub principal: String,
    pub origin: Origin,
    mechanism: Option<Mechanism>,
    expires: Option<Instant>,
}

impl Identity {
    pub fn user(&self) -> &str {
        self.principal.split_once(':').map_or("", |(_, user)| user)
    }
}

impl Visitor {
    /// `certified` is the user that a client's certificate names. A login takes its place.
    pub fn new(door: Arc<Door>, certified: Option<&str>) -> Self {
        let principal = certified.map_or(ANONYMOUS.into(), principal_of);
        let identity = Identity { principal, origin: Origin::Outside, mechanism: None, expires: None };
        let identity = door.sasl.is_none().then(|| identity.into()).into();
        Self { door, identity, exchange: RefCell::default(), bare_frames: Cell::new(false) }
    }

    pub fn is_known(&self) -> bool {
        self.identity.borrow().is_some()
    }

    pub fn sends_bare_frames(&self) -> bool {
        self.bare_frames.get()
    }

    /// When the login ends, unless it is renewed.
    pub(super) fn expires(&self) -> Option<Instant> {
        self.identity.borrow().as_ref()?.expires
    }

    pub(super) fn identity(&self) -> Option<Rc<Identity>> {
        self.identity.borrow().clone()
    }
}

impl Context {
    /// For the log.
    pub(super) fn who(&self) -> impl fmt::Display {
        Who(self.visitor.identity(), self.peer)
    }
}

struct Who(Option<Rc<Identity>>, SocketAddr);

impl fmt::Display for Who {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} at {}", self.0.as_ref().map_or(ANONYMOUS, |identity| &identity.principal), self.1)
    }
}

impl Call {
    /// Refuses a request that needs a login, if there is none or it has ended.
    #[inline]
    pub fn admit(&self) -> Result<(), Hangup> {
        if self.visitor.door.sasl.is_none() || self.needs.is_before_login() {
            return Ok(());
        }
        let identity = self.visitor.identity().ok_or(Hangup::NoLogin(self.header.api_key))?;
        if identity.expires.is_some_and(|end| end <= Instant::now()) {
            return Err(Hangup::LoginEnded(identity.principal.clone(), "it was not renewed in time"));
        }
        if self.rights().is_some_and(|rights| rights.is_revoked()) {
            return Err(Hangup::LoginEnded(identity.principal.clone(), "the user was deleted"));
        }
        Ok(())
    }
}
