//! Puts the examples of `examples.txt` into `--help`. Each goes to the commands that it runs.

use std::fmt::Write;

use clap::Command;

const ALL: &str = include_str!("examples.txt");

/// The file opens with this many for the program as a whole.
const FIRST_STEPS: usize = 4;

/// Each is a comment and a command line. `path` is how `command` is typed, such as `penstock topic`.
pub fn of(command: &Command, path: &str) -> Vec<&'static str> {
    let all = || ALL.trim_end().split("\n\n");
    let running = |path: String| {
        all().filter(move |example| {
            let after = |(at, _): (usize, &str)| &example[at + path.len()..];
            example.match_indices(&path).map(after).any(|rest| rest.is_empty() || rest.starts_with(' '))
        })
    };
    if !path.contains(' ') {
        all().take(FIRST_STEPS).collect()
    } else if command.has_subcommands() {
        let first = |each: &Command| running(format!("{path} {}", each.get_name())).next();
        command.get_subcommands().filter_map(first).collect()
    } else {
        running(path.to_owned()).collect()
    }
}

/// Adds them below the command's own last words, and likewise for all commands under it.
pub fn add(command: Command, path: &str) -> Command {
    let (heading, dim) = (*command.get_styles().get_header(), clap::builder::styling::Style::new().dimmed());
    let mut text = command.get_after_help().map(|own| format!("{own}\n\n")).unwrap_or_default();
    write!(text, "{heading}Examples:{heading:#}").ok();
    for (comment, line) in of(&command, path).iter().filter_map(|example| example.split_once('\n')) {
        write!(text, "\n  {dim}{comment}{dim:#}\n  {line}").ok();
    }
    command.after_help(text).mut_subcommands(|each| {
        let path = format!("{path} {}", each.get_name());
        add(each, &path)
    })
}
