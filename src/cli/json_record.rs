//! A record as one line of JSON, which `consume` writes and `produce` reads. It loses nothing.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Write};

use base64::Engine;
use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, IgnoredAny, MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::types::{Failure, Offset, Timestamp};
use crate::wire::Record;
use crate::wire::batch::RecordHeaders;

/// The most bytes of JSON for one byte of a record, as in `\u0000`.
pub const EXPANSION: usize = 6;

/// Text is a string, and other bytes are an object, so that neither can be taken for the other.
pub struct JsonBytes<'a>(pub Cow<'a, [u8]>);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JsonHeader<'a> {
    #[serde(borrow)]
    pub key: JsonBytes<'a>,
    #[serde(borrow)]
    pub value: Option<JsonBytes<'a>>,
}

#[derive(Serialize)]
struct Written<'a> {
    partition: i32,
    offset: Offset,
    timestamp: Timestamp,
    key: Option<JsonBytes<'a>>,
    value: Option<JsonBytes<'a>>,
    #[serde(serialize_with = "write_headers")]
    headers: RecordHeaders<'a>,
}

/// A misspelt or missing `value` is refused, since a null one deletes its key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JsonRecord<'a> {
    pub partition: Option<i32>,
    #[serde(default, rename = "offset")]
    _offset: IgnoredAny,
    pub timestamp: Option<Timestamp>,
    #[serde(borrow)]
    pub key: Option<JsonBytes<'a>>,
    #[serde(borrow, deserialize_with = "Option::deserialize")]
    pub value: Option<JsonBytes<'a>>,
    #[serde(borrow, default)]
    pub headers: Vec<JsonHeader<'a>>,
}

pub fn write(out: &mut impl Write, partition: i32, record: Record<'_>) -> io::Result<()> {
    let Record { offset, timestamp, key, value, headers } = record;
    let (key, value) = (key.map(Into::into), value.map(Into::into));
    serde_json::to_writer(&mut *out, &Written { partition, offset, timestamp, key, value, headers })?;
    out.write_all(b"\n")
}

pub fn read(line: &[u8]) -> Result<JsonRecord<'_>, Failure> {
    serde_json::from_slice(line).map_err(|error| {
        Failure::new(error.to_string().replace(" at line 1 column ", " at column "))
            .help(r#"write one record on each line, as `consume --json` does: {"key":"k","value":"v"}"#)
    })
}

fn write_headers<S: Serializer>(headers: &RecordHeaders, serializer: S) -> Result<S::Ok, S::Error> {
    let headers = headers.clone();
    serializer
        .collect_seq(headers.map(|(key, value)| JsonHeader { key: key.into(), value: value.map(Into::into) }))
}

impl<'a> From<&'a [u8]> for JsonBytes<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self(bytes.into())
    }
}

impl Serialize for JsonBytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Ok(text) = str::from_utf8(&self.0) {
            return serializer.serialize_str(text);
        }
        let mut object = serializer.serialize_map(Some(1))?;
        object
            .serialize_entry("base64", &format_args!("{}", Base64Display::new(&self.0, &BASE64_STANDARD)))?;
        object.end()
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for JsonBytes<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrBase64).map(Self)
    }
}

struct TextOrBase64;

impl<'de> Visitor<'de> for TextOrBase64 {
    type Value = Cow<'de, [u8]>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(r#"a string or {"base64":"..."}"#)
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(text.as_bytes().into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(text.as_bytes().to_vec().into())
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<Self::Value, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Binary<'a> {
            #[serde(borrow)]
            base64: Cow<'a, str>,
        }
        let Binary { base64 } = Binary::deserialize(MapAccessDeserializer::new(object))?;
        let bytes = BASE64_STANDARD.decode(&*base64);
        bytes.map(Cow::Owned).map_err(|error| de::Error::custom(format_args!("bad base64: {error}")))
    }
}
