//! What a request's address and form hold, and the addresses that pages link to.

use std::fmt::Display;
use std::str::FromStr;

use super::outcome::{Problem, Result};
use crate::client::Topic;

/// No form has as many.
const MAX_FIELDS: usize = 64;

pub struct Input {
    pub path: String,
    query: Vec<(String, String)>,
    /// Only a POST has one.
    form: Option<Vec<(String, String)>>,
}

impl Input {
    pub fn new(path: &str, query: &str, form: Option<&[u8]>) -> Result<Self> {
        let fields = |bytes: &[u8]| match memchr::memchr_iter(b'&', bytes).count() {
            ..MAX_FIELDS => {
                serde_urlencoded::from_bytes(bytes).map_err(|error| Problem::input(error.to_string()))
            }
            _ => Err(Problem::input(format!("the request has more than {MAX_FIELDS} fields"))),
        };
        Ok(Self { path: path.into(), query: fields(query.as_bytes())?, form: form.map(fields).transpose()? })
    }

    /// A field as it was sent, in the form or else in the address.
    pub fn get(&self, name: &str) -> Option<&str> {
        let mut fields = self.form.iter().flatten().chain(&self.query);
        fields.find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// The values of tick boxes or of a button. A form leaves out those that are off, so its address has no say.
    pub fn chosen(&self, name: &str) -> impl Iterator<Item = &str> {
        let fields = self.form.as_ref().unwrap_or(&self.query);
        fields.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn exact(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub fn text(&self, name: &str) -> &str {
        self.exact(name).trim()
    }

    pub fn has(&self, name: &str) -> bool {
        !self.text(name).is_empty()
    }

    /// Nothing, if the field is blank. An error names the field.
    pub fn read<T, E: Display>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<T>> {
        let text = Some(self.text(name)).filter(|text| !text.is_empty());
        text.map(parse).transpose().map_err(|error| Problem::input(format!("{name}: {error}")))
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.read(name, |text| {
            text.parse().map_err(|_| "expected a whole number, within the range that it allows")
        })
    }

    /// The items of a list with commas or spaces between them.
    pub fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        self.text(name).split([',', ' ']).filter(|item| !item.is_empty())
    }

    /// Those that the field `partitions` lists, as in `0, 4-7`, or else all.
    pub fn partitions(&self, topic: &Topic) -> Result<Vec<i32>> {
        let (mut ranges, mut indexes) = (Vec::new(), Vec::new());
        for item in self.list("partitions") {
            let (low, high) = item.split_once('-').unwrap_or((item, item));
            let range = low.parse::<i32>().ok().zip(high.parse().ok()).filter(|(low, high)| low <= high);
            let (low, high) =
                range.ok_or_else(|| Problem::input("partitions: expected a list such as 0, 4-7"))?;
            ranges.push((low, topic.partition(high)?.index));
        }
        ranges.sort_unstable();
        for (low, high) in ranges {
            indexes.extend(indexes.last().map_or(low, |&last: &i32| low.max(last + 1))..=high);
        }
        Ok(topic.select(&indexes)?)
    }

    /// A field with a `KEY=VALUE` on each line.
    pub fn pairs(&self, name: &str) -> Result<Vec<(&str, &str)>> {
        let lines = self.exact(name).lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
        let pairs = lines.map(|(line, number)| {
            let pair = line.split_once('=').map(|(key, value)| (key.trim(), value.trim()));
            pair.ok_or_else(|| Problem::input(format!("{name}: line {number} is not KEY=VALUE")))
        });
        pairs.collect()
    }

    /// This page's address, with these fields set or, by an empty value, left out.
    pub fn link(&self, changes: &[(&str, &str)]) -> String {
        let kept = self.query.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let kept = kept.filter(|(key, _)| changes.iter().all(|(changed, _)| changed != key));
        link(&self.path, &Vec::from_iter(kept.chain(changes.iter().copied())))
    }
}

pub fn link(path: &str, fields: &[(&str, &str)]) -> String {
    let fields = Vec::from_iter(fields.iter().filter(|(_, value)| !value.is_empty()));
    match serde_urlencoded::to_string(fields).unwrap_or_default() {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}

/// Any text as one part of a path.
pub fn encode(text: &str) -> String {
    let field = serde_urlencoded::to_string([("", text)]).unwrap_or_default();
    field.replacen('=', if needs_tilde(text) { "~" } else { "" }, 1)
}

pub fn decode(part: &str) -> String {
    let field = format!("={}", part.replace('&', "%26"));
    let mut fields: Vec<(String, String)> = serde_urlencoded::from_str(&field).unwrap_or_default();
    let text = fields.pop().unwrap_or_default().1;
    text.strip_prefix('~').filter(|rest| needs_tilde(rest)).unwrap_or(&text).into()
}

/// Browsers drop a part that is empty or all dots, so it gets a `~`. One that looks like the result gets
/// another, since a proxy may turn `%7E` into `~`.
fn needs_tilde(text: &str) -> bool {
    text.trim_start_matches('~').bytes().all(|byte| byte == b'.')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_is_one_part_of_a_path() {
        for name in ["orders", "", ".", "..", "~", "~.", "~~", "~a", "a/b?c=d&e#f", "50% +\r\n", "żółć"] {
            let part = encode(name);
            assert!(
                !["", ".", ".."].contains(&&*part) && !part.contains(['/', '?', '#', ';', ' ']),
                "{part}"
            );
            assert_eq!(decode(&part), name);
            assert_eq!(decode(&part.replace("%7E", "~")), name);
        }
    }
}
