//! Founding the cluster, registering brokers, and handing out producer ids.

use std::ops::Range;
use std::sync::Arc;

use super::Controller;
use crate::metadata::{Broker, Endpoint, Record};
use crate::types::{BrokerEpoch, ClusterId, DirectoryId, ErrorCode, NodeId, ProducerId, Refusal};

const PRODUCER_ID_BLOCK: i64 = 1000;

/// What a broker says about itself at each start.
#[derive(Clone, Debug, Default)]
pub struct Registration {
    pub endpoints: Vec<Endpoint>,
    pub rack: Option<String>,
}

impl Controller {
    /// Founds the cluster, unless it has been. `random` picks where producer ids start, so that those of
    /// mirrored clusters do not collide.
    pub fn found_cluster(&mut self, id: ClusterId, random: u32) -> Result<(), Refusal> {
        if self.image.position() == 0 {
            // Ids stay below 2^53, where tools that read them from JSON are still exact.
            self.emit(Record::ClusterFounded { id, next_producer_id: ProducerId(i64::from(random) << 20) });
        }
        let founded = self.image.cluster_id();
        if founded != id {
            let message = format!("the metadata belongs to cluster {founded}, not {id}");
            return Err(Refusal::new(ErrorCode::InconsistentClusterId, message));
        }
        Ok(())
    }

    pub fn register_broker(
        &mut self,
        id: NodeId,
        directory: DirectoryId,
        Registration { endpoints, rack }: Registration,
    ) -> Result<BrokerEpoch, Refusal> {
        // Another directory lacks the replicas that the image counts on.
        if let Some(known) = self.image.broker(id).filter(|known| known.directory != directory) {
            let message =
                format!("node {id} is registered with directory {}, not {directory}", known.directory);
            return Err(Refusal::new(ErrorCode::DuplicateBrokerRegistration, message));
        }
        let epoch = BrokerEpoch(self.image.position().cast_signed() + 1);
        self.emit(Record::BrokerRegistered(Arc::new(Broker { id, epoch, directory, endpoints, rack })));
        Ok(epoch)
    }

    /// A block of producer ids that nobody else has had or will have.
    pub fn allocate_producer_ids(&mut self) -> Range<i64> {
        let first = self.image.next_producer_id().0;
        let block = first..first + PRODUCER_ID_BLOCK;
        self.emit(Record::ProducerIdsAllocated { next: ProducerId(block.end) });
        block
    }
}
