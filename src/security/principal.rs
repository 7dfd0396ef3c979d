//! `ssl.principal.mapping.rules`: from a certificate's subject to a user's name.

use regex::{Captures, Regex};

use crate::types::Failure;

pub struct Mapping(Vec<Rule>);

enum Rule {
    Keep,
    Rewrite { pattern: Regex, replacement: String, recase: fn(&str) -> String },
}

impl Mapping {
    pub fn parse(rules: &str) -> Result<Self, Failure> {
        let refuse = |problem: String| {
            Failure::new(format!("ssl.principal.mapping.rules {problem}"))
                .help("write rules such as RULE:^CN=([^,]*).*$/$1/L,DEFAULT; look-around and back references are not built")
        };
        let syntax = r"\A\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,|\z)";
        let syntax = Regex::new(syntax).expect("the pattern is valid");
        let (mut parsed, mut rest) = (Vec::new(), rules.trim());
        while !rest.is_empty() {
            let rule =
                syntax.captures(rest).ok_or_else(|| refuse(format!("is malformed from {rest:?} on")))?;
            rest = &rest[rule[0].len()..];
            let Some(pattern) = rule.get(1).map(|pattern| pattern.as_str()) else {
                parsed.push(Rule::Keep);
                continue;
            };
            let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!(r"\A(?:{pattern})\z")));
            parsed.push(Rule::Rewrite {
                pattern: whole
                    .map_err(|_| refuse(format!("holds the pattern {pattern:?}, which is not valid")))?,
                replacement: rule[2].to_owned(),
                recase: match &rule[3] {
                    "L" => str::to_lowercase,
                    "U" => str::to_uppercase,
                    _ => str::to_owned,
                },
            });
        }
        Ok(Self(parsed))
    }

    /// By the first rule that matches the whole subject.
    pub fn user(&self, subject: &str) -> Option<String> {
        self.0.iter().find_map(|rule| match rule {
            Rule::Keep => Some(subject.to_owned()),
            Rule::Rewrite { pattern, replacement, recase } => {
                Some(recase(&expand(replacement, &pattern.captures(subject)?)))
            }
        })
    }
}

/// As Java does it: `$1x` is group 1 and a letter, and a backslash makes the next character plain.
fn expand(replacement: &str, groups: &Captures) -> String {
    let (mut expanded, mut rest) = (String::new(), replacement);
    while let Some(place) = rest.find(['\\', '$']) {
        let (plain, mark, after) = (&rest[..place], &rest[place..=place], &rest[place + 1..]);
        expanded.push_str(plain);
        let number = |digits: usize| {
            let number = after.get(..digits).filter(|text| text.bytes().all(|byte| byte.is_ascii_digit()))?;
            let number = number.parse().ok().filter(|&number: &usize| number < groups.len())?;
            Some((groups.get(number).map_or("", |group| group.as_str()), digits))
        };
        let named = || {
            let (name, _) = after.strip_prefix('{')?.split_once('}')?;
            Some((groups.name(name)?.as_str(), name.len() + 2))
        };
        let (text, used) = match mark {
            "$" => number(2).or_else(|| number(1)).or_else(named).unwrap_or((mark, 0)),
            _ => after
                .chars()
                .next()
                .map_or(("", 0), |letter| (&after[..letter.len_utf8()], letter.len_utf8())),
        };
        expanded.push_str(text);
        rest = &after[used..];
    }
    expanded + rest
}
