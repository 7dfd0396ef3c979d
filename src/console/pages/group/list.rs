//! All groups. Only those on the page are measured.

use std::collections::BTreeSet;

use futures_util::StreamExt;
use maud::html;

use super::state;
use crate::console::outcome::{Page, Result, Section};
use crate::console::routes::{Visit, briefly};
use crate::console::view::bytes::name;
use crate::console::view::units::count;
use crate::console::view::{Paged, card, group_address, heading, known, live, matching, search_box, table};

/// Each takes a connection to its coordinator.
const AT_ONCE: usize = 4;
const COLUMNS: [&str; 5] = ["Group", "State", "Topics", ">Members", ">Lag"];
const TOPICS_SHOWN: usize = 5;

pub async fn show(visit: &Visit<'_>) -> Result<Page> {
    let Visit { client, input, .. } = visit;
    let ((mut groups, topics), matches) =
        (tokio::try_join!(client.groups(), client.topics())?, matching(input));
    groups.retain(|group| matches(&group.name));
    let page = Paged::new(input, &groups);
    let mut lags = Vec::new();
    let measure = async {
        let each =
            futures_util::stream::iter(page.rows).map(|group| client.group_lag_in(&group.name, &topics));
        let mut each = each.buffered(AT_ONCE);
        while let Some(lag) = each.next().await {
            lags.push(lag.ok());
        }
        Ok(())
    };
    briefly(measure).await;
    let rows = html! {
        @for (at, group) in page.rows.iter().enumerate() {
            @let lag = lags.get(at).and_then(Option::as_ref);
            @let partitions = lag.iter().flat_map(|it| &it.partitions);
            @let topics = BTreeSet::from_iter(partitions.map(|it| it.topic.as_str()));
            tr {
                td.clip { a href=(group_address(&group.name)) { (name(&group.name)) } }
                td { (state(&group.state)) }
                td.clip.wide.faint {
                    (Vec::from_iter(topics.iter().copied().take(TOPICS_SHOWN)).join(", "))
                    @if topics.len() > TOPICS_SHOWN { " and " (count(topics.len() - TOPICS_SHOWN)) " more" }
                }
                td.number { (known(lag.map(|it| count(it.group.members.len())))) }
                td.number { (known(lag.map(|it| count(it.lag)))) }
            }
        }
    };
    let if_empty = if input.has("q") {
        "No group matches."
    } else {
        "There are no groups yet. A consumer makes one when it joins."
    };
    let body = html! {
        (search_box(input, "Search groups", html! {}))
        (live(10, card("", html! { (table(&COLUMNS, rows, if_empty)) (page) })))
    };
    Ok(Page::new(Section::Groups, "Groups", heading(&[], "Groups", html! {}), body))
}
