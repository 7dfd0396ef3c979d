//! What every command has: examples that parse, `--json`, a manual page and completions.

use std::process::Command as Process;

use clap::Command;
use regex::Regex;

/// They print a shell's or a typesetter's language.
const WITHOUT_JSON: [&str; 2] = ["penstock completions", "penstock man"];

/// Every command, with the words that name it.
fn commands() -> Vec<(String, Command)> {
    let mut program = penstock::cli::command().disable_help_subcommand(true);
    program.build();
    let (mut found, mut waiting) = (Vec::new(), vec![("penstock".to_owned(), program)]);
    while let Some((path, command)) = waiting.pop() {
        waiting.extend(command.get_subcommands().map(|it| (format!("{path} {}", it.get_name()), it.clone())));
        found.push((path, command));
    }
    assert!(found.len() > 40);
    found
}

fn printed(words: &str) -> String {
    let output =
        Process::new(env!("CARGO_BIN_EXE_penstock")).args(words.split(' ').skip(1)).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{words}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// The words of each run of `penstock` in some lines for a shell.
fn invocations(text: &str) -> Vec<Vec<&str>> {
    let (run, word) =
        (Regex::new(r"\bpenstock ('[^']*'|[^|<>\n])*").unwrap(), Regex::new(r"'[^']*'|\S+").unwrap());
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let runs = lines.flat_map(|line| run.find_iter(line));
    runs.map(|run| word.find_iter(run.as_str()).map(|word| word.as_str().trim_matches('\'')).collect())
        .collect()
}

#[track_caller]
fn assert_parses(words: &[&str]) {
    if let Err(error) = penstock::cli::command().try_get_matches_from(words) {
        panic!("{words:?}: {error}");
    }
}

#[test]
fn no_flags_conflict() {
    penstock::cli::command().debug_assert();
}

#[test]
fn every_help_has_an_example_of_its_command_and_each_example_parses() {
    for (path, _) in commands() {
        let help = printed(&format!("{path} --help"));
        let examples = invocations(help.split_once("Examples:").unwrap().1);
        assert!(examples.iter().any(|words| words.join(" ").starts_with(&path)), "{path} has no example");
        examples.iter().for_each(|words| assert_parses(words));
    }
}

#[test]
fn the_examples_in_the_manual_parse() {
    let blocks = include_str!("../../docs/commands.md").split("```sh\n").skip(1);
    let examples = Vec::from_iter(blocks.flat_map(|block| invocations(block.split_once("```").unwrap().0)));
    assert!(examples.len() > 20);
    examples.iter().for_each(|words| assert_parses(words));
}

#[test]
fn every_command_takes_json() {
    for (path, command) in commands().iter().filter(|(_, command)| !command.has_subcommands()) {
        let takes_json = command.get_arguments().any(|flag| flag.get_long() == Some("json"));
        assert_eq!(takes_json, !WITHOUT_JSON.contains(&path.as_str()), "{path}");
    }
}

#[test]
fn every_command_has_a_manual_page() {
    let folder = tempfile::tempdir().unwrap();
    printed(&format!("penstock man --into {}", folder.path().display()));
    let page =
        |path: &str| std::fs::read_to_string(folder.path().join(path.replace(' ', "-") + ".1")).unwrap();
    for (path, _) in commands() {
        let text = page(&path).replace("\\-", "-");
        assert!(text.split_once(".SH EXAMPLES").unwrap().1.contains(&path), "{text}");
    }
    assert_eq!(printed("penstock man"), page("penstock"));
}

#[test]
fn bash_completes_commands_flags_and_values() {
    for (typed, expected) in
        [("topic add", "add-partitions"), ("consume t --fol", "--follow"), ("produce t --input j", "json")]
    {
        let script = format!(
            r#"source <("$0" completions bash); COMP_WORDS=(penstock {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
               _penstock penstock "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        let output =
            Process::new("bash").args(["-c", &script, env!("CARGO_BIN_EXE_penstock")]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), expected, "{output:?}");
    }
}
