//! Format strings for records. The letters are those of both kcat and rpk.

use std::io::{self, Write};
use std::str::FromStr;

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;

use super::json_record::JsonBytes;
use super::output::printable;
use crate::wire::Record;

pub const HELP: &str = r"Print each record in this format

%t %p %o        topic, partition, offset
%k %v           key, value (also %s); each takes {hex}, {base64} or {json}
%K %V           their sizes (also %S), and -1 for null
%T %T{iso}      timestamp in milliseconds (also %d), and as a UTC time
%h %h{NAME} %H  all headers, one header's value, their number

The escapes are \n \r \t \0 \xHH \\ \{ and %%. No line end is added.";

#[derive(Clone)]
pub struct Format(Vec<Piece>);

#[derive(Clone)]
enum Piece {
    Literal(Vec<u8>),
    Topic,
    Partition,
    Offset,
    Milliseconds,
    Time,
    Key(Encoding),
    Value(Encoding),
    KeySize,
    ValueSize,
    Headers,
    /// The value of the last header with this key.
    Header(String),
    HeaderCount,
}

#[derive(Clone, Copy)]
enum Encoding {
    Plain,
    Hex,
    Base64,
    Json,
}

/// What a format needs besides the record.
pub struct Scene<'a> {
    pub topic: &'a str,
    /// Stands for a null key or value.
    pub null: &'a str,
    pub is_terminal: bool,
}

impl Format {
    /// The value on a line, after the key if there is a separator.
    pub fn lines(key_separator: Option<&str>) -> Self {
        let key = key_separator.map(|text| [Piece::Key(Encoding::Plain), Piece::Literal(text.into())]);
        let value = [Piece::Value(Encoding::Plain), Piece::Literal("\n".into())];
        Self(key.into_iter().flatten().chain(value).collect())
    }

    pub fn write(
        &self,
        out: &mut impl Write,
        scene: &Scene,
        partition: i32,
        record: &Record,
    ) -> io::Result<()> {
        let size = |bytes: Option<&[u8]>| bytes.map_or(-1, |bytes| bytes.len() as i64);
        self.0.iter().try_for_each(|piece| match piece {
            Piece::Literal(bytes) => out.write_all(bytes),
            Piece::Topic => scene.write(out, Some(scene.topic.as_bytes()), Encoding::Plain),
            Piece::Partition => write!(out, "{partition}"),
            Piece::Offset => write!(out, "{}", record.offset),
            Piece::Milliseconds => write!(out, "{}", record.timestamp),
            Piece::Time => match jiff::Timestamp::from_millisecond(record.timestamp.0) {
                Ok(time) => write!(out, "{time:.3}"),
                Err(_) => write!(out, "@{}", record.timestamp),
            },
            Piece::Key(encoding) => scene.write(out, record.key, *encoding),
            Piece::Value(encoding) => scene.write(out, record.value, *encoding),
            Piece::KeySize => write!(out, "{}", size(record.key)),
            Piece::ValueSize => write!(out, "{}", size(record.value)),
            Piece::Headers => record.headers.clone().enumerate().try_for_each(|(nth, (key, value))| {
                out.write_all(if nth > 0 { b"," } else { b"" })?;
                scene.write(out, Some(key), Encoding::Plain)?;
                out.write_all(b"=")?;
                scene.write(out, value, Encoding::Plain)
            }),
            Piece::Header(name) => {
                let last = record.headers.clone().filter(|(key, _)| *key == name.as_bytes()).last();
                scene.write(out, last.and_then(|(_, value)| value), Encoding::Plain)
            }
            Piece::HeaderCount => write!(out, "{}", record.headers.len()),
        })
    }
}

