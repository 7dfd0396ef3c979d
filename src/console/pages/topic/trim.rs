//! Deleting a topic's oldest records: exactly those that the preview showed, whatever has arrived since.

use maud::{Markup, html};

use super::{confirmed, identity, subpage};
use crate::client::Offsets;
use crate::console::outcome::{Outcome, Page, Problem, Result};
use crate::console::pages::{confirmation, offset_changes};
use crate::console::routes::Visit;
use crate::console::view::units::count;
use crate::console::view::{Field, PLACES, card, topic_address};

pub async fn show(visit: &Visit<'_>, name: &str) -> Result<Page> {
    let preview = preview(visit, name).await;
    let body = html! {
        form.card.form {
            (Field::new(&visit.input, "before", "Delete the records before")
                .hint(PLACES)
                .required()
                .focused()
                .line())
            (Field::new(&visit.input, "partitions", "Partitions").blank("all").hint("Such as 0, 4-7").line())
            div.buttons { button { "Preview" } }
        }
        @if let Ok(preview) = &preview { (preview) }
    };
    Ok(subpage(name, "Trim", body).with(preview.err()))
}

async fn preview(visit: &Visit<'_>, name: &str) -> Result<Markup> {
    let (input, topic) = (&visit.input, visit.client.topic(name).await?);
    let Some(before) = input.read("before", str::parse)? else { return Ok(html! {}) };
    let mut moves = visit.client.trim(&topic, &input.partitions(&topic)?, before, true).await?;
    moves.retain(|it| it.from < Some(it.to));
    if moves.is_empty() {
        return Ok(card("", html! { p.empty { "There is no record before that." } }));
    }
    let records = moves.iter().filter_map(|it| Some(it.to - it.from?)).fold(0, i64::saturating_add);
    let starts = Offsets::from_iter(moves.iter().map(|it| (it.partition, it.to)));
    let question = html! {
        p {
            "Records to delete: " strong { (count(records)) }
            ". This cannot be undone. The partitions' starts move so:"
        }
        (offset_changes(input, &moves))
        (identity(&topic))
        input type="hidden" name="starts" value=(serde_json::to_string(&starts).unwrap_or_default());
    };
    Ok(confirmation(question, "danger", "Delete the records", &topic_address(name)))
}

pub async fn act(visit: &Visit<'_>, name: &str) -> Result<Outcome> {
    let topic = confirmed(visit, name).await?;
    let starts: Offsets =
        serde_json::from_str(visit.input.text("starts")).map_err(|_| Problem::input("preview it first"))?;
    visit.client.delete_records(&topic, &Vec::from_iter(starts.keys().copied()), &starts).await?;
    Ok(Outcome::Done(format!("{}/partitions", topic_address(name)), format!("Trimmed topic {name:?}.")))
}
