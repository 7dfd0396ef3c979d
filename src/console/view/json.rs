//! Lays JSON out for reading. It is not parsed into values, so numbers and the order of keys stay as written.

use std::sync::LazyLock;

use maud::{Markup, html};
use regex::Regex;

use super::bytes::visible;

/// Deeper levels get no more indentation, so the page grows no faster than the document.
const DEEPEST: usize = 12;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[\w.+-]+|\S"#).expect("the pattern is valid")
});

pub fn is_document(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[']) && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

/// `text` must be a document.
pub fn laid_out(text: &str) -> Markup {
    let mut depth = 0usize;
    let mut new_line = |change: isize| {
        depth = depth.saturating_add_signed(change);
        format!("\n{}", "  ".repeat(depth.min(DEEPEST)))
    };
    html! {
        @for token in TOKEN.find_iter(text) {
            @match token.as_str() {
                open @ ("{" | "[") => { (open) (new_line(1)) },
                close @ ("}" | "]") => { (new_line(-1)) (close) },
                "," => { "," (new_line(0)) },
                ":" => ": ",
                key if text[token.end()..].trim_start().starts_with(':') => span.key { (visible(key)) },
                string if string.starts_with('"') => span.string { (visible(string)) },
                other => span.literal { (other) },
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_keeps_its_numbers_and_its_order() {
        let markup = laid_out(r#"{"z":12345678901234567890.10,"a" :["<,\":",{}]}"#).0;
        let text = Regex::new("<[^>]*>").unwrap().replace_all(&markup, "").replace("&quot;", "'");
        assert_eq!(text, "{\n  'z': 12345678901234567890.10,\n  'a': [\n    '&lt;,\\':',\n    {}\n  ]\n}");
    }
}
