//! `penstock doctor`.

use std::path::PathBuf;

use super::output::{Stop, counted, print, print_json, table};
use crate::host::{Machine, Verdict, examine};
use crate::types::Failure;

#[derive(clap::Args)]
#[command(after_help = "Run it as the broker's user, and inside its container or service.")]
pub struct Args {
    /// Where the broker keeps its data, or will
    #[arg(long, value_name = "DIR", default_value = "./penstock-data")]
    data_dir: PathBuf,
    /// Read the kernel's settings, swap and cgroups from /proc and /sys under this directory
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<(), Stop> {
        if !self.root.join("proc/sys").is_dir() {
            return Err(Failure::new(format!("{:?} has no proc/sys", self.root)).into());
        }
        let findings = examine(&Machine::under(self.root), &self.data_dir);
        let rows = findings.iter().flat_map(|finding| {
            let verdict = format!("{:?}", finding.verdict).to_lowercase();
            let advice = finding.advice.clone().map(|advice| [String::new(), String::new(), advice]);
            std::iter::once([verdict, finding.check.to_owned(), finding.found.clone()]).chain(advice)
        });
        let printed = if self.json { print_json(&findings) } else { print(table(rows)) };
        match findings.iter().filter(|finding| finding.verdict == Verdict::Fail).count() {
            0 => printed,
            failed => Err(Failure::new(format!("{} failed", counted(failed as u64, "check"))).into()),
        }
    }
}
