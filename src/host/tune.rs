//! Applies a profile, and takes it back.
//!
//! Nothing changes until every setting is known to be writable and its old value is on disk. The saved values are
//! those from before the first profile, however many follow it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde::Serialize;

use super::machine::twin_in_bytes;
use super::profile::{assignment, statements};
use super::{Machine, Profile};
use crate::types::Failure;

const SAVED: &str = "var/lib/penstock-tune/before.conf";
const PERSISTED: &str = "etc/sysctl.d/90-penstock.conf";

#[derive(Debug, Serialize)]
pub struct Change {
    pub setting: String,
    /// None if this kernel, or this container, lacks the setting.
    pub current: Option<String>,
    /// The bytes that are in force in place of a ratio.
    pub current_bytes: Option<u64>,
    pub wanted: String,
}

pub struct Tuner {
    pub machine: Machine,
    /// What to tell someone to run who may not write.
    pub privileged_command: String,
}

impl Tuner {
    pub fn compare(&self, profile: Profile) -> Vec<Change> {
        profile.settings().map(|(name, value)| self.change(name, value)).collect()
    }

    pub fn is_in_force(&self, profile: Profile) -> bool {
        let changes = self.compare(profile);
        let mut known =
            changes.iter().filter_map(|change| Some((change.current.as_ref()?, change))).peekable();
        known.peek().is_some() && known.all(|(current, change)| *current == change.wanted)
    }

    /// The file that sets a profile at each boot, if there is one.
    pub fn persisted(&self) -> Option<PathBuf> {
        Some(self.machine.path(PERSISTED)).filter(|path| path.exists())
    }

    pub fn apply(&self, profile: Profile, persist: bool) -> Result<Vec<Change>, Failure> {
        let changes = self.compare(profile);
        if changes.iter().all(|change| change.current.is_none()) {
            let folder = self.machine.path("proc/sys");
            return Err(Failure::new(format!("{folder:?} has none of the profile's settings")));
        }
        self.check_writable(&changes)?;
        self.save(&changes)?;
        if persist {
            self.replace(&self.machine.path(PERSISTED), profile.text())?;
        }
        self.write(&changes)?;
        Ok(changes)
    }

    /// Empty if no profile was applied.
    pub fn revert(&self) -> Result<Vec<Change>, Failure> {
        let changes = Vec::from_iter(self.saved()?.iter().map(|(name, value)| self.change(name, value)));
        self.check_writable(&changes)?;
        self.remove(PERSISTED)?;
        self.write(&changes)?;
        self.remove(SAVED)?;
        Ok(changes)
    }

    fn change(&self, name: &str, wanted: &str) -> Change {
        Change {
            setting: name.to_owned(),
            current: self.machine.setting(name),
            current_bytes: self.machine.in_bytes(name).map(|(_, bytes)| bytes),
            wanted: wanted.to_owned(),
        }
    }

    fn due<'a>(&self, changes: &'a [Change]) -> impl Iterator<Item = (PathBuf, &'a str)> {
        let due =
            changes.iter().filter(|change| change.current.as_ref().is_some_and(|now| *now != change.wanted));
        due.map(|change| (self.machine.setting_path(&change.setting), change.wanted.as_str()))
    }

    fn check_writable(&self, changes: &[Change]) -> Result<(), Failure> {
        self.due(changes).try_for_each(|(path, _)| {
            File::options().write(true).open(&path).map(drop).map_err(|error| self.refused(&path, &error))
        })
    }

    fn write(&self, changes: &[Change]) -> Result<(), Failure> {
        self.due(changes).try_for_each(|(path, value)| {
            fs::write(&path, format!("{value}\n")).map_err(|error| {
                Failure::new(format!("the kernel refused {value:?} for {path:?}: {error}")).help(format!(
                    "the old values are in {:?}, for `penstock tune revert`",
                    self.machine.path(SAVED)
                ))
            })
        })
    }

    fn save(&self, changes: &[Change]) -> Result<(), Failure> {
        let mut saved = self.saved()?;
        for Change { setting, current, .. } in changes {
            let twin = twin_in_bytes(setting);
            if saved.iter().any(|(name, _)| name == setting || Some(name) == twin.as_ref()) {
                continue;
            }
            let in_bytes = self.machine.in_bytes(setting).map(|(name, bytes)| (name, bytes.to_string()));
            saved.extend(in_bytes.or_else(|| Some((setting.clone(), current.clone()?))));
        }
        let lines = Vec::from_iter(saved.iter().map(|(name, value)| format!("{name} = {value}\n"))).concat();
        self.replace(&self.machine.path(SAVED), &format!("# What `penstock tune revert` restores.\n{lines}"))
    }

    fn saved(&self) -> Result<Vec<(String, String)>, Failure> {
        let path = self.machine.path(SAVED);
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read.map_err(|error| Failure::new(format!("cannot read {path:?}: {error}")))?,
        };
        let parse = |line: &str| match assignment(line) {
            Some((name, value)) if is_tuned(name) => Ok((name.to_owned(), value.to_owned())),
            _ => Err(Failure::new(format!("{path:?} has a line that no profile saves: {line:?}"))
                .help("correct the line, or remove it")),
        };
        statements(&text).map(parse).collect()
    }

    /// A crash leaves the old file or the new one.
    fn replace(&self, path: &Path, text: &str) -> Result<(), Failure> {
        let (folder, draft) = (path.parent().unwrap_or(path), path.with_extension("new"));
        let attempt = || -> io::Result<()> {
            fs::create_dir_all(folder)?;
            let mut file = File::create(&draft)?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, path)?;
            File::open(folder)?.sync_all()
        };
        attempt().map_err(|error| self.refused(path, &error))
    }

    fn remove(&self, file: &str) -> Result<(), Failure> {
        let path = self.machine.path(file);
        if path.exists() {
            fs::remove_file(&path).map_err(|error| self.refused(&path, &error))
        } else {
            Ok(())
        }
    }

    fn refused(&self, path: &Path, error: &io::Error) -> Failure {
        let (failure, command) =
            (Failure::new(format!("cannot write {path:?}: {error}")), &self.privileged_command);
        match error.kind() {
            ErrorKind::PermissionDenied => failure.help(format!("run `{command}`")),
            ErrorKind::ReadOnlyFilesystem => failure.help(format!("outside any container, run `{command}`")),
            _ => failure,
        }
    }
}

fn is_tuned(name: &str) -> bool {
    let mut all = Profile::value_variants().iter().flat_map(|profile| profile.settings());
    all.any(|(tuned, _)| tuned == name || twin_in_bytes(tuned).as_deref() == Some(name))
}
