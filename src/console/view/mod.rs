//! The parts that pages are made of. maud escapes all text; only charts, which hold none, go in as they are.

pub mod bytes;
mod chart;
mod field;
mod frame;
mod json;
mod listing;
pub mod units;
mod widgets;

pub use chart::Chart;
pub use field::{Field, PLACES, buttons};
pub use frame::{Frame, assets};
pub use listing::{Paged, matching, search_box};
pub use widgets::*;
