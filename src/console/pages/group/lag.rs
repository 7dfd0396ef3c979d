//! How far a group is behind: now, by partition, and over the last two days.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use maud::{Markup, html};

use super::{state, tab};
use crate::client::{Client, GroupLag, Offsets, PartitionLag};
use crate::console::input::link;
use crate::console::outcome::{Page, Result};
use crate::console::routes::{BRIEFLY, Visit, briefly};
use crate::console::view::units::{count, rough, span};
use crate::console::view::{Chart, Paged, bytes, card, facts, known, live, table, topic_address};
use crate::types::Timestamp;

/// By name, in minutes.
const PERIODS: [(&str, u64); 3] = [("30m", 30), ("6h", 6 * 60), ("2d", 48 * 60)];
const TOPICS_AT_ONCE: usize = 4;

pub async fn show(visit: &Visit<'_>, name: &str) -> Result<Page> {
    let GroupLag { group, lag, mut partitions } = visit.client.group_lag(name).await?;
    partitions.sort_by_key(|it| Reverse(it.lag));
    let page = Paged::new(&visit.input, &partitions);
    let (waits, chart) = tokio::join!(waits(&visit.client, page.rows), history(visit, name, lag));
    let wait = |it: &PartitionLag| waits.get(&(it.topic.as_str(), it.partition)).copied();
    let clients =
        BTreeMap::from_iter(group.members.iter().map(|it| (&it.id, format!("{} on {}", it.client, it.host))));
    let rows = html! {
        @for it in page.rows {
            @let owner = it.owner.as_ref().and_then(|id| clients.get(id));
            tr {
                td.clip { a href=(topic_address(&it.topic)) { (it.topic) } }
                td.number { (it.partition) }
                td.number { (known(next_to_read(it))) }
                td.number { (known(it.end.map(|end| end.0))) }
                td.number { strong { (known(it.lag.map(count))) } }
                td.number { (known(wait(it).map(span))) }
                td.clip title=[&it.owner] { (known(owner.map(|it| bytes::name(it)))) }
            }
        }
    };
    let assignor = group.assignor.as_deref().unwrap_or_default();
    let columns = ["Topic", ">Partition", ">Offset", ">End", ">Lag", ">Waiting for", "Read by"];
    let in_time =
        if page.rows.len() < partitions.len() { "Lag in time, on this page" } else { "Lag in time" };
    let body = html! {
        (facts([
            ("State", state(&group.state)),
            ("Members", html! { (count(group.members.len())) }),
            ("Lag in records", html! { (count(lag)) }),
            (in_time, known(waits.values().max().copied().map(span))),
            ("Protocol", html! { (group.protocol.name()) small { " " (bytes::visible(assignor)) } }),
        ]))
        (chart)
        (card("", html! { (table(&columns, rows, "The group has committed no offsets.")) (page) }))
    };
    Ok(tab(name, "Lag", live(5, body)))
}

/// The committed offset, as a way to the records from there on.
fn next_to_read(it: &PartitionLag) -> Option<Markup> {
    let (partition, offset) = (it.partition.to_string(), it.offset?.to_string());
    let address = link(&topic_address(&it.topic), &[("partitions", &partition), ("from", &offset)]);
    Some(html! { a href=(address) title="What it reads next" { (offset) } })
}

/// The age of each partition's oldest unread record. Only one who may read the topic learns it.
async fn waits<'a>(client: &Client, partitions: &'a [PartitionLag]) -> BTreeMap<(&'a str, i32), Duration> {
    let mut behind = BTreeMap::<&str, Offsets>::new();
    for it in partitions.iter().filter(|it| it.lag > Some(0)) {
        behind.entry(&it.topic).or_default().extend(it.offset.map(|offset| (it.partition, offset)));
    }
    let times = stream::iter(&behind).map(|(&name, offsets)| async move {
        let topic = client.topic(name).await.ok()?;
        Some((name, client.times_at(&topic, offsets).await.ok()?))
    });
    let times = times.buffer_unordered(TOPICS_AT_ONCE).take_until(tokio::time::sleep(BRIEFLY));
    let (times, now) = (times.collect::<Vec<_>>().await, Timestamp::now());
    let waits = times.into_iter().flatten().flat_map(|(topic, times)| {
        let dated = times.into_iter().filter(|&(_, time)| time != Timestamp::NONE);
        dated.map(move |(index, time)| ((topic, index), now.since(time)))
    });
    waits.collect()
}

async fn history(visit: &Visit<'_>, name: &str, lag: i64) -> Markup {
    // It sums all the group's topics, also those that are hidden from this user.
    if briefly(visit.client.may_describe_cluster()).await != Some(true) {
        return html! {};
    }
    let (past, now) = (visit.desk.site.watch.lag_history(name).await, Timestamp::now());
    let points = Vec::from_iter(
        past.iter().map(|it| (it.at, it.lag as f64)).filter(|it| it.0 < now).chain([(now, lag as f64)]),
    );
    let start = |minutes: u64| now - Duration::from_secs(minutes * 60);
    // Unless one is chosen, the shortest period that holds all that is known.
    let chosen = PERIODS.into_iter().find(|&(label, _)| label == visit.input.text("period"));
    let fitting = PERIODS.into_iter().find(|&(_, minutes)| start(minutes) <= points[0].0);
    let (current, minutes) = chosen.or(fitting).unwrap_or(PERIODS[2]);
    html! {
        div.history {
            (Chart { title: "Lag", points, period: start(minutes)..now, unit: rough })
            nav.periods aria-label="Period" {
                @for (label, _) in PERIODS {
                    a href=(visit.input.link(&[("period", label)]))
                        aria-current=[(label == current).then_some("true")] {
                        (label)
                    }
                }
            }
        }
    }
}
