//! A new topic.

use maud::html;

use crate::client::NewTopic;
use crate::config::without_unit;
use crate::console::outcome::{Outcome, Page, Result, Section};
use crate::console::pages::confirmation;
use crate::console::routes::Visit;
use crate::console::view::{Field, heading, topic_address};

const DEFAULT: &str = "the broker's default";

pub async fn show(visit: &Visit<'_>) -> Result<Page> {
    let field = |name, label| Field::new(&visit.input, name, label);
    let policies = [
        ("", "The broker's default"),
        ("delete", "Delete old records"),
        ("compact", "Keep each key's last value"),
        ("compact,delete", "Both"),
    ];
    let fields = html! {
        (field("name", "Name").required().focused().line())
        div.row {
            (field("partitions", "Partitions").blank(DEFAULT).line())
            (field("replicas", "Replicas").blank(DEFAULT).line())
        }
        div.row {
            (field("cleanup.policy", "Cleanup").choice(&policies))
            (field("retention.ms", "Retention")
                .blank(DEFAULT)
                .hint("Such as 7d or 12h, or -1 for no limit")
                .line())
        }
        (field("settings", "Other settings")
            .hint("A KEY=VALUE on each line, such as segment.bytes=256MiB")
            .lines(3))
    };
    let head = heading(&[("Topics", "/topics")], "New topic", html! {});
    Ok(Page::new(
        Section::Topics,
        "New topic",
        head,
        confirmation(fields, "primary", "Create the topic", "/topics"),
    ))
}

pub async fn act(visit: &Visit<'_>) -> Result<Outcome> {
    let input = &visit.input;
    let usual = ["cleanup.policy", "retention.ms"].into_iter().filter(|key| input.has(key));
    let settings = usual.map(|key| (key, input.text(key))).chain(input.pairs("settings")?);
    let new = NewTopic {
        name: input.text("name").into(),
        partitions: input.number("partitions")?,
        replicas: input.number("replicas")?,
        settings: settings.map(|(key, value)| (key.into(), without_unit(key, value))).collect(),
    };
    let name = visit.client.create_topic(&new).await?.name;
    Ok(Outcome::Done(format!("{}/partitions", topic_address(&name)), format!("Created topic {name:?}.")))
}
