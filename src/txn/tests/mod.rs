//! Stories for each behaviour of the coordinator.

mod rig;
mod stories;
