//! Stories for each behaviour, and a seeded simulation of whole groups.

mod classic;
mod clients;
mod consumer;
mod formats;
pub(crate) mod fuzz;
mod migration;
mod offsets;
mod requests;
mod rig;
mod simulation;
mod transactions;
