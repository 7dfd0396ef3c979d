//! A cluster as a whole: its health, plans that even it out, and the moves that carry them out.

mod health;
mod moves;
mod plan;
mod sizes;
mod survey;

pub use health::{Health, NodeState, Trouble};
pub use moves::throttle_rate;
pub use plan::{Planner, Relocation};
pub use sizes::{NewReplica, Sizes};
pub use survey::Survey;
