//! The two kinds of error: one that a client gets in a reply, and one that a person reads.

use std::fmt;

pub use kafka_protocol::ResponseError as ErrorCode;
use serde::{Deserialize, Serialize};

/// A Kafka error code, with the cause in words for the replies that can carry one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    #[serde(with = "by_number")]
    pub code: ErrorCode,
    pub message: Option<String>,
}

mod by_number {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::ErrorCode;

    pub fn serialize<S: Serializer>(code: &ErrorCode, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_i16(code.code())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ErrorCode, D::Error> {
        Ok(ErrorCode::try_from_code(i16::deserialize(deserializer)?).unwrap_or(ErrorCode::UnknownServerError))
    }
}

impl Refusal {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: Some(message.into()) }
    }
}

impl From<ErrorCode> for Refusal {
    fn from(code: ErrorCode) -> Self {
        Self { code, message: None }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.message {
            Some(message) => f.write_str(message),
            None => self.code.fmt(f),
        }
    }
}

impl std::error::Error for Refusal {}

/// Why a command stops: the cause and, where there is one, the cure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub cause: String,
    pub help: Option<String>,
    pub kind: FailureKind,
}

/// What a script may want to tell apart. Each has its own exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    Other,
    /// Trying again later may help.
    Unavailable,
    Missing,
    Denied,
    Damaged,
}

impl Failure {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), help: None, kind: FailureKind::Other }
    }

    pub fn kind(self, kind: FailureKind) -> Self {
        Self { kind, ..self }
    }

    pub fn help(self, cure: impl Into<String>) -> Self {
        Self { help: Some(cure.into()), ..self }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error: {}", self.cause)?;
        match &self.help {
            Some(help) => write!(f, "\nhelp: {help}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Failure {}
