//! Elections that an operator asks for, and the return of leaderships to preferred replicas.

use serde::{Deserialize, Serialize};

use super::{Controller, Outcomes, PartitionRef};
use crate::metadata::{Image, Partition};
use crate::types::{ErrorCode, PartitionId, Refusal};

/// The most leaderships that go back at once, so that a broker that has just returned takes its load in steps.
const RETURNS_PER_ROUND: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Election {
    /// The first replica takes over, if it is in sync.
    Preferred,
    /// An offline partition goes to any running replica, whatever that loses.
    Unclean,
}

/// Whether `Controller::tend` has work that an earlier call left or that this image brought.
pub fn needs_tending(image: &Image) -> bool {
    image.defaults().return_leaders && image.misled_partitions().len() > 0
}

impl Controller {
    /// The controller's own chores. With none to do it costs next to nothing.
    pub fn tend(&mut self) {
        self.publish_defaults();
        if needs_tending(&self.image) {
            for id in Vec::from_iter(self.image.misled_partitions().take(RETURNS_PER_ROUND)) {
                self.elect_preferred(id);
            }
        }
    }

    pub fn elect_leaders(&mut self, election: Election, partitions: Vec<PartitionRef>) -> Outcomes<()> {
        partitions.iter().map(|partition| self.elect(election, partition)).collect()
    }

    fn elect(&mut self, election: Election, asked: &PartitionRef) -> Result<(), Refusal> {
        let (id, now) = self.partition_named(asked)?;
        if !election.is_needed_by(now) {
            return Err(ErrorCode::ElectionNotNeeded.into());
        }
        let failure = match election {
            Election::Preferred => {
                self.elect_preferred(id);
                ErrorCode::PreferredLeaderNotAvailable
            }
            Election::Unclean => {
                self.revise(id, |draft, _| draft.elect_uncleanly());
                ErrorCode::EligibleLeadersNotAvailable
            }
        };
        if election.is_needed_by(self.partition_named(asked)?.1) { Err(failure.into()) } else { Ok(()) }
    }

    fn elect_preferred(&mut self, id: PartitionId) {
        self.revise(id, |draft, now| {
            if now.isr.contains(&now.preferred()) {
                draft.lead_by(now.preferred());
            }
        });
    }
}

impl Election {
    pub fn is_needed_by(self, partition: &Partition) -> bool {
        match self {
            Self::Preferred => partition.leader != partition.preferred(),
            Self::Unclean => !partition.has_leader(),
        }
    }
}
