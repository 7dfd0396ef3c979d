//! Passwords and keys, and the files that hold them.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::config::setting::PEM_BEGIN;
use crate::types::Failure;

/// The system's whole list of authorities is a fifth of this.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Text that no log line or error can show by accident.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// A file of one line. Its line ending and byte order mark are not part of the secret.
    pub fn read(path: &Path) -> Result<Self, Failure> {
        Self::from_line(&read_small_file(path)?)
            .map_err(|problem| Failure::new(format!("{path:?} {problem}")))
    }

    pub fn from_line(bytes: &[u8]) -> Result<Self, &'static str> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        match text.trim_end_matches(['\r', '\n']) {
            _ if malformed => Err("is not UTF-8"),
            "" => Err("is empty"),
            line if line.contains('\n') => Err("has more than one line"),
            line => Ok(line.into()),
        }
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

/// Where certificates or a key come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pem {
    File(PathBuf),
    Inline { setting: &'static str, text: Secret },
}

impl Pem {
    pub fn read(&self) -> Result<Vec<u8>, Failure> {
        match self {
            Self::File(path) => read_small_file(path),
            Self::Inline { text, .. } => Ok(text.expose().into()),
        }
    }
}

impl fmt::Display for Pem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "{path:?}"),
            Self::Inline { setting, .. } => f.write_str(setting),
        }
    }
}

pub fn read_small_file(path: &Path) -> Result<Vec<u8>, Failure> {
    if path.to_string_lossy().contains(PEM_BEGIN) {
        return Err(Failure::new("PEM text is given in place of a file's name")
            .help("save it as a file, and name that"));
    }
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    let cause = match read {
        Ok(count) if count as u64 <= MAX_FILE_BYTES => return Ok(bytes),
        Ok(_) => "it is larger than 1 MiB".into(),
        Err(error) => error.to_string(),
    };
    Err(Failure::new(format!("cannot read {path:?}: {cause}"))
        .help("check the path, and who may read the file"))
}
