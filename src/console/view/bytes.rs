//! Keys, values and names, which may hold anything, made legible: as JSON, as text, or in hexadecimal.

use std::fmt::Write;

use maud::{Markup, html};

use super::json;
use super::units::size;

const PREVIEW_LETTERS: usize = 200;
const DUMP_WIDTH: usize = 16;

/// Bytes, of which only the start may be at hand.
pub struct Content<'a> {
    bytes: &'a [u8],
    length: usize,
    text: Option<&'a str>,
}

impl<'a> Content<'a> {
    pub fn new(bytes: &'a [u8], length: usize) -> Self {
        let text = match str::from_utf8(bytes) {
            // The cut may have split a letter.
            Err(error) if length > bytes.len() && error.error_len().is_none() => {
                str::from_utf8(&bytes[..error.valid_up_to()]).ok()
            }
            text => text.ok(),
        };
        let is_binary = |letter: char| letter.is_ascii_control() && !"\t\n\r\x1b".contains(letter);
        Self { bytes, length, text: text.filter(|text| !text.contains(is_binary)) }
    }

    pub fn whole(bytes: &'a [u8]) -> Self {
        Self::new(bytes, bytes.len())
    }

    /// Such as "JSON · 1.2 kB".
    pub fn summary(&self) -> String {
        let kind = self.text.map_or("binary", |text| if json::is_document(text) { "JSON" } else { "text" });
        format!("{kind} · {}", size(self.length as u64))
    }

    /// Its start, on one line.
    pub fn preview(&self) -> Markup {
        self.line(PREVIEW_LETTERS)
    }

    pub fn inline(&self) -> Markup {
        self.line(usize::MAX)
    }

    fn line(&self, letters: usize) -> Markup {
        match self.text {
            Some("") => html! { span.faint { "empty" } },
            Some(text) => html! { (visible(&String::from_iter(text.chars().take(letters)))) },
            None => html! { span.hex { (hex(&self.bytes[..self.bytes.len().min(letters / 3)])) } },
        }
    }

    pub fn in_full(&self) -> Markup {
        html! {
            @match self.text {
                Some(text) if json::is_document(text) => pre { (json::laid_out(text)) },
                Some(text) => pre { "\n" (visible(text)) },
                None => pre.dump { (dump(self.bytes)) },
            }
            @if self.length > self.bytes.len() {
                p.faint { "Only the first " (size(self.bytes.len() as u64)) " are shown." }
            }
        }
    }
}

/// A name that a client chose.
pub fn name(text: &str) -> Markup {
    html! { @if text.is_empty() { span.faint { "(no name)" } } @else { (visible(text)) } }
}

/// Spells out the letters that show as nothing, or that reorder their neighbours.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        let reorders =
            matches!(letter, '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (letter.is_control() && !"\t\n\r".contains(letter)) {
            shown.extend(letter.escape_unicode());
        } else {
            shown.push(letter);
        }
    }
    shown
}

fn hex(bytes: &[u8]) -> String {
    Vec::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))).join(" ")
}

fn dump(bytes: &[u8]) -> String {
    let mut text = String::new();
    for (number, line) in bytes.chunks(DUMP_WIDTH).enumerate() {
        let letters = line.iter().map(|&byte| if matches!(byte, b' '..=b'~') { byte as char } else { '·' });
        writeln!(text, "{:06x}  {:47}  {}", number * DUMP_WIDTH, hex(line), String::from_iter(letters)).ok();
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_told_apart() {
        let summary = |bytes: &[u8], length| Content::new(bytes, length).summary();
        assert_eq!(summary(b"{\"a\": 1}", 8), "JSON · 8 B");
        assert_eq!(summary(b"caf\xc3", 5), "text · 5 B");
        assert_eq!(summary(b"caf\xc3", 4), "binary · 4 B");
        assert_eq!(summary(b"\0\0\0\x01", 4), "binary · 4 B");
        assert_eq!(name("<b>\u{202e}").0, "&lt;b&gt;\\u{202e}");
    }
}
