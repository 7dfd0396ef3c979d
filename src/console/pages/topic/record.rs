//! One record: as a row of the browser, on a page of its own, and as a file.

use std::time::Duration;

use maud::{Markup, html};

use super::subpage;
use crate::client::{Direction, Found, Search};
use crate::console::outcome::{Outcome, Problem, Result};
use crate::console::routes::Visit;
use crate::console::view::bytes::Content;
use crate::console::view::units::time;
use crate::console::view::{card, facts, topic_address};
use crate::types::{Offset, counted};

const CLIP: usize = 1 << 20;
const TIME: &str = "%F %T%.3f";

fn address(topic: &str, found: &Found) -> String {
    format!("{}/messages/{}/{}", topic_address(topic), found.partition, found.offset)
}

fn content(part: &Option<(Vec<u8>, usize)>) -> Option<Content<'_>> {
    part.as_ref().map(|(bytes, length)| Content::new(bytes, *length))
}

fn preview(content: Option<Content>) -> Markup {
    content.map_or_else(|| html! { span.faint { "null" } }, |content| content.preview())
}

pub fn row(topic: &str, found: &Found) -> Markup {
    html! {
        details {
            summary.columns {
                time { (time(found.timestamp, TIME)) }
                span.number { (found.partition) }
                span.number.offset { (found.offset) }
                code.clip { (preview(content(&found.key))) }
                code.clip { (preview(content(&found.value))) }
            }
            div.record { (parts(topic, found)) a href=(address(topic, found)) { "Open this message" } }
        }
    }
}

fn parts(topic: &str, found: &Found) -> Markup {
    let part = |title: &str, content: Option<Content>| {
        html! {
            @if let Some(content) = content {
                h3 {
                    (title) span.faint { (content.summary()) }
                    a href={ (address(topic, found)) "?download=" (title.to_lowercase()) } { "Download" }
                }
                (content.in_full())
            }
        }
    };
    html! {
        (part("Key", content(&found.key)))
        @if !found.headers.is_empty() || found.headers_left_out > 0 {
            h3 { "Headers" }
            dl.headers {
                @for (key, value) in &found.headers {
                    dt { (Content::whole(key).inline()) }
                    dd {
                        @if let Some(value) = value {
                            (Content::whole(value).inline())
                        } @else {
                            (preview(None))
                        }
                    }
                }
            }
            @if found.headers_left_out > 0 {
                p.faint { "Too long to show: " (counted(found.headers_left_out as u64, "header")) "." }
            }
        }
        (part("Value", content(&found.value)))
        @if found.value.is_none() { h3 { "Value" span.faint { "null, a tombstone" } } }
    }
}

pub async fn show(visit: &Visit<'_>, name: &str, index: &str, offset: &str) -> Result<Outcome> {
    let missing = || Problem::missing(format!("partition {index} has no message at offset {offset}"));
    let (index, offset) = index.parse().ok().zip(offset.parse().ok().map(Offset)).ok_or_else(missing)?;
    let (topic, download) = (visit.client.topic(name).await?, visit.input.text("download"));
    let extents = visit.client.extents(&topic, &[index]).await?.into_iter();
    let search = Search {
        ranges: extents
            .map(|(index, (start, end))| (index, start.max(offset)..end.min(offset + 1)))
            .collect(),
        direction: Direction::OldestFirst,
        filter: None,
        page: 1,
        clip: if download.is_empty() { CLIP } else { usize::MAX },
        patience: Duration::ZERO,
    };
    let found = visit.client.search(&topic, &search).await?.found.pop().ok_or_else(missing)?;
    let file = |part: Option<(Vec<u8>, usize)>| {
        Outcome::File(format!("{}-{index}-{offset}.{download}", topic.name), part.unwrap_or_default().0)
    };
    Ok(match download {
        "key" => file(found.key),
        "value" => file(found.value),
        _ => {
            let place = [
                ("Partition", html! { (index) }),
                ("Offset", html! { (offset) }),
                ("Time", html! { (time(found.timestamp, TIME)) }),
            ];
            let body = html! { (facts(place)) (card("", html! { div.record { (parts(name, &found)) } })) };
            Outcome::Page(subpage(name, &format!("Message {offset}"), body))
        }
    })
}