impl Scene<'_> {
    fn write(&self, out: &mut impl Write, bytes: Option<&[u8]>, encoding: Encoding) -> io::Result<()> {
        match (encoding, bytes) {
            (Encoding::Json, _) => Ok(serde_json::to_writer(out, &bytes.map(JsonBytes::from))?),
            (_, None) => out.write_all(self.null.as_bytes()),
            (Encoding::Plain, Some(bytes)) if self.is_terminal => out.write_all(printable(bytes).as_bytes()),
            (Encoding::Plain, Some(bytes)) => out.write_all(bytes),
            (Encoding::Hex, Some(bytes)) => bytes.iter().try_for_each(|byte| {
                out.write_all(&[byte >> 4, byte & 15].map(|half| b"0123456789abcdef"[usize::from(half)]))
            }),
            (Encoding::Base64, Some(bytes)) => write!(out, "{}", Base64Display::new(bytes, &BASE64_STANDARD)),
        }
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(mut text: &str) -> Result<Self, String> {
        let mut pieces = Vec::new();
        while let Some(letter) = take_letter(&mut text) {
            let piece = match letter {
                '%' => take_field(&mut text)?,
                '\\' => Piece::Literal(vec![take_escape(&mut text)?]),
                _ => Piece::Literal(letter.to_string().into()),
            };
            match (pieces.last_mut(), piece) {
                (Some(Piece::Literal(earlier)), Piece::Literal(more)) => earlier.extend(more),
                (_, piece) => pieces.push(piece),
            }
        }
        if pieces.iter().all(|piece| matches!(piece, Piece::Literal(_))) {
            return Err(r"it prints nothing of a record: try '%o %k %v\n', or --json".into());
        }
        Ok(Self(pieces))
    }
}

fn take_letter(text: &mut &str) -> Option<char> {
    let letter = text.chars().next()?;
    *text = &text[letter.len_utf8()..];
    Some(letter)
}

fn take_escape(text: &mut &str) -> Result<u8, &'static str> {
    let byte = match take_letter(text) {
        Some('n') => Some(b'\n'),
        Some('r') => Some(b'\r'),
        Some('t') => Some(b'\t'),
        Some('0') => Some(0),
        Some(letter @ ('\\' | '{')) => Some(letter as u8),
        Some('x') => text.split_at_checked(2).and_then(|(digits, rest)| {
            *text = rest;
            u8::from_str_radix(digits, 16).ok()
        }),
        _ => None,
    };
    byte.ok_or(r"the escapes are \n \r \t \0 \xHH \\ and \{")
}

fn take_field(text: &mut &str) -> Result<Piece, String> {
    let letter = take_letter(text).ok_or("it ends in %; write %% for that sign")?;
    let mut option = None;
    if let Some(opened) = text.strip_prefix('{').filter(|_| letter != '%') {
        let (inside, rest) = opened.split_once('}').ok_or(r"a { is not closed; write \{ for that sign")?;
        (option, *text) = (Some(inside), rest);
    }
    let encoding = || match option {
        None => Ok(Encoding::Plain),
        Some("hex") => Ok(Encoding::Hex),
        Some("base64") => Ok(Encoding::Base64),
        Some("json") => Ok(Encoding::Json),
        Some(_) => Err(format!("%{letter} takes {{hex}}, {{base64}} or {{json}}")),
    };
    Ok(match (letter, option) {
        ('%', _) => Piece::Literal("%".into()),
        ('t', None) => Piece::Topic,
        ('p', None) => Piece::Partition,
        ('o', None) => Piece::Offset,
        ('T' | 'd', None) => Piece::Milliseconds,
        ('T' | 'd', Some("iso")) => Piece::Time,
        ('k', _) => Piece::Key(encoding()?),
        ('v' | 's', _) => Piece::Value(encoding()?),
        ('K', None) => Piece::KeySize,
        ('V' | 'S', None) => Piece::ValueSize,
        ('h', None) => Piece::Headers,
        ('h', Some(name)) => Piece::Header(name.into()),
        ('H', None) => Piece::HeaderCount,
        _ => {
            let option = option.map(|inside| format!("{{{inside}}}")).unwrap_or_default();
            return Err(format!(
                "%{letter}{option} is not one of %t %p %o %k %v %h %h{{NAME}} %T %T{{iso}} %K %V %H"
            ));
        }
    })
}
