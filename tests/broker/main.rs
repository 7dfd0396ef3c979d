//! Tests of the real binary, from the outside. They link as one program, with a module for each area.

mod harness;

mod bad_batches;
mod bad_frames;
mod commands;
mod commits;
mod compaction;
mod connections;
mod directories;
mod failover;
mod fetching;
mod formats;
mod full_disk;
mod groups;
mod help;
mod http;
mod inspecting;
mod layers;
mod losses;
mod membership;
mod metrics;
mod mirroring;
mod pipes;
mod producing;
mod quorum;
mod replicas;
mod reshaping;
mod resources;
mod restarts;
mod retention;
mod security;
mod settings;
mod starting;
mod syncing;
mod transactions;
mod tuning;
