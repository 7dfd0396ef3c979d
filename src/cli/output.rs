//! Standard output: tables for people and JSON for scripts.

use std::collections::BTreeSet;
use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use comfy_table::{Table, presets};
use rustix::event::{PollFd, PollFlags, poll};
use serde::Serialize;

use crate::client;
use crate::types::Failure;
pub use crate::types::counted;

/// Why a command ends early.
pub enum Stop {
    Failed(Failure),
    /// No more output is wanted, as when `head` closes the pipe. That is no failure.
    Enough,
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<client::Error> for Stop {
    fn from(error: client::Error) -> Self {
        Self::Failed(error.into())
    }
}

impl Stop {
    pub fn writing(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::Enough,
            _ => Failure::new(format!("cannot write the output: {error}")).into(),
        }
    }
}

/// Ends when the reader of the output has gone, though nothing is being written. A file has no reader to watch.
pub async fn output_closed() {
    // With no events asked for, only an error or a hang-up ends the wait.
    let watch =
        || rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&io::stdout(), PollFlags::empty())], None));
    if !matches!(tokio::task::spawn_blocking(watch).await, Ok(Ok(_))) {
        std::future::pending().await
    }
}

pub fn print(text: impl Display) -> Result<(), Stop> {
    writeln!(io::stdout(), "{text}").map_err(Stop::writing)
}

pub fn print_json(value: &impl Serialize) -> Result<(), Stop> {
    print(serde_json::to_string(value).map_err(|error| Stop::writing(error.into()))?)
}

/// Aligned columns without borders, so that `grep` and `awk` work on them.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(cell.as_bytes()))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// A name and its value on each line.
pub fn named_values<'a>(rows: impl IntoIterator<Item = (&'a str, String)>) -> String {
    table(rows.into_iter().map(|(name, value)| [name.to_owned(), value]))
}

pub fn print_table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<(), Stop> {
    print(table(std::iter::once(header.map(str::to_owned)).chain(rows)))
}

/// The items with commas between them. A cell is never blank, so that columns can be counted.
pub fn cell(items: impl IntoIterator<Item = impl ToString>) -> String {
    let cell = items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",");
    if cell.is_empty() { "-".to_owned() } else { cell }
}

pub fn print_deleted(noun: &str, names: &BTreeSet<String>, json: bool) -> Result<(), Stop> {
    if json {
        return print_json(&serde_json::json!({ "deleted": names }));
    }
    names.iter().try_for_each(|name| print(format!("Deleted {noun} {name:?}.")))
}

/// The bytes as text that a terminal shows and does not obey.
pub fn printable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for letter in chunk.valid().chars() {
            if letter.is_control() && letter != '\t' {
                text.extend(letter.escape_debug());
            } else {
                text.push(letter);
            }
        }
        write!(text, "{}", chunk.invalid().escape_ascii()).ok();
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_no_control_codes() {
        assert_eq!(printable(b"caf\xc3\xa9 \x1b[2J\r\n\xff\"\\"), r#"café \u{1b}[2J\r\n\xff"\"#);
        assert_eq!(table([["a\nb".into(), "1".into()], ["c".into(), "2".into()]]), "a\\nb  1\nc     2");
    }
}
