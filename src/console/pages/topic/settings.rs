//! A topic's settings, and the form that changes one.

use maud::html;

use super::{subpage, tab};
use crate::config::{Described, Overrides, with_unit, without_unit};
use crate::console::input::encode;
use crate::console::outcome::{Outcome, Page, Problem, Result};
use crate::console::routes::Visit;
use crate::console::view::{
    Field, Tone, badge, card, known, live, matching, search_box, table, topic_address,
};

fn address(topic: &str) -> String {
    format!("{}/settings", topic_address(topic))
}

/// What each setting is for.
fn manual(visit: &Visit<'_>) -> impl Fn(&str) -> String {
    let all: Vec<Described> = visit.desk.site.settings.describe_topic(&Overrides::new(), 1);
    move |key| all.iter().find(|it| it.name == key).map(|it| it.text.replace('`', "\"")).unwrap_or_default()
}

pub async fn list(visit: &Visit<'_>, name: &str) -> Result<Page> {
    let (mut settings, matches, manual) =
        (visit.client.topic_settings(name).await?, matching(&visit.input), manual(visit));
    settings.retain(|setting| matches(&setting.name));
    settings.sort_by_key(|setting| !setting.is_own);
    let rows = html! {
        @for setting in &settings {
            @let value = setting.value.as_deref().filter(|value| !value.is_empty());
            tr {
                td { a href={ (address(name)) "/" (encode(&setting.name)) } { (setting.name) } }
                td.clip title=[value] {
                    code { (known(value.map(|value| with_unit(&setting.name, value).unwrap_or(value.into())))) }
                    @if setting.is_own { " " (badge(Tone::Good, "own")) }
                }
                td.prose { (manual(&setting.name)) }
            }
        }
    };
    let body = html! {
        (search_box(&visit.input, "Search settings", html! {}))
        (live(0, card("", table(&["Setting", "Value", "Meaning"], rows, "No setting matches."))))
    };
    Ok(tab(name, "Settings", body))
}

pub async fn show(visit: &Visit<'_>, name: &str, key: &str) -> Result<Page> {
    let setting = visit.client.topic_settings(name).await?.into_iter().find(|it| it.name == key);
    let setting = setting.ok_or_else(|| Problem::missing(format!("there is no setting {key:?}")))?;
    let value = setting.value.unwrap_or_default();
    let value = with_unit(key, &value).unwrap_or(value);
    let body = html! {
        form.card.form method="post" {
            p { (manual(visit)(key)) }
            @if key.starts_with("retention.") || key == "cleanup.policy" {
                p.warn { "Records that the new value does not keep will be deleted for good." }
            }
            (Field::new(&visit.input, "value", "Value")
                .or(&value)
                .hint("Times and sizes may have units, such as 7d or 1GiB")
                .focused()
                .line())
            div.buttons {
                button.primary { "Save" }
                @if setting.is_own { button name="inherit" value="on" { "Use the broker's default" } }
                a.button href=(address(name)) { "Back" }
            }
        }
    };
    Ok(subpage(name, key, body))
}

pub async fn act(visit: &Visit<'_>, name: &str, key: &str) -> Result<Outcome> {
    let typed = Some(visit.input.text("value")).filter(|_| visit.input.chosen("inherit").next().is_none());
    visit.client.alter_topic(name, &[(key.into(), typed.map(|value| without_unit(key, value)))]).await?;
    let notice = typed
        .map_or(format!("{key} has the broker's default again."), |value| format!("Set {key} to {value:?}."));
    Ok(Outcome::Done(address(name), notice))
}
