//! `penstock man`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::{Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::output::{Stop, print};
use super::{PROGRAM, examples, status};
use crate::types::Failure;

#[derive(clap::Args)]
pub struct Args {
    /// Write a page for every command into this directory [default: print the program's page]
    #[arg(long, value_name = "DIR")]
    into: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<(), Stop> {
        let mut program = super::Command::command().disable_help_subcommand(true);
        program.build();
        let Some(folder) = &self.into else {
            let page = page(&program, PROGRAM).map_err(Stop::writing)?;
            return print(String::from_utf8_lossy(&page).trim_end());
        };
        let written = fs::create_dir_all(folder).and_then(|()| write_all(&program, PROGRAM, folder));
        written.map_err(|error| Failure::new(format!("cannot write to {folder:?}: {error}")).into())
    }
}

fn write_all(command: &Command, path: &str, folder: &Path) -> io::Result<()> {
    fs::write(folder.join(path.replace(' ', "-") + ".1"), page(command, path)?)?;
    command
        .get_subcommands()
        .try_for_each(|each| write_all(each, &format!("{path} {}", each.get_name()), folder))
}

/// Section by section, because the generator would run the examples together as prose.
fn page(command: &Command, path: &str) -> io::Result<Vec<u8>> {
    let (man, mut page) = (Man::new(command.clone()), Vec::new());
    let (title, release) = (path.replace(' ', "-").to_uppercase(), env!("CARGO_PKG_VERSION"));
    // Hyphenated or stretched, flags and examples could not be copied.
    let mut head = Roff::new();
    head.control("TH", [title.as_str(), "1", release, "Penstock"]).control("nh", []).control("ad", ["l"]);
    head.to_writer(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_description_section(&mut page)?;
    if let Some(more) = command.get_after_help() {
        Roff::new().control("PP", []).text([roman(more.to_string())]).to_writer(&mut page)?;
    }
    man.render_options_section(&mut page)?;
    if command.has_subcommands() {
        man.render_subcommands_section(&mut page)?;
    }
    let mut rest = Roff::new();
    rest.control("SH", ["EXAMPLES"]);
    for (comment, line) in examples::of(command, path).iter().filter_map(|example| example.split_once('\n')) {
        rest.control("TP", []).text([roman(comment.trim_start_matches("# "))]).text([bold(line)]);
    }
    rest.control("SH", ["EXIT STATUS"]);
    for (status, meaning) in status::MEANINGS.into_iter().enumerate() {
        rest.control("TP", []).text([bold(status.to_string())]).text([roman(meaning)]);
    }
    rest.to_writer(&mut page)?;
    Ok(page)
}
