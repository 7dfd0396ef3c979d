//! The result of one of `doctor`'s checks.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    /// A broker runs, but slower or less safely than it could.
    Warn,
    /// A broker does not start.
    Fail,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub verdict: Verdict,
    pub found: String,
    pub advice: Option<String>,
}

impl Finding {
    pub(super) fn new(check: &'static str, found: impl Into<String>) -> Self {
        Self { check, verdict: Verdict::Ok, found: found.into(), advice: None }
    }

    pub(super) fn warn_if(self, is_poor: bool, advice: &str) -> Self {
        if is_poor { Self { verdict: Verdict::Warn, advice: Some(advice.to_owned()), ..self } } else { self }
    }

    pub(super) fn fail(self, advice: impl Into<String>) -> Self {
        Self { verdict: Verdict::Fail, advice: Some(advice.into()), ..self }
    }
}
