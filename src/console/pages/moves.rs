//! The moves under way, and the election of preferred leaders.

use maud::{Markup, html};

use super::confirmation;
use crate::client::{Health, Sizes, Survey};
use crate::console::outcome::{Outcome, Page, Result, Section};
use crate::console::routes::Visit;
use crate::console::view::units::{count, size};
use crate::console::view::{Paged, card, heading, live, nodes, table, topic_address};
use crate::types::counted;

pub const ADDRESS: &str = "/moves";

pub fn subpage(title: &str, body: Markup) -> Page {
    Page::new(Section::Moves, title, heading(&[("Moves", ADDRESS)], title, html! {}), body)
}

pub async fn show(visit: &Visit<'_>) -> Result<Page> {
    let (moving, survey) = (visit.client.moving().await?, Survey::take(&visit.client).await?);
    let all = Vec::from_iter(&moving);
    let page = Paged::new(&visit.input, &all);
    let sizes = Sizes::measure(&visit.client, &survey.up(), page.rows.iter().map(|row| row.0)).await;
    let rows = html! {
        @for &(name, adding) in page.rows {
            @let whole = sizes.whole(name).unwrap_or(0) * adding.len() as u64;
            @let left = sizes.left(&Vec::from_iter(adding.iter().map(|&node| (name, node))));
            @let replicas = survey.partition(name).map_or(&[][..], |it| &it.replicas[..]);
            tr {
                td.clip { a href={ (topic_address(&name.topic)) "/partitions" } { (name.topic) } }
                td.number { (name.partition) }
                td { (nodes(replicas, |node| if adding.contains(&node) { "new" } else { "" })) }
                td {
                    progress value=(whole - left) max=(whole.max(1)) aria-label="Copied" {}
                    span.faint { (size(whole - left)) " of " (size(whole)) }
                }
            }
        }
    };
    let body = html! {
        (card("Under way", html! {
            (table(&["Topic", ">Partition", "Replicas", "Copied"], rows, "No partition is moving."))
            (page)
            div.pager {
                @if moving.is_empty() {
                    a.button href="/moves/unthrottle" { "Lift throttles…" }
                } @else {
                    a.button href="/moves/cancel" { "Cancel all moves…" }
                }
            }
        }))
        (card("Spread", spread(&survey)))
    };
    let actions = html! {
        a.button href="/moves/elect" { "Elect leaders…" }
        a.button.primary href="/moves/balance" { "Balance…" }
    };
    Ok(Page::new(Section::Moves, "Moves", heading(&[], "Moves", actions), live(2, body)))
}

fn spread(survey: &Survey) -> Markup {
    let nodes = Health::new(survey, None, &Default::default()).nodes;
    let (leaders, replicas) =
        nodes.iter().fold((1, 1), |most, it| (it.leaders.max(most.0), it.replicas.max(most.1)));
    let rows = html! {
        @for node in &nodes {
            tr {
                td { strong { (node.id) } @if let Some(rack) = &node.rack { span.faint { " · " (rack) } } }
                td {
                    progress value=(node.replicas) max=(replicas) aria-hidden="true" {} (count(node.replicas))
                }
                td { progress value=(node.leaders) max=(leaders) aria-hidden="true" {} (count(node.leaders)) }
            }
        }
    };
    table(&["Node", "Replicas", "Leaders"], rows, "")
}

pub async fn show_election(visit: &Visit<'_>) -> Result<Page> {
    let body = match Survey::take(&visit.client).await?.misled().len() as u64 {
        0 => {
            card("", html! { p.empty { "Every first replica that is in sync leads its partition already." } })
        }
        misled => {
            let question = html! {
                p {
                    "Hand " strong { (counted(misled, "partition")) }
                    " to the first replica? No data is copied, and clients follow at once."
                }
            };
            confirmation(question, "primary", "Elect leaders", ADDRESS)
        }
    };
    Ok(subpage("Elect leaders", body))
}

pub async fn elect(visit: &Visit<'_>) -> Result<Outcome> {
    let misled = Survey::take(&visit.client).await?.misled();
    visit.client.elect_preferred(&Vec::from_iter(&misled)).await?;
    Ok(Outcome::Done(
        ADDRESS.into(),
        format!("Held an election for {}.", counted(misled.len() as u64, "partition")),
    ))
}

pub async fn show_cancel(visit: &Visit<'_>) -> Result<Page> {
    let moves = counted(visit.client.moving().await?.len() as u64, "move");
    let question = html! {
        p {
            "Stop " strong { (moves) }
            "? The partitions keep their old replicas, what was copied is dropped, and all throttles are \
             lifted."
        }
    };
    Ok(subpage("Cancel all moves", confirmation(question, "danger", "Stop the moves", ADDRESS)))
}

pub async fn cancel(visit: &Visit<'_>) -> Result<Outcome> {
    let moves = counted(visit.client.cancel_moves().await? as u64, "move");
    Ok(Outcome::Done(ADDRESS.into(), format!("Cancelled {moves}.")))
}

pub async fn show_unthrottle() -> Result<Page> {
    let question = html! {
        p { "Lift all replication throttles? One stays on after moves that were refused, or not seen through." }
    };
    Ok(subpage("Lift throttles", confirmation(question, "primary", "Lift the throttles", ADDRESS)))
}

pub async fn unthrottle(visit: &Visit<'_>) -> Result<Outcome> {
    visit.client.lift_all_throttles().await?;
    Ok(Outcome::Done(ADDRESS.into(), "Lifted all throttles.".into()))
}
