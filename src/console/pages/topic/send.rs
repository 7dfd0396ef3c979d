//! The form that sends one record.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use maud::html;

use super::subpage;
use crate::client::{Acks, Outgoing, Producer};
use crate::console::input::Input;
use crate::console::outcome::{Outcome, Page, Problem, Result};
use crate::console::pages::confirmation;
use crate::console::routes::Visit;
use crate::console::view::{Field, topic_address};
use crate::types::Timestamp;
use crate::wire::Codec;

const FORMS: [(&str, &str); 4] =
    [("text", "Text"), ("hex", "Hexadecimal"), ("base64", "Base64"), ("null", "Null")];

pub async fn show(visit: &Visit<'_>, name: &str) -> Result<Page> {
    let field = |name, label| Field::new(&visit.input, name, label);
    let fields = html! {
        div.row.narrow-end {
            (field("key", "Key").blank("none").focused().line())
            (field("key-as", "Key as").choice(&FORMS[..3]))
        }
        div.row.narrow-end {
            (field("value", "Value").lines(10)) (field("value-as", "Value as").choice(&FORMS))
        }
        div.row.narrow-end {
            (field("headers", "Headers").hint("A KEY=VALUE on each line").lines(2))
            (field("partition", "Partition").blank("by the key").line())
        }
    };
    Ok(subpage(name, "Send a message", confirmation(fields, "primary", "Send", &topic_address(name))))
}

pub async fn act(visit: &Visit<'_>, name: &str) -> Result<Outcome> {
    let (input, topic) = (&visit.input, visit.client.topic(name).await?);
    let (key, value) = (bytes(input, "key")?.filter(|key| !key.is_empty()), bytes(input, "value")?);
    let headers =
        input.pairs("headers")?.into_iter().map(|(key, value)| (key.as_bytes(), Some(value.as_bytes())));
    let record = Outgoing {
        partition: input.number("partition")?,
        timestamp: Timestamp::now(),
        key: key.as_deref(),
        value: value.as_deref(),
        headers: &Vec::from_iter(headers),
    };
    let mut producer = Producer::new(&visit.client, topic, Acks::All, Codec::None).await?;
    producer.push(record)?;
    producer.flush().await?;
    Ok(Outcome::Done(topic_address(name), "Sent the message.".into()))
}

fn bytes(input: &Input, field: &str) -> Result<Option<Vec<u8>>> {
    let (text, form) = (input.exact(field), input.text(&format!("{field}-as")));
    let packed = text.replace(char::is_whitespace, "");
    let byte = |pair: &[u8]| {
        Some((char::from(pair[0]).to_digit(16)? * 16 + char::from(*pair.get(1)?).to_digit(16)?) as u8)
    };
    let bytes = match form {
        "null" => return Ok(None),
        "hex" => packed.as_bytes().chunks(2).map(byte).collect(),
        "base64" => BASE64_STANDARD.decode(packed).ok(),
        // A browser sends each line end that was typed as CRLF.
        _ => Some(text.replace("\r\n", "\n").into()),
    };
    bytes.map(Some).ok_or_else(|| Problem::input(format!("the {field} is not valid {form}")))
}
