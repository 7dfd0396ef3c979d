//! A topic's partitions, with their replicas, offsets and sizes.

use maud::html;

use super::replicas::{State, factor, role, settled};
use super::{size_of, sizes, tab};
use crate::client::PartitionName;
use crate::console::input::link;
use crate::console::outcome::{Page, Result};
use crate::console::routes::{Visit, briefly};
use crate::console::view::units::{count, size};
use crate::console::view::{Paged, card, facts, known, live, nodes, table, topic_address};

pub async fn show(visit: &Visit<'_>, name: &str) -> Result<Page> {
    let (client, topic) = (&visit.client, visit.client.topic(name).await?);
    let page = Paged::new(&visit.input, &topic.partitions);
    let led = topic.led(page.rows.iter().map(|it| it.index));
    let (sizes, extents) =
        tokio::join!(sizes(client, [&topic].into_iter()), briefly(client.extents(&topic, &led)));
    let image = visit.desk.site.commons.quorum.image();
    let rows = html! {
        @for it in page.rows {
            @let index = it.index.to_string();
            @let extent = extents.as_ref().and_then(|all| all.get(&it.index).copied());
            @let bytes = sizes.whole(&PartitionName { topic: name.into(), partition: it.index });
            @let replicas = Vec::from_iter(it.replicas.iter().map(ToString::to_string)).join(", ");
            @let as_it_is = [("topic", name), ("partition", &*index), ("nodes", &*replicas)];
            @let settled = settled(&image, &topic, it);
            @let role = |node| if settled.contains(&node) { role(node, it.leader, &it.in_sync) } else { "new" };
            tr {
                td { strong { (index) } }
                td { (State::of(&image, &topic, it)) }
                td { (nodes(&it.replicas, role)) }
                td.number { (known(extent.map(|(start, _)| start.0))) }
                td.number { (known(extent.map(|(_, end)| end.0))) }
                td.number { (known(extent.map(|(start, end)| count(end - start)))) }
                td.number { (known(bytes.map(size))) }
                td.links {
                    a href=(link(&topic_address(name), &[("partitions", &index)])) { "Messages" }
                    a href=(link("/moves/balance", &as_it_is)) { "Move" }
                }
            }
        }
    };
    let columns = ["Partition", "State", "Replicas", ">Start", ">End", ">Records", ">Size", ""];
    let body = html! {
        (facts([
            ("Partitions", html! { (count(topic.partitions.len())) }),
            ("Replication factor", known(factor(&image, &topic))),
            ("Size of one copy", known(size_of(&topic, &sizes).map(size))),
            ("Id", html! { code { (topic.id) } }),
        ]))
        (card("", html! { (table(&columns, rows, "")) (page) }))
    };
    Ok(tab(name, "Partitions", live(5, body)))
}
