//! What the handlers of HTTP requests know of their node.

use std::net::SocketAddr;
use std::sync::Arc;

use super::watch::Watch;
use crate::api::Policy;
use crate::config::{Address, Settings};
use crate::shard::Commons;

pub struct Site {
    /// Where HTTP is bound.
    pub local: SocketAddr,
    pub https: bool,
    /// As they were at the start.
    pub settings: Settings,
    /// Where each listener for Kafka's clients is bound, and what they are told to dial.
    pub listeners: Vec<(SocketAddr, Address)>,
    pub commons: Arc<Commons>,
    pub policy: Arc<Policy>,
    pub watch: Arc<Watch>,
}
