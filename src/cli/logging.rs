//! A node's own log, on standard error.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::EnvFilter;

/// glommio warns when it may not lock buffers, which Penstock never uses.
const DEFAULT_FILTER: &str = "info,openraft=off,glommio=error";

pub fn start(json: bool) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| DEFAULT_FILTER.into());
    let logs =
        tracing_subscriber::fmt().with_env_filter(filter).log_internal_errors(false).with_writer(stderr);
    match json {
        true => logs.json().flatten_event(true).init(),
        false => logs.with_target(false).with_ansi(stderr().is_terminal()).init(),
    }
}
