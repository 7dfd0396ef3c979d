//! Stories for each behaviour of the coordinator.

pub(crate) mod fuzz;
mod rig;
mod stories;
