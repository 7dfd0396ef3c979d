//! The message browser. Its address holds all its state, so a browser that is slow or gone costs nothing.
//!
//! `at` is where the next page begins, and `after` where a live view has got to. Each holds an offset for
//! every partition.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use maud::{Markup, html};
use regex::bytes::{Regex, RegexBuilder};

use super::{record, tab};
use crate::client::{Client, Direction, Isolation, Offsets, Place, Search, Searched, Topic};
use crate::console::input::Input;
use crate::console::outcome::{Page, Problem, Result};
use crate::console::routes::Visit;
use crate::console::view::units::count;
use crate::console::view::{Field, PLACES, card};
use crate::types::{Offset, counted};

const PAGE: usize = 50;
const CLIP: usize = 16 << 10;
const PATIENCE: Duration = Duration::from_secs(2);
/// A live view asks again and again, so it gets less.
const LIVE_PATIENCE: Duration = Duration::from_millis(250);
const MAX_FILTER_BYTES: usize = 1000;
/// So many offsets fit into an address.
const MAX_PARTITIONS: usize = 1000;

type Ranges = BTreeMap<i32, Range<Offset>>;

pub async fn show(visit: &Visit<'_>, name: &str) -> Result<Page> {
    let (input, topic) = (&visit.input, visit.client.topic(name).await?);
    let results = results(visit, &topic).await;
    let follow = if input.has("follow") { "" } else { "on" };
    let toggled = input.link(&[("follow", follow), ("from", ""), ("at", ""), ("after", "")]);
    let body = html! {
        form.toolbar role="search" {
            input type="search" name="q" value=(input.text("q")) placeholder="Text in a key, value or header"
                aria-label="Filter" autocomplete="off";
            @if input.has("follow") {
                input type="hidden" name="follow" value="on";
            } @else {
                div title=(PLACES) {
                    (Field::new(input, "from", "From").blank("newest, or start, 1200, 2h …").line())
                }
            }
            div.short { (Field::new(input, "partitions", "Partitions").blank("all").line()) }
            (Field::new(input, "committed", "Committed only").tick())
            button { "Show" }
            a.button.following[input.has("follow")] href=(toggled) {
                @if input.has("follow") { "Stop following" } @else { "Follow live" }
            }
        }
        @if let Ok(results) = &results { (results) }
    };
    Ok(tab(name, "Messages", body).with(results.err()))
}

async fn results(visit: &Visit<'_>, topic: &Topic) -> Result<Markup> {
    let input = &visit.input;
    let isolation = if input.has("committed") { Isolation::Committed } else { Isolation::Uncommitted };
    let client = visit.client.clone().with_isolation(isolation);
    let mut indexes = input.partitions(topic)?;
    let too_many = indexes.len() > MAX_PARTITIONS;
    indexes.truncate(MAX_PARTITIONS);
    let from = input.read("from", str::parse::<Place>)?;
    let search = Search {
        ranges: ranges(&client, topic, &indexes, from, input).await?,
        direction: if from.is_some() { Direction::OldestFirst } else { Direction::NewestFirst },
        filter: filter(input.text("q"))?,
        page: PAGE,
        clip: CLIP,
        patience: if input.has("after") { LIVE_PATIENCE } else { PATIENCE },
    };
    let Searched { found, rest, seen } = client.search(topic, &search).await?;
    let has_more = rest.values().any(|range| !range.is_empty());
    let offline = (indexes.len() - search.ranges.len()) as u64;
    let after = advance_cursor(&indexes, input.text("after"), &search.ranges, |it| it.end);
    let follow = input.has("follow").then(|| input.link(&[("after", &after)]));
    let next =
        advance_cursor(
            &indexes,
            input.text("at"),
            &rest,
            |it| if from.is_some() { it.start } else { it.end },
        );
    let list = html! {
        div.records {
            div.columns aria-hidden="true" {
                span { "Time" }
                span.number { "Partition" }
                span.number { "Offset" }
                span { "Key" }
                span { "Value" }
            }
            div #records data-follow=[&follow] {
                @for found in &found { (record::row(&topic.name, found)) }
                @if has_more && input.has("after") { p.gap { "More arrived than can be shown live." } }
            }
            p.empty {
                @if follow.is_some() {
                    "Waiting for messages…"
                } @else if has_more {
                    "Nothing so far."
                } @else {
                    "There are no such messages."
                }
            }
        }
        @if follow.is_none() && (has_more || search.filter.is_some()) {
            nav.pager aria-label="Pages" {
                @if search.filter.is_some() { span { "Records searched: " (count(seen)) } }
                @if has_more {
                    a.button href=(input.link(&[("at", &next)])) rel="next" {
                        @if found.len() < PAGE {
                            "Search further"
                        } @else if from.is_some() {
                            "Newer"
                        } @else {
                            "Older"
                        }
                    }
                }
            }
        }
    };
    Ok(html! {
        @if too_many {
            p.banner.warn {
                "These are the first " (count(MAX_PARTITIONS))
                " partitions. Name others as a range, such as 1000-1999."
            }
        }
        @if offline > 0 { p.banner.warn { "Offline, and so left out: " (counted(offline, "partition")) "." } }
        (card("", list))
    })
}

/// What is left to look through in each partition that has a leader.
async fn ranges(
    client: &Client,
    topic: &Topic,
    indexes: &[i32],
    from: Option<Place>,
    input: &Input,
) -> Result<Ranges> {
    let led = topic.led(indexes.iter().copied());
    let (at, after) = (read_cursor(indexes, input.text("at")), read_cursor(indexes, input.text("after")));
    let (lows, highs) = match from {
        None => (after, at),
        Some(place) => {
            let unread = Vec::from_iter(led.iter().copied().filter(|index| !at.contains_key(index)));
            let mut lows = match place {
                _ if unread.is_empty() => Offsets::new(),
                // A partition that does not hold the offset shows what comes after it.
                Place::Offset(offset) => unread.iter().map(|&index| (index, offset)).collect(),
                place => client.locate(topic, &unread, place).await?,
            };
            lows.extend(at);
            (lows, Offsets::new())
        }
    };
    let ranges = client.extents(topic, &led).await?.into_iter().map(|(index, (start, end))| {
        let within = |offsets: &Offsets| offsets.get(&index).map(|&offset| start.max(end.min(offset)));
        (index, within(&lows).unwrap_or(start)..within(&highs).unwrap_or(end))
    });
    Ok(ranges.collect())
}

/// A partition that is offline has no range, and keeps its place.
fn advance_cursor(
    indexes: &[i32],
    old: &str,
    ranges: &Ranges,
    edge: impl Fn(&Range<Offset>) -> Offset,
) -> String {
    let mut offsets = read_cursor(indexes, old);
    offsets.extend(ranges.iter().map(|(&index, range)| (index, edge(range))));
    Vec::from_iter(indexes.iter().map(|index| offsets.get(index).map_or("x".into(), Offset::to_string)))
        .join(".")
}

fn read_cursor(indexes: &[i32], text: &str) -> Offsets {
    indexes
        .iter()
        .zip(text.split('.'))
        .filter_map(|(&index, offset)| Some((index, Offset(offset.parse().ok()?))))
        .collect()
}

fn filter(text: &str) -> Result<Option<Regex>> {
    let too_long = || Problem::input(format!("the filter is longer than {MAX_FILTER_BYTES} bytes"));
    match text.len() {
        0 => Ok(None),
        1..=MAX_FILTER_BYTES => RegexBuilder::new(&regex::escape(text))
            .case_insensitive(true)
            .build()
            .map(Some)
            .map_err(|_| too_long()),
        _ => Err(too_long()),
    }
}
