//! More partitions for a topic.

use maud::html;

use super::subpage;
use crate::console::outcome::{Outcome, Page, Result};
use crate::console::pages::confirmation;
use crate::console::routes::Visit;
use crate::console::view::{Field, topic_address};
use crate::types::counted;

pub async fn show(visit: &Visit<'_>, name: &str) -> Result<Page> {
    let present = counted(visit.client.topic(name).await?.partitions.len() as u64, "partition");
    let question = html! {
        p {
            "The topic has " strong { (present) }
            ". Adding some changes where new records with a key go, and cannot be undone."
        }
        (Field::new(&visit.input, "total", "New total").required().focused().line())
    };
    Ok(subpage(
        name,
        "Add partitions",
        confirmation(question, "primary", "Add the partitions", &topic_address(name)),
    ))
}

pub async fn act(visit: &Visit<'_>, name: &str) -> Result<Outcome> {
    let topic = visit.client.add_partitions(name, visit.input.number("total")?.unwrap_or(0)).await?;
    let notice = format!("Topic {name:?} now has {} partitions.", topic.partitions.len());
    Ok(Outcome::Done(format!("{}/partitions", topic_address(name)), notice))
}
