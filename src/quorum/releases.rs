//! Keeps records from nodes whose release cannot read them.
//!
//! The first mirror needs every node to speak the version of the peer protocol that came with mirrors. From then on the
//! controller lets no older one in.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;

use super::control::Control;
use crate::peer::{MIRRORS_SINCE, Purpose};
use crate::types::{ErrorCode, NodeId, Refusal};

fn too_old(message: String) -> Refusal {
    Refusal::new(ErrorCode::UnsupportedVersion, message)
}

impl Control {
    pub(super) async fn require_mirrors_everywhere(&self) -> Result<(), Refusal> {
        let mut nodes = BTreeSet::from_iter(self.membership().nodes().map(|(voter, _)| voter.node));
        nodes.remove(&self.me.node);
        let ask = |node: NodeId| async move {
            let problem = match self.dial(node, Purpose::Control).await {
                Ok((_, greeted)) if greeted.version >= MIRRORS_SINCE => return Ok(()),
                Ok(_) => "runs an older one: upgrade it",
                Err(_) => "does not answer: start it, or retire it",
            };
            Err(too_old(format!("every node must run a release with mirrors, and node {node} {problem}")))
        };
        try_join_all(nodes.into_iter().map(ask)).await.map(drop)
    }

    /// Refuses a newcomer that speaks this version, if it could not read the metadata.
    pub(super) fn check_release(&self, version: u16) -> Result<(), Refusal> {
        if version < MIRRORS_SINCE && self.image().mirrors().were_used() {
            return Err(too_old("this release cannot read the cluster's mirror records: upgrade it".into()));
        }
        Ok(())
    }
}
