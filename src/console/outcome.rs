//! What a request comes to: a page, a step to another one, a file, or a problem.

use axum::http::StatusCode;
use maud::Markup;

use crate::client::Error;
use crate::types::{ErrorCode, Failure};

pub type Result<T> = std::result::Result<T, Problem>;

pub enum Outcome {
    Page(Page),
    /// The next page's address, and what it is to say was done.
    Done(String, String),
    /// Bytes to save under a name.
    File(String, Vec<u8>),
}

/// The entries of the navigation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Overview,
    Topics,
    Groups,
    Moves,
    Mirrors,
    Users,
    Acls,
}

pub struct Page {
    pub section: Option<Section>,
    pub title: String,
    pub head: Markup,
    /// Shown between the head and the body.
    pub problem: Option<Problem>,
    pub body: Markup,
}

impl Page {
    pub fn new(section: Section, title: impl Into<String>, head: Markup, body: Markup) -> Self {
        Self { section: Some(section), title: title.into(), head, problem: None, body }
    }

    pub fn with(self, problem: Option<Problem>) -> Self {
        Self { problem, ..self }
    }
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub status: StatusCode,
    pub cause: String,
    pub help: Option<String>,
}

impl Problem {
    pub fn new(status: StatusCode, cause: impl Into<String>) -> Self {
        Self { status, cause: cause.into(), help: None }
    }

    pub fn input(cause: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    pub fn missing(cause: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, cause)
    }

    pub fn help(self, cure: impl Into<String>) -> Self {
        Self { help: Some(cure.into()), ..self }
    }
}

impl From<Failure> for Problem {
    fn from(Failure { cause, help, .. }: Failure) -> Self {
        Self { status: StatusCode::CONFLICT, cause, help }
    }
}

/// Most of the client's own cures name flags, so those of pages are here.
impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        use ErrorCode::*;
        let cause = error.to_string();
        match (&error, error.code()) {
            (Error::NoSuchTopic(_) | Error::NoSuchGroup(_) | Error::TopicDeleted(_), _)
            | (_, Some(ResourceNotFound)) => Self::missing(cause),
            (_, Some(TopicAuthorizationFailed | GroupAuthorizationFailed | ClusterAuthorizationFailed)) => {
                Self::new(StatusCode::FORBIDDEN, cause).help(
                    "an administrator gives rights on the ACLs page; the broker's log names the missing one",
                )
            }
            (Error::GroupInUse { .. } | Error::RecordTooLarge { .. }, _)
            | (_, Some(InvalidTopicException)) => {
                Self { status: StatusCode::BAD_REQUEST, ..Failure::from(error).into() }
            }
            (Error::Unreachable { .. } | Error::Tls { .. }, _) => Self::new(StatusCode::BAD_GATEWAY, cause)
                .help(
                    "if that node is up, this one must reach it at that address, and trust its certificate",
                ),
            _ if error.is_retriable() => Self::new(StatusCode::SERVICE_UNAVAILABLE, cause),
            _ => Self::input(cause),
        }
    }
}
