//! What the handlers of group requests share.

use std::net::IpAddr;

use futures_util::{StreamExt, stream};
use kafka_protocol::messages::GroupId;

use super::Call;
use super::reply::distinct;
use crate::group::{Caller, Context, Coordinator};
use crate::types::ErrorCode;
use crate::wire::Name;

/// A [`Caller`] that can travel to another shard.
pub struct Origin {
    version: i16,
    client_id: Name,
    host: IpAddr,
}

impl Origin {
    pub fn caller(&self) -> Caller<'_> {
        Caller { version: self.version, client_id: &self.client_id, host: self.host }
    }
}

impl Call {
    pub(super) fn origin(&self) -> Origin {
        let client_id = self.header.client_id.clone().unwrap_or_default();
        Origin { version: self.version(), client_id, host: self.peer.ip().to_canonical() }
    }

    /// The answer of a group's coordinator, once it is durable, or else a refusal.
    pub(super) async fn ask_group<R: Send + 'static, T: Send + 'static>(
        &self,
        group: GroupId,
        request: R,
        answer: impl FnOnce(&mut Coordinator, Context, &R) -> T + Send + 'static,
        refuse: impl FnOnce(&R, ErrorCode) -> T + Send + 'static,
    ) -> T {
        let home = self.shard.home_of(&group).await;
        self.shard.ask_coordinator(home, request, answer, refuse).await.await
    }

    /// The same for a request about many groups.
    pub(super) async fn ask_groups<T: Send + 'static>(
        &self,
        groups: Vec<GroupId>,
        answer: impl FnOnce(&mut Coordinator, Context, &GroupId) -> T + Copy + Send + 'static,
        refuse: impl FnOnce(&GroupId, ErrorCode) -> T + Copy + Send + 'static,
    ) -> Vec<T> {
        let ask = |id: GroupId| self.ask_group(id.clone(), id, answer, refuse);
        side_by_side(distinct(groups, GroupId::clone).into_iter().map(ask)).await
    }
}

/// Waits for the answers of many groups, in order. Their writes share syncs.
pub async fn side_by_side<T>(answers: impl Iterator<Item: Future<Output = T>>) -> Vec<T> {
    /// Few enough that one request cannot take all the room between two shards.
    const AT_ONCE: usize = 64;
    stream::iter(answers).buffered(AT_ONCE).collect().await
}
