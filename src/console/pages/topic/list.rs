//! All topics. Only those on the page are measured, unless the list is by size.

use std::cmp::Reverse;

use futures_util::future::join_all;
use maud::html;

use super::replicas::{State, factor};
use super::{size_of, sizes};
use crate::client::{Client, Topic};
use crate::console::outcome::{Page, Result, Section};
use crate::console::routes::{Visit, briefly};
use crate::console::view::units::{count, size};
use crate::console::view::{
    Field, Paged, Tone, badge, card, heading, known, live, matching, search_box, table, topic_address,
};

pub async fn show(visit: &Visit<'_>) -> Result<Page> {
    let Visit { client, input, .. } = visit;
    let (mut topics, matches) = (client.topics().await?, matching(input));
    let if_empty = if input.has("q") { "No topic matches." } else { "There are no topics yet." };
    topics.retain(|topic| (input.has("internal") || !topic.internal) && matches(&topic.name));
    if input.text("order") == "size" {
        let sizes = sizes(client, topics.iter()).await;
        topics.sort_by_cached_key(|topic| Reverse(size_of(topic, &sizes)));
    }
    let page = Paged::new(input, &topics);
    let (sizes, records) = tokio::join!(
        sizes(client, page.rows.iter()),
        join_all(page.rows.iter().map(|it| records(client, it)))
    );
    let image = visit.desk.site.commons.quorum.image();
    let rows = html! {
        @for (topic, records) in page.rows.iter().zip(records) {
            @let worst = topic.partitions.iter().map(|it| State::of(&image, topic, it)).max();
            tr {
                td.clip.wide {
                    a href=(topic_address(&topic.name)) { (topic.name) }
                    @if topic.internal { " " (badge(Tone::Plain, "internal")) }
                }
                td { (known(worst)) }
                td.number { (count(topic.partitions.len())) }
                td.number { (known(factor(&image, topic))) }
                td.number { (known(records.map(count))) }
                td.number { (known(size_of(topic, &sizes).map(size))) }
            }
        }
    };
    let controls = html! {
        (Field::new(input, "order", "Order").choice(&[("", "By name"), ("size", "By size")]))
        (Field::new(input, "internal", "Internal topics").tick())
    };
    let columns = ["Topic", "State", ">Partitions", ">Replicas", ">Records", ">Size"];
    let body = html! {
        (search_box(input, "Search topics", controls))
        (live(10, card("", html! { (table(&columns, rows, if_empty)) (page) })))
    };
    let head = heading(&[], "Topics", html! { a.button.primary href="/new-topic" { "New topic" } });
    Ok(Page::new(Section::Topics, "Topics", head, body))
}

/// By the offsets, so the gaps of compaction count too.
async fn records(client: &Client, topic: &Topic) -> Option<i64> {
    let all = Some(topic.led(topic.indexes())).filter(|led| led.len() == topic.partitions.len())?;
    let extents = briefly(client.extents(topic, &all)).await?;
    Some(extents.into_values().map(|(start, end)| end - start).fold(0, i64::saturating_add))
}
