//! Consumer groups.

pub mod delete;
pub mod lag;
pub mod list;
pub mod members;
pub mod reset;

use maud::{Markup, html};

use crate::console::outcome::{Page, Section};
use crate::console::view::{Tone, badge, group_address, heading, tabs};

const TABS: [(&str, &str); 2] = [("Lag", ""), ("Members", "/members")];

/// One of a group's tabs.
fn tab(group: &str, current: &str, body: Markup) -> Page {
    let base = group_address(group);
    let actions = html! {
        a.button href={ (base) "/reset" } { "Reset offsets…" }
        a.button href={ (base) "/delete" } { "Delete…" }
    };
    let head = html! { (heading(&[("Groups", "/groups")], group, actions)) (tabs(&base, &TABS, current)) };
    Page::new(Section::Groups, group, head, body)
}

fn subpage(group: &str, title: &str, body: Markup) -> Page {
    let head = heading(&[("Groups", "/groups"), (group, &group_address(group))], title, html! {});
    Page::new(Section::Groups, format!("{title} · {group}"), head, body)
}

fn state(state: &str) -> Markup {
    match state {
        "Stable" => badge(Tone::Good, "stable"),
        "Empty" => badge(Tone::Plain, "empty"),
        "Dead" => badge(Tone::Bad, "dead"),
        _ => badge(Tone::Warn, "rebalancing"),
    }
}
