//! The mirrors, and how far each of their topics has come.

use maud::{Markup, html};

use crate::client::MirrorStatus;
use crate::console::outcome::{Page, Result, Section};
use crate::console::routes::Visit;
use crate::console::view::units::count;
use crate::console::view::{Paged, Tone, badge, card, facts, heading, known, live, table, topic_address};
use crate::metadata::MirrorPhase;

const ADDRESS: &str = "/mirrors";

fn state(word: &str) -> Markup {
    let tone = match word {
        "copying" => Tone::Good,
        "retrying" | "paused" => Tone::Warn,
        "stopped" => Tone::Bad,
        _ => Tone::Plain,
    };
    badge(tone, word)
}

fn mirror_state(mirror: &MirrorStatus) -> Markup {
    let is_retrying = mirror.state == MirrorPhase::Copying && mirror.trouble.is_some();
    if is_retrying { state("retrying") } else { state(&mirror.state.to_string()) }
}

pub async fn list(visit: &Visit<'_>) -> Result<Page> {
    let mirrors = visit.client.mirrors().await?;
    let rows = html! {
        @for mirror in &mirrors {
            tr {
                td.clip { a href={ (ADDRESS) "/" (mirror.name) } { (mirror.name) } }
                td { (mirror_state(mirror)) }
                td.clip.wide.faint { (mirror.from.join(", ")) }
                td.number { (count(mirror.topics.len())) }
                td.number { (count(mirror.topics.iter().filter(|topic| topic.stopped).count())) }
                td.number { (known(mirror.lag.map(count))) }
            }
        }
    };
    let if_empty =
        "There are no mirrors. The command penstock mirror start copies another cluster into this one.";
    let body = card("", table(&["Mirror", "State", "From", ">Topics", ">Stopped", ">Lag"], rows, if_empty));
    Ok(Page::new(Section::Mirrors, "Mirrors", heading(&[], "Mirrors", html! {}), live(5, body)))
}

pub async fn show(visit: &Visit<'_>, name: &str) -> Result<Page> {
    let mirror = visit.client.mirror(name).await?;
    let page = Paged::new(&visit.input, &mirror.topics);
    let rows = html! {
        @for topic in page.rows {
            tr {
                td.clip { a href=(topic_address(&topic.name)) { (topic.name) } }
                td { (state(&mirror.state_of(topic))) }
                td.number { (count(topic.partitions.len())) }
                td.number { (known(topic.lag.map(count))) }
                td.wide.faint { (known(topic.reason.as_ref())) }
            }
        }
    };
    let body = html! {
        (facts([
            ("State", mirror_state(&mirror)),
            ("Lag", known(mirror.lag.map(count))),
            ("Source seen", known(mirror.source_seen_ago())),
            ("Groups in use here", html! { (count(mirror.groups_in_use.len())) }),
        ]))
        @if let Some(trouble) = &mirror.trouble { (card("Trouble", html! { p.empty { (trouble) } })) }
        (card("Topics", html! {
            (table(&["Topic", "State", ">Partitions", ">Lag", "Reason"], rows, "No topic is being copied."))
            (page)
        }))
    };
    Ok(Page::new(Section::Mirrors, name, heading(&[("Mirrors", ADDRESS)], name, html! {}), live(2, body)))
}
