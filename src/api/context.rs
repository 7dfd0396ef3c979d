//! What a handler knows of its connection and its request.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use super::fetch::Sessions;
use super::rights::KnownRights;
use super::throttle::Throttle;
use super::{Needs, Visitor};
use crate::config::Address;
use crate::quorum::QuorumHandle;
use crate::runtime::Signal;
use crate::shard::Shard;
use crate::wire::RequestHeader;

/// One connection.
pub struct Context {
    pub shard: Rc<Shard>,
    pub peer: SocketAddr,
    /// The name of the listener that the connection came in on.
    pub listener: String,
    /// The address of that listener, as clients should dial it.
    pub advertised: Address,
    pub visitor: Visitor,
    pub throttle: Throttle,
    pub(super) rights: KnownRights,
    pub(super) sessions: RefCell<Sessions>,
    /// Wakes the request that is waiting, if there is one.
    pub(super) signal: Arc<Signal>,
    ending: Cell<bool>,
}

impl Context {
    pub fn new(
        shard: Rc<Shard>,
        peer: SocketAddr,
        listener: String,
        advertised: Address,
        visitor: Visitor,
    ) -> Rc<Self> {
        let (throttle, rights, sessions, signal, ending) = Default::default();
        Rc::new(Self {
            shard,
            peer,
            listener,
            advertised,
            visitor,
            throttle,
            rights,
            sessions,
            signal,
            ending,
        })
    }

    /// Tells requests that wait for something to answer now.
    pub fn end(&self) {
        self.ending.set(true);
        self.signal.raise();
    }

    pub fn is_ending(&self) -> bool {
        self.ending.get()
    }

    pub(super) async fn ended(&self) {
        while !self.is_ending() {
            self.signal.raised().await;
            self.signal.lower();
        }
    }

    pub(super) fn quorum(&self) -> &QuorumHandle {
        &self.shard.commons.quorum
    }
}

/// One request of a connection.
pub struct Call {
    pub context: Rc<Context>,
    pub header: RequestHeader,
    pub(super) needs: Needs,
}

impl Call {
    pub(super) fn version(&self) -> i16 {
        self.header.version
    }
}

impl Deref for Call {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}
