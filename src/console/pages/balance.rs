//! Plans moves, of a whole cluster or of one partition, and starts them once the plan is confirmed.

use std::num::NonZero;
use std::time::Duration;

use maud::{Markup, html};

use super::moves::{ADDRESS, subpage};
use crate::client::{self, Client, PartitionName, Relocation, Sizes, Survey, throttle_rate};
use crate::console::outcome::{Outcome, Page, Problem, Result};
use crate::console::routes::Visit;
use crate::console::view::units::size;
use crate::console::view::{Field, Paged, buttons, card, nodes, table};
use crate::types::{NodeId, counted};

const PAUSE: Duration = Duration::from_secs(1);

pub async fn show(visit: &Visit<'_>) -> Result<Page> {
    let (input, is_one) = (&visit.input, visit.input.has("partition"));
    let choices = html! {
        form.card.form {
            div.row {
                @if is_one {
                    (Field::new(input, "topic", "Topic").required().line())
                    (Field::new(input, "partition", "Partition").required().line())
                    (Field::new(input, "nodes", "Replicas")
                        .hint("Nodes, the leader first")
                        .required()
                        .focused()
                        .line())
                } @else {
                    (Field::new(input, "topics", "Topics").blank("all").line())
                    (Field::new(input, "factor", "Replication factor")
                        .blank("as it is")
                        .hint("Only for named topics")
                        .line())
                }
            }
            div.buttons { button { "Plan" } }
        }
    };
    let (preview, problem) = match plan(visit).await {
        Ok((survey, moves)) => (preview(visit, &survey, &moves).await, None),
        Err(problem) => (html! {}, Some(problem)),
    };
    Ok(subpage(if is_one { "Move a partition" } else { "Balance" }, html! { (choices) (preview) })
        .with(problem))
}

async fn plan(visit: &Visit<'_>) -> Result<(Survey, Vec<Relocation>)> {
    let (input, survey) = (&visit.input, Survey::at_rest(&visit.client).await?);
    let moves = match input.number("partition")? {
        Some(partition) => {
            let to = input.list("nodes").map(|node| node.parse().ok().map(NodeId)).collect::<Option<_>>();
            let to =
                to.ok_or_else(|| Problem::input("replicas: expected a list of nodes, such as 2, 3, 1"))?;
            Vec::from_iter(
                survey.relocate(PartitionName { topic: input.text("topic").into(), partition }, to)?,
            )
        }
        None => {
            let topics = Vec::from_iter(input.list("topics").map(String::from));
            match input.number::<NonZero<usize>>("factor")? {
                Some(_) if topics.is_empty() => {
                    return Err(Problem::input("name the topics that get this replication factor"));
                }
                factor => survey.balance(&topics, factor.map(NonZero::get))?,
            }
        }
    };
    survey.check_sources(&moves)?;
    Ok((survey, moves))
}

/// Tells the plan that was shown from one of a cluster that has changed since.
fn fingerprint(moves: &[Relocation]) -> String {
    crate::wire::checksum(&serde_json::to_vec(moves).unwrap_or_default()).to_string()
}

async fn preview(visit: &Visit<'_>, survey: &Survey, moves: &[Relocation]) -> Markup {
    if moves.is_empty() {
        return card("", html! { p.empty { "No partition needs to move." } });
    }
    let (replicas, bytes) = Sizes::to_copy(&visit.client, survey, moves).await;
    let page = Paged::new(&visit.input, moves);
    let rows = html! {
        @for Relocation { name, from, to } in page.rows {
            tr {
                td.clip { (name.topic) }
                td.number { (name.partition) }
                td { (nodes(from, |_| "")) }
                td { (nodes(to, |node| if from.contains(&node) { "" } else { "new" })) }
            }
        }
    };
    html! {
        form.card.form method="post" {
            p {
                strong { (counted(moves.len() as u64, "partition")) }
                " to change, with " (counted(replicas as u64, "new replica")) " and " (size(bytes))
                " to copy."
            }
            (table(&["Topic", ">Partition", "From", "To"], rows, ""))
            (page)
            input type="hidden" name="plan" value=(fingerprint(moves));
            (Field::new(&visit.input, "throttle", "Throttle")
                .blank("none")
                .hint("The most that a node copies in a second, such as 50MB")
                .line())
            (buttons("primary", "Start the moves", ADDRESS))
        }
    }
}

pub async fn act(visit: &Visit<'_>) -> Result<Outcome> {
    let (throttle, (survey, moves)) = (visit.input.read("throttle", throttle_rate)?, plan(visit).await?);
    if visit.input.text("plan") != fingerprint(&moves) || moves.is_empty() {
        return Err(
            Problem::input("the cluster has changed, so nothing was started").help("this is the new plan")
        );
    }
    let started = visit.client.start_moves(&survey, &moves, throttle).await;
    started.map_err(|error| {
        Problem::from(error).help("other moves may have begun, and a throttle stays on: see the Moves page")
    })?;
    let notice = format!("Started to move {}.", counted(moves.len() as u64, "partition"));
    let client = visit.client.clone();
    tokio::task::spawn_local(async move {
        if let Err(error) = see_through(&client, &moves, throttle.is_some()).await {
            tracing::warn!(
                "cannot tidy up after the console's moves, as `penstock cluster wait` would: {error}"
            );
        }
    });
    Ok(Outcome::Done(ADDRESS.into(), notice))
}

/// Moves may take hours, so a cluster that is out of reach for a while is waited for.
async fn see_through(client: &Client, moves: &[Relocation], were_throttled: bool) -> client::Result<()> {
    loop {
        match client.moving().await {
            Ok(moving) if moving.is_empty() => return client.finish_moves(moves, were_throttled).await,
            Err(error) if !error.is_retriable() => return Err(error),
            _ => tokio::time::sleep(PAUSE).await,
        }
    }
}
