//! Penstock, a Kafka-compatible event-streaming broker.
//!
//! The modules are listed in layers. Each uses only those above it; `docs/architecture.md` has the map.

// The fuzzer is built with the tests' rigs, but without the tests that use most of them.
#![cfg_attr(fuzzing, allow(unused))]

// Words.
pub mod config;
pub mod metrics;
pub mod types;

// Bytes.
pub mod runtime;
pub mod wire;

// State.
pub mod metadata;
pub mod storage;

// Rules.
pub mod controller;
pub mod coordination;
pub mod group;
pub mod replication;
pub mod security;
pub mod txn;

// Moving parts.
pub mod client;
pub mod partition;
pub mod peer;
pub mod quorum;

// Serving.
pub mod api;
pub mod mirror;
pub mod server;
pub mod shard;

// Program.
pub mod bench;
pub mod cli;
pub mod console;
pub mod host;
pub mod node;

#[cfg(any(test, fuzzing))]
pub mod fuzzing;
