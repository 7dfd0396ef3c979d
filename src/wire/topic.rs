//! How requests name a topic.

use std::fmt;
use std::ops::Deref;

use smallvec::SmallVec;

use crate::types::TopicId;

/// A string from a request. It is a copy, so that a long poll or a session does not pin the request's buffer,
/// and one of ordinary length allocates nothing.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Name(SmallVec<[u8; 64]>);

impl Name {
    #[inline]
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl From<&str> for Name {
    #[inline]
    fn from(text: &str) -> Self {
        Self(SmallVec::from_slice(text.as_bytes()))
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// Produce and Fetch name topics by id from v13. A reply must use the same kind as its request.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TopicRef {
    Name(Name),
    Id(TopicId),
}
