//! Liveness and readiness. Anyone may ask, so the answers name nothing.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::quorum::QuorumHandle;
use crate::types::NodeId;

#[derive(Default)]
pub struct Probes {
    serving: OnceLock<(NodeId, QuorumHandle)>,
    stopping: AtomicBool,
}

impl Probes {
    pub fn note_serving(&self, node: NodeId, quorum: QuorumHandle) {
        self.serving.get_or_init(|| (node, quorum));
    }

    pub fn note_stopping(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    /// The answer, if the path is a probe's.
    pub fn answer(&self, path: &str) -> Option<Response> {
        match path {
            "/health/live" => Some("live\n".into_response()),
            "/health/ready" => Some(match self.obstacle() {
                None => "ready\n".into_response(),
                Some(obstacle) => (StatusCode::SERVICE_UNAVAILABLE, obstacle).into_response(),
            }),
            _ => None,
        }
    }

    fn obstacle(&self) -> Option<&'static str> {
        let Some((node, quorum)) = self.serving.get() else { return Some(STARTING) };
        if self.stopping.load(Ordering::Relaxed) {
            Some("the node is stopping\n")
        } else if !*quorum.in_touch().borrow() {
            Some("the node is out of touch with a controller\n")
        } else if quorum.image().broker(*node).is_none_or(|broker| broker.is_fenced()) {
            Some("the node is fenced\n")
        } else {
            None
        }
    }
}

pub const STARTING: &str = "the node is starting\n";
