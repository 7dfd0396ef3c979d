//! What a node counts, and the text that Prometheus reads.
//!
//! Each shard counts in plain integers of its own thread, with no lock, atomic or name. Whoever wants the figures
//! sends the shard a job that copies them. All that is not a count is worked out when it is asked for.

mod counters;
mod histogram;
mod page;

pub use counters::{Counters, Requests, Volume, count};
pub use histogram::Histogram;
pub use page::{CONTENT_TYPE, Exposed, Page, expose};
