//! Moving a group's offsets to those that the preview showed, whatever has arrived since.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::subpage;
use crate::client::{Move, Offsets, Reset, Target};
use crate::console::outcome::{Outcome, Page, Problem, Result};
use crate::console::pages::{confirmation, offset_changes};
use crate::console::routes::Visit;
use crate::console::view::{Field, PLACES, group_address};
use crate::types::counted;

pub async fn show(visit: &Visit<'_>, name: &str) -> Result<Page> {
    let (field, preview) = (|name, label| Field::new(&visit.input, name, label), preview(visit, name).await);
    let body = html! {
        form.card.form {
            div.row.narrow-end {
                (field("to", "Resume at").hint(PLACES).focused().line())
                (field("shift", "Or shift by").hint("Negative goes back").line())
            }
            div.row.narrow-end {
                (field("topic", "Topic").blank("all that the group has offsets in").line())
                (field("partitions", "Partitions").blank("all").line())
            }
            div.buttons { button { "Preview" } }
        }
        @if let Ok(preview) = &preview { (preview) }
    };
    Ok(subpage(name, "Reset offsets", body).with(preview.err()))
}

async fn preview(visit: &Visit<'_>, name: &str) -> Result<Markup> {
    if !visit.input.has("to") && !visit.input.has("shift") {
        return Ok(visit.client.group(name).await?.check_idle().map(|()| html! {})?);
    }
    let (moves, mut plan) = (plan(visit, name).await?, BTreeMap::<&str, Offsets>::new());
    for it in &moves {
        plan.entry(&it.topic).or_default().insert(it.partition, it.to);
    }
    let question = html! {
        p { "Moving forward skips records, and moving back has them read again." }
        (offset_changes(&visit.input, &moves))
        input type="hidden" name="plan" value=(serde_json::to_string(&plan).unwrap_or_default());
    };
    Ok(confirmation(question, "danger", "Reset the offsets", &group_address(name)))
}

pub async fn act(visit: &Visit<'_>, name: &str) -> Result<Outcome> {
    let plan: BTreeMap<String, Offsets> =
        serde_json::from_str(visit.input.text("plan")).map_err(|_| Problem::input("preview it first"))?;
    let topics = plan.keys().cloned().collect();
    let reset = Reset { topics, partitions: Vec::new(), target: Target::Planned(plan), dry_run: false };
    let moved = counted(visit.client.reset_group(name, &reset).await?.len() as u64, "offset");
    Ok(Outcome::Done(group_address(name), format!("Reset {moved}.")))
}

async fn plan(visit: &Visit<'_>, name: &str) -> Result<Vec<Move>> {
    let input = &visit.input;
    let target = match (input.read("to", str::parse)?, input.number("shift")?) {
        (Some(place), None) => Target::Place(place),
        (None, Some(records)) => Target::Shift(records),
        _ => return Err(Problem::input("give either a place or a shift")),
    };
    let (topics, partitions) = match input.text("topic") {
        "" if input.has("partitions") => return Err(Problem::input("name the topic of these partitions")),
        "" => (Vec::new(), Vec::new()),
        topic => (vec![topic.into()], input.partitions(&visit.client.topic(topic).await?)?),
    };
    Ok(visit.client.reset_group(name, &Reset { topics, partitions, target, dry_run: true }).await?)
}
