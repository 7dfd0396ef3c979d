//! Penstock, a Kafka-compatible event-streaming broker.
//!
//! The modules are listed in layers. Each uses only those above it; `docs/architecture.md` has the map.

// Words.
pub mod config;
pub mod types;

// Bytes.
pub mod runtime;
pub mod wire;

// State.
pub mod metadata;
pub mod storage;

// Rules.
pub mod controller;

// Moving parts.
pub mod client;
pub mod quorum;

// Serving.

// Program.
pub mod bench;
pub mod cli;
