//! Penstock, a Kafka-compatible event-streaming broker.
//!
//! The modules are listed in layers. Each uses only those above it; `docs/architecture.md` has the map.

// Words.
pub mod config;
pub mod types;

// Bytes.
pub mod wire;

// State.

// Rules.

// Moving parts.

// Serving.

// Program.
