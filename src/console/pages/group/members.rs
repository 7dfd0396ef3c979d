//! A group's members, and what each reads.

use maud::html;

use super::tab;
use crate::console::outcome::{Page, Result};
use crate::console::routes::Visit;
use crate::console::view::{Paged, bytes, card, known, live, table, topic_address};

pub async fn show(visit: &Visit<'_>, name: &str) -> Result<Page> {
    let group = visit.client.group(name).await?;
    let page = Paged::new(&visit.input, &group.members);
    let rows = html! {
        @for member in page.rows {
            tr {
                td.clip { strong { (bytes::name(&member.client)) } }
                td { code { (member.host) } }
                td.clip title=(member.id) { code { (bytes::name(&member.id)) } }
                td.clip { (known(member.instance.as_deref().map(bytes::name))) }
                td.prose {
                    @for (topic, indexes) in &member.partitions {
                        div {
                            a href=(topic_address(topic)) { (bytes::name(topic)) }
                            " " (Vec::from_iter(indexes.iter().map(i32::to_string)).join(", "))
                        }
                    }
                }
            }
        }
    };
    let members = table(
        &["Client", "Host", "Member id", "Instance", "Partitions"],
        rows,
        "The group has no members now.",
    );
    Ok(tab(name, "Members", live(5, card("", html! { (members) (page) }))))
}
