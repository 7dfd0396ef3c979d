//! `penstock completions`.

use clap_complete::Shell;

use super::output::{Stop, print};

#[derive(clap::Args)]
pub struct Args {
    /// The shell to print a script for
    shell: Shell,
}

impl Args {
    pub fn run(self) -> Result<(), Stop> {
        // The generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::command(), super::PROGRAM, &mut script);
        print(String::from_utf8_lossy(&script).trim_end())
    }
}
