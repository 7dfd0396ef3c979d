//! Topics, and their records.

pub mod create;
pub mod delete;
pub mod grow;
pub mod list;
pub mod messages;
pub mod partitions;
pub mod record;
pub mod replicas;
pub mod send;
pub mod settings;
pub mod trim;

use maud::{Markup, html};

use crate::client::{Client, PartitionName, Sizes, Topic};
use crate::console::outcome::{Page, Problem, Result, Section};
use crate::console::routes::Visit;
use crate::console::view::{heading, tabs, topic_address};

const TABS: [(&str, &str); 3] = [("Messages", ""), ("Partitions", "/partitions"), ("Settings", "/settings")];

/// One of a topic's tabs.
fn tab(topic: &str, current: &str, body: Markup) -> Page {
    let base = topic_address(topic);
    let actions = html! {
        a.button href={ (base) "/add-partitions" } { "Add partitions…" }
        a.button href={ (base) "/trim" } { "Trim…" }
        a.button href={ (base) "/delete" } { "Delete…" }
        a.button.primary href={ (base) "/send" } { "Send a message" }
    };
    let head = html! { (heading(&[("Topics", "/topics")], topic, actions)) (tabs(&base, &TABS, current)) };
    Page::new(Section::Topics, topic, head, body)
}

fn subpage(topic: &str, title: &str, body: Markup) -> Page {
    let head = heading(&[("Topics", "/topics"), (topic, &topic_address(topic))], title, html! {});
    Page::new(Section::Topics, format!("{title} · {topic}"), head, body)
}

/// Lets a form say which topic it was about, since another may have taken its name.
fn identity(topic: &Topic) -> Markup {
    html! { input type="hidden" name="id" value=(topic.id); }
}

async fn confirmed(visit: &Visit<'_>, name: &str) -> Result<Topic> {
    let topic =
        Some(visit.client.topic(name).await?).filter(|it| it.id.to_string() == visit.input.text("id"));
    topic.ok_or_else(|| {
        Problem::input(format!("topic {name:?} was made anew meanwhile, so nothing was deleted"))
    })
}

fn names(topic: &Topic) -> impl Iterator<Item = PartitionName> {
    topic.partitions.iter().map(|it| PartitionName { topic: topic.name.clone(), partition: it.index })
}

async fn sizes(client: &Client, topics: impl Iterator<Item = &Topic>) -> Sizes {
    Sizes::measure(client, &client.nodes(), &Vec::from_iter(topics.flat_map(names))).await
}

/// The bytes of one copy of its records.
fn size_of(topic: &Topic, sizes: &Sizes) -> Option<u64> {
    names(topic).map(|name| sizes.whole(&name)).sum()
}
