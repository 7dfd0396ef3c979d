//! Deleting a group.

use maud::html;

use super::subpage;
use crate::console::outcome::{Outcome, Page, Result};
use crate::console::pages::confirmation;
use crate::console::routes::Visit;
use crate::console::view::{bytes, group_address};

pub async fn show(visit: &Visit<'_>, name: &str) -> Result<Page> {
    let in_use = visit.client.group(name).await?.check_idle().err();
    let question = html! {
        p {
            "Delete " strong { (bytes::name(name)) }
            " with its offsets? Its consumers will no longer know where they were."
        }
    };
    let body = confirmation(question, "danger", "Delete the group", &group_address(name));
    Ok(subpage(name, "Delete", body).with(in_use.map(Into::into)))
}

pub async fn act(visit: &Visit<'_>, name: &str) -> Result<Outcome> {
    visit.client.delete_group(name).await?;
    Ok(Outcome::Done("/groups".into(), format!("Deleted group {name:?}.")))
}
