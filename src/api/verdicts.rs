//! Holds back what only the true leader may say: that a client's position or sequence is wrong.
//!
//! A consumer then resets its position, and an idempotent producer gives up. Neither request need name an epoch, so a
//! leader that was replaced during a stall or a split cannot tell from it that its own log is the one that is behind.

use super::Context;
use crate::shard::View;
use crate::types::ErrorCode;
use crate::wire::TopicRef;

impl Context {
    pub(super) fn surely_leads(&self, topic: &TopicRef, index: i32) -> bool {
        let id = self.shard.view().topic(topic).and_then(|topic| View::partition_of(topic, index));
        id.is_ok_and(|id| self.shard.surely_leads(id))
    }

    /// `code`, unless it is a verdict that this node may not give. The client then looks for the leader again.
    pub(super) fn unless_in_doubt(&self, code: ErrorCode, topic: &TopicRef, index: i32) -> ErrorCode {
        let is_verdict = matches!(code, ErrorCode::OffsetOutOfRange | ErrorCode::OutOfOrderSequenceNumber);
        if is_verdict && !self.surely_leads(topic, index) { ErrorCode::NotLeaderOrFollower } else { code }
    }
}
