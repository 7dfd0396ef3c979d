//! How the program ends after a failure: what it says, and its exit status.

use std::io::{self, Write};
use std::process::ExitCode;

use super::output::printable;
use crate::types::{Failure, FailureKind};

/// Of each exit status, from 0.
pub const MEANINGS: [&str; 7] = [
    "Success, or the output's reader has closed it",
    "Any other failure, or a check did not pass",
    "Wrong usage",
    "The cluster did not answer, or could not serve the request in time",
    "The topic, partition, group, transaction, mirror, user, ACL or directory does not exist",
    "TLS or the login failed, or a right is missing",
    "Damaged data was found",
];

pub fn report(failure: &Failure) -> ExitCode {
    let text = match failure {
        // Scripts that poll for a broker log this many times over.
        Failure { kind: FailureKind::Unavailable, cause, help: Some(help) } => {
            format!("error: {cause}; {help}")
        }
        _ => failure.to_string(),
    };
    // The cause may quote a broker. If standard error is closed too, only the status is left to tell.
    let lines: Vec<_> = text.lines().map(|line| printable(line.as_bytes())).collect();
    writeln!(io::stderr(), "{}", lines.join("\n")).ok();
    ExitCode::from(code(failure.kind))
}

pub fn code(kind: FailureKind) -> u8 {
    match kind {
        FailureKind::Other => 1,
        FailureKind::Unavailable => 3,
        FailureKind::Missing => 4,
        FailureKind::Denied => 5,
        FailureKind::Damaged => 6,
    }
}
