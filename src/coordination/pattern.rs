//! The regular expressions that clients send.

use regex::bytes::{Regex, RegexBuilder};

/// The memory that a compiled regex may take.
const MAX_COMPILED_REGEX_BYTES: usize = 1 << 20;

/// Compiles a pattern in RE2's syntax, to match whole names. Those are ASCII, which keeps classes like `\w` small.
pub fn compile_pattern(pattern: &str) -> Result<Regex, regex::Error> {
    let build =
        |text: &str| RegexBuilder::new(text).unicode(false).size_limit(MAX_COMPILED_REGEX_BYTES).build();
    let pattern = expand_quotes(pattern);
    // On its own first, or `a)|(b` would pass by closing the brackets around it.
    build(&pattern)?;
    build(&format!(r"\A(?:{pattern})\z"))
}

/// Rewrites `\Q...\E`, which Java's `Pattern.quote` produces and the regex crate lacks.
fn expand_quotes(mut rest: &str) -> String {
    let mut expanded = String::with_capacity(rest.len());
    while let Some((plain, escaped)) = rest.split_once('\\') {
        expanded.push_str(plain);
        if let Some(quoted) = escaped.strip_prefix('Q') {
            let (literal, after) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            expanded.push_str(&regex::escape(literal));
            rest = after;
        } else {
            let mut after = escaped.chars();
            expanded.push('\\');
            expanded.extend(after.next());
            rest = after.as_str();
        }
    }
    expanded + rest
}
