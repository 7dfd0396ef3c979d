//! Reads the value of `sasl.jaas.config`: `MODULE FLAG NAME="VALUE" ... ;`.

use std::collections::BTreeMap;

use regex::Regex;

use super::Secret;
use crate::types::Failure;

const MODULES: [&str; 3] = [
    "org.apache.kafka.common.security.plain.PlainLoginModule",
    "org.apache.kafka.common.security.scram.ScramLoginModule",
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule",
];

/// The options of one of Kafka's own login modules. No error quotes the text, since it holds passwords.
pub fn options(text: &str) -> Result<BTreeMap<String, Secret>, Failure> {
    let word = r#"(?:"(?:\\.|[^\\"])*"|'(?:\\.|[^\\'])*'|[^\s"'=;]+)"#;
    let option = format!(r"({word})\s*=\s*({word})");
    let whole =
        format!(r"\A\s*(\S+)\s+(?i:required|requisite|sufficient|optional)((?:\s+{option})*)\s*;\s*\z");
    let [option, whole] = [option, whole].map(|pattern| Regex::new(&pattern).expect("the pattern is valid"));
    let parts = whole.captures(text).ok_or_else(|| {
        Failure::new("sasl.jaas.config is malformed")
            .help(r#"write it as MODULE required NAME="VALUE" ... ; with the semicolon"#)
    })?;
    if !MODULES.contains(&&parts[1]) {
        return Err(Failure::new("sasl.jaas.config names a login module that is not built in")
            .help(format!("use one of {}", MODULES.join(", "))));
    }
    Ok(option
        .captures_iter(&parts[2])
        .map(|each| (unquote(&each[1]), unquote(&each[2]).as_str().into()))
        .collect())
}

fn unquote(word: &str) -> String {
    if !word.starts_with(['"', '\'']) {
        return word.to_owned();
    }
    let mut letters = word[1..word.len() - 1].chars();
    std::iter::from_fn(|| match letters.next()? {
        '\\' => letters.next(),
        letter => Some(letter),
    })
    .collect()
}
