//! `penstock tune`.

use std::path::PathBuf;

use clap::ValueEnum;
use serde_json::json;

use super::output::{Stop, print, print_json, print_table};
use crate::host::{Change, Machine, Profile, Tuner};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Use /proc/sys, /etc and /var under this directory
    #[arg(long, global = true, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the profiles
    List,
    /// Set the current values beside a profile's
    Show {
        profile: Profile,
        /// Print the profile's sysctl.d file, with the reason for each value
        #[arg(long, conflicts_with = "json")]
        file: bool,
    },
    /// Save the current values, and set a profile's
    Apply {
        profile: Profile,
        /// Also set them at each boot, from /etc/sysctl.d
        #[arg(long)]
        persist: bool,
    },
    /// Restore the values from before the first `apply`, and remove a persisted profile
    Revert,
}

impl Args {
    pub fn run(self) -> Result<(), Stop> {
        let tuner = Tuner { machine: Machine::under(&self.root), privileged_command: under_sudo() };
        match self.action {
            Action::List => self.list(&tuner),
            Action::Show { profile, file: true } => print(profile.text().trim_end()),
            Action::Show { profile, .. } => {
                self.report(&tuner.compare(profile), ["CURRENT", "PROFILE"], None)
            }
            Action::Apply { profile, persist } => {
                let changes = tuner.apply(profile, persist)?;
                let lasts = match tuner.persisted() {
                    Some(file) if persist => format!("and {file:?} sets it at each boot"),
                    Some(file) => format!("until the next boot, when {file:?} applies again"),
                    None => "until the next boot".to_owned(),
                };
                let name = profile.name();
                let summary =
                    format!("Applied {name}, {lasts}. Restart the broker, which sizes itself at start.");
                self.report(&changes, ["WAS", "NOW"], Some(&summary))
            }
            Action::Revert => match &tuner.revert()?[..] {
                [] if !self.json => print("No saved values to restore."),
                changes => self.report(changes, ["WAS", "NOW"], Some("Restored the saved values.")),
            },
        }
    }

    fn list(&self, tuner: &Tuner) -> Result<(), Stop> {
        let all = Profile::value_variants().iter();
        let all = all.map(|&profile| (profile.name(), tuner.is_in_force(profile), profile.purpose()));
        if self.json {
            let all = all
                .map(|(name, active, purpose)| json!({ "name": name, "active": active, "purpose": purpose }));
            return print_json(&Vec::from_iter(all));
        }
        let rows = all.map(|(name, active, purpose)| [name, if active { "yes" } else { "no" }, purpose]);
        print_table(["PROFILE", "ACTIVE", "PURPOSE"], rows.map(|row| row.map(str::to_owned)))
    }

    fn report(&self, changes: &[Change], [old, new]: [&str; 2], summary: Option<&str>) -> Result<(), Stop> {
        if self.json {
            return print_json(&changes);
        }
        let row = |change: &Change| {
            let (current, wanted) = match (&change.current, change.current_bytes) {
                (None, _) => ("absent".to_owned(), "skipped".to_owned()),
                (_, Some(bytes)) => (format!("{bytes} bytes"), change.wanted.clone()),
                (Some(current), None) => (current.clone(), change.wanted.clone()),
            };
            [change.setting.clone(), current, wanted]
        };
        print_table(["SETTING", old, new], changes.iter().map(row))?;
        summary.map_or(Ok(()), |summary| print(format!("\n{summary}")))
    }
}

/// This command line, for a shell. It names the program by its whole path, since sudo has a PATH of its own.
fn under_sudo() -> String {
    let program = std::env::current_exe().unwrap_or_else(|_| "penstock".into()).into_os_string();
    let words = std::iter::once(program).chain(std::env::args_os().skip(1));
    format!("sudo {}", Vec::from_iter(words.map(|word| quoted(&word.to_string_lossy()))).join(" "))
}

fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_./=".contains(letter));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
