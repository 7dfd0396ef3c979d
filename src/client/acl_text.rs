//! The parts of an ACL, as people type them.

use crate::metadata::Operation;
use crate::security::{Network, principal_of};

pub fn principal(text: &str) -> Result<String, String> {
    match text.strip_prefix("User:").unwrap_or(text) {
        "" => Err("it must not be empty".into()),
        user => Ok(principal_of(user)),
    }
}

pub fn operation(text: &str) -> Result<Operation, String> {
    let word = text.trim().replace(['-', '_'], "");
    let found = Operation::ALL.iter().find(|operation| format!("{operation:?}").eq_ignore_ascii_case(&word));
    found.copied().ok_or_else(|| format!("the operations are {:?}", Operation::ALL))
}

pub fn host(text: &str) -> Result<String, String> {
    if text == "*" { Ok(text.into()) } else { text.parse::<Network>().map(|_| text.into()) }
}

/// Whether the name is a prefix, as one that ends in `*` is, and the name or the prefix.
pub fn pattern(text: &str) -> (bool, &str) {
    match text.strip_suffix('*') {
        None | Some("") => (false, text),
        Some(prefix) => (true, prefix),
    }
}
