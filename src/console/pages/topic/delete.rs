//! Deleting a topic.

use maud::html;

use super::{confirmed, identity, subpage};
use crate::console::outcome::{Outcome, Page, Problem, Result};
use crate::console::pages::confirmation;
use crate::console::routes::Visit;
use crate::console::view::{Field, topic_address};

pub async fn show(visit: &Visit<'_>, name: &str) -> Result<Page> {
    let question = html! {
        p {
            "Delete " strong { (name) }
            ", with all its records and the offsets that groups have in it? This cannot be undone."
        }
        (identity(&visit.client.topic(name).await?))
        (Field::new(&visit.input, "name", "Type the topic's name").required().focused().line())
    };
    Ok(subpage(name, "Delete", confirmation(question, "danger", "Delete the topic", &topic_address(name))))
}

pub async fn act(visit: &Visit<'_>, name: &str) -> Result<Outcome> {
    if visit.input.text("name") != name {
        return Err(Problem::input("that is not the topic's name, so nothing was deleted"));
    }
    visit.client.delete_topic(&confirmed(visit, name).await?.name).await?;
    Ok(Outcome::Done("/topics".into(), format!("Deleted topic {name:?}.")))
}
