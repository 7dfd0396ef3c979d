//! Headings, cards, tables and badges.

use maud::{Markup, Render, html};

use super::bytes::name;
use crate::console::input::encode;
use crate::types::NodeId;

pub fn topic_address(topic: &str) -> String {
    format!("/topics/{}", encode(topic))
}

pub fn group_address(group: &str) -> String {
    format!("/groups/{}", encode(group))
}

/// `trail` leads to the page, by names and addresses.
pub fn heading(trail: &[(&str, &str)], title: &str, actions: Markup) -> Markup {
    html! {
        header {
            div.title {
                @for (step, address) in trail { a href=(address) { (name(step)) } span.slash { "/" } }
                h1 { (name(title)) }
            }
            div.actions { (actions) }
        }
    }
}

/// Each tab has a name, and what follows `base` in its address.
pub fn tabs(base: &str, all: &[(&str, &str)], current: &str) -> Markup {
    html! {
        nav.tabs aria-label="Views" {
            @for (tab, rest) in all {
                a href={ (base) (rest) } aria-current=[(*tab == current).then_some("page")] { (tab) }
            }
        }
    }
}

/// The part of a page that the script fetches anew every so many seconds, or with 0 only for a search.
pub fn live(seconds: u32, body: Markup) -> Markup {
    html! { div #live data-seconds=(seconds) { (body) } }
}

pub fn card(title: &str, body: Markup) -> Markup {
    html! { section.card { @if !title.is_empty() { h2 { (title) } } (body) } }
}

/// A column whose name begins with `>` holds numbers.
pub fn table(columns: &[&str], rows: Markup, if_empty: &str) -> Markup {
    html! {
        @if rows.0.is_empty() {
            p.empty { (if_empty) }
        } @else {
            div.scroll {
                table {
                    thead {
                        tr {
                            @for column in columns {
                                th.number[column.starts_with('>')] { (column.trim_start_matches('>')) }
                            }
                        }
                    }
                    tbody { (rows) }
                }
            }
        }
    }
}

pub fn facts<const N: usize>(all: [(&str, Markup); N]) -> Markup {
    html! { dl.facts { @for (label, value) in all { div { dt { (label) } dd { (value) } } } } }
}

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Good,
    Warn,
    Bad,
}

pub fn badge(tone: Tone, text: impl Render) -> Markup {
    let class = ["plain", "good", "warn", "bad"][tone as usize];
    html! { span class={ "badge " (class) } { (text) } }
}

/// A figure, or a dash where it is not known.
pub fn known(value: Option<impl Render>) -> Markup {
    html! { @if let Some(value) = value { (value) } @else { span.faint { "–" } } }
}

/// Nodes, each with the state that `mark` gives it: `leader`, `behind`, `new` or none.
pub fn nodes(ids: &[NodeId], mark: impl Fn(NodeId) -> &'static str) -> Markup {
    html! { span.nodes { @for &id in ids { span class=(mark(id)) title=(mark(id)) { (id) } " " } } }
}

/// How full something is, from 0 to 1.
pub fn gauge(share: f64, label: &str) -> Markup {
    html! { meter value=(format!("{share:.3}")) low="0.8" high="0.9" optimum="0" aria-label=(label) {} }
}
