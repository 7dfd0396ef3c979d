//! Tells a client that has come to the wrong node where the leader is (KIP-951), which saves it a trip for metadata.

use std::collections::BTreeSet;

use super::Context;
use crate::types::{ErrorCode, NodeId};
use crate::wire::{CurrentLeader, NodeEndpoint, TopicRef};

/// The leaders that one reply names.
#[derive(Default)]
pub struct LeaderHints(BTreeSet<NodeId>);

impl LeaderHints {
    pub fn hint(
        &mut self,
        context: &Context,
        error: Option<ErrorCode>,
        topic: &TopicRef,
        index: i32,
    ) -> Option<CurrentLeader> {
        error
            .filter(|error| matches!(error, ErrorCode::NotLeaderOrFollower | ErrorCode::FencedLeaderEpoch))?;
        let view = context.shard.view();
        let state = view.topic(topic).ok()?.partition(index).filter(|state| state.has_leader())?;
        let is_in_doubt = state.leader == view.node() && error == Some(ErrorCode::NotLeaderOrFollower);
        if is_in_doubt || context.cut_off(&view).is_some() {
            return None;
        }
        self.0.insert(state.leader);
        Some(CurrentLeader { id: state.leader, epoch: state.leader_epoch })
    }

    pub fn with_endpoints<T>(self, context: &Context, finish: impl FnOnce(&[NodeEndpoint]) -> T) -> T {
        if self.0.is_empty() {
            return finish(&[]);
        }
        let view = context.shard.view();
        let found: Vec<_> = context.endpoints(&view, self.0).collect();
        let endpoints = found.iter().map(|it| NodeEndpoint {
            id: NodeId(it.id.0),
            host: &it.host,
            port: it.port as u16,
            rack: it.rack.as_deref(),
        });
        finish(&endpoints.collect::<Vec<_>>())
    }
}
