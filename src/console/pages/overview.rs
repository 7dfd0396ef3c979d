//! The cluster at a glance: its health, its traffic and its nodes.

use std::collections::BTreeMap;
use std::time::Duration;

use maud::{Markup, html};

use super::topic::replicas::{State, role};
use crate::client::{Health, NodeState};
use crate::console::outcome::{Page, Result, Section};
use crate::console::routes::Visit;
use crate::console::view::units::{count, rough, size, span};
use crate::console::view::{
    Chart, Paged, Tone, badge, card, facts, gauge, heading, known, live, nodes, table, topic_address,
};
use crate::console::watch::{NodeFigures, Traffic};
use crate::types::{NodeId, Timestamp};

const SHORTEST_PERIOD: Duration = Duration::from_secs(60);

pub async fn show(visit: &Visit<'_>) -> Result<Page> {
    let page = |body| Page::new(Section::Overview, "Overview", heading(&[], "Overview", html! {}), body);
    // The nodes' figures do not pass through the user's connection, so the right to them is asked for here.
    if !visit.client.may_describe_cluster().await? {
        return Ok(page(card(
            "",
            html! {
                p.empty {
                    "You may not describe the cluster, but you can open your " a href="/topics" { "topics" }
                    " and " a href="/groups" { "groups" } "."
                }
            },
        )));
    }
    let (health, figures) = tokio::join!(Health::check(&visit.client), visit.desk.site.watch.nodes());
    let (health, figures) =
        (health?, BTreeMap::from_iter(figures.into_iter().filter_map(|(id, it)| Some((id, it?)))));
    let rows = html! { @for node in &health.nodes { (node_row(node, &health, figures.get(&node.id))) } };
    let columns = [
        "Node",
        "State",
        "Address",
        ">Leaders",
        ">Replicas",
        "Shard load",
        ">Connections",
        ">Memory",
        "Disk",
        ">Up for",
    ];
    let body = html! {
        @if !health.problems.is_empty() {
            p.banner.bad { strong { "The cluster is not healthy" } span { (health.problems.join("; ")) } }
        }
        (summary(&health))
        (traffic(&figures))
        (card("Nodes", table(&columns, rows, "")))
        (troubles(visit, &health))
        p.faint { "Cluster " code { (health.id) } }
    };
    Ok(page(live(5, body)))
}

fn summary(health: &Health) -> Markup {
    let up = health.nodes.iter().filter(|node| node.up).count();
    let alarming =
        |number: usize, class: &str| html! { span class=[(number > 0).then_some(class)] { (count(number)) } };
    facts([
        (
            "Health",
            html! {
                @if health.problems.is_empty() {
                    span.state.good { "Healthy" }
                } @else {
                    span.state.bad { "Unhealthy" }
                }
            },
        ),
        ("Nodes up", html! { (up) small { " of " (health.nodes.len()) } }),
        ("Topics", html! { a href="/topics?internal=on" { (count(health.topics)) } }),
        ("Partitions", html! { (count(health.partitions)) }),
        ("Under-replicated", alarming(health.under_replicated.len(), "warn")),
        ("Offline", alarming(health.offline.len(), "bad")),
        ("Moving", html! { a href="/moves" { (count(health.moving)) } }),
    ])
}

fn traffic(figures: &BTreeMap<NodeId, NodeFigures>) -> Markup {
    // A sample that only some nodes have taken yet would look like a drop.
    let newest = figures.values().filter_map(|node| node.traffic.last()).map(|sample| sample.at).min();
    let end = newest.unwrap_or_else(Timestamp::now);
    let samples = Vec::from_iter(figures.values().flat_map(|node| &node.traffic).filter(|it| it.at <= end));
    let start = samples.iter().map(|sample| sample.at).fold(end - SHORTEST_PERIOD, Timestamp::min);
    let chart = |title, figure: fn(&Traffic) -> f64, unit| {
        let mut sums = BTreeMap::<Timestamp, f64>::new();
        samples.iter().for_each(|sample| *sums.entry(sample.at).or_default() += figure(sample));
        Chart { title, points: sums.into_iter().collect(), period: start..end, unit }
    };
    let rate: fn(f64) -> String = |bytes| format!("{}/s", size(bytes as u64).replace(".0 ", " "));
    html! {
        div.charts {
            (chart("Produced", |it| it.bytes_in, rate))
            (chart("Consumed", |it| it.bytes_out, rate))
            (chart("Records in", |it| it.records_in, |records| format!("{}/s", rough(records))))
            (chart("Requests", |it| it.requests, |requests| format!("{}/s", rough(requests))))
        }
    }
}

fn node_row(node: &NodeState, health: &Health, figures: Option<&NodeFigures>) -> Markup {
    html! {
        tr {
            td { strong { (node.id) } }
            td {
                @if node.up { (badge(Tone::Good, "up")) } @else { (badge(Tone::Bad, "down")) }
                @if health.controller == Some(node.id) { " " (badge(Tone::Plain, "controller")) }
            }
            td {
                code { (known(node.address.as_ref())) }
                @if let Some(rack) = &node.rack { span.faint { " · " (rack) } }
            }
            td.number { (count(node.leaders)) }
            td.number { (count(node.replicas)) }
            td { (known(figures.map(shards))) }
            td.number { (known(figures.map(|it| count(connections(it))))) }
            td.number { (known(figures.map(|it| size(it.memory_bytes)))) }
            td { (known(figures.map(disks))) }
            td.number title=[figures.map(|it| format!("version {}", it.version))] {
                (known(figures.map(|it| span(Timestamp::now().since(it.started)))))
            }
        }
    }
}

fn connections(node: &NodeFigures) -> u64 {
    node.shards.iter().map(|shard| shard.connections).sum()
}

fn shards(node: &NodeFigures) -> Markup {
    let busiest = node.shards.iter().map(|shard| shard.busy).fold(0.0, f64::max);
    html! {
        span.shards {
            @for (index, shard) in node.shards.iter().enumerate() {
                @let label = format!(
                    "shard {index}: {:.0}% busy, {} replicas, {} connections",
                    shard.busy * 100.0, shard.replicas, shard.connections
                );
                span title=(label) { (gauge(shard.busy, &label)) }
            }
        }
        span.faint title="of the busiest shard" { (format!("{:.0}%", busiest * 100.0)) }
    }
}

fn disks(node: &NodeFigures) -> Markup {
    html! {
        @for disk in &node.disks {
            @let used = disk.total_bytes.saturating_sub(disk.free_bytes);
            div title=(disk.path) {
                @if disk.online {
                    (gauge(used as f64 / disk.total_bytes.max(1) as f64, &disk.path))
                    span.faint { (size(disk.free_bytes)) " free" }
                } @else {
                    (badge(Tone::Bad, "offline"))
                }
            }
        }
    }
}

fn troubles(visit: &Visit<'_>, health: &Health) -> Markup {
    let all = Vec::from_iter(health.offline.iter().chain(&health.under_replicated));
    let page = Paged::new(&visit.input, &all);
    let rows = html! {
        @for it in page.rows {
            tr {
                td.clip { a href={ (topic_address(&it.name.topic)) "/partitions" } { (it.name.topic) } }
                td.number { (it.name.partition) }
                td { (it.leader.map_or(State::Offline, |_| State::UnderReplicated)) }
                td { (nodes(&it.replicas, |node| role(node, it.leader, &it.in_sync))) }
            }
        }
    };
    html! {
        @if !all.is_empty() {
            (card("Partitions in trouble", html! {
                (table(&["Topic", ">Partition", "State", "Replicas"], rows, ""))
                (page)
            }))
        }
    }
}
