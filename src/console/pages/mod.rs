//! The pages. `show` makes one, and `act` does what its form asks, through the same calls as the commands.

pub mod acls;
pub mod balance;
pub mod group;
pub mod login;
pub mod mirrors;
pub mod moves;
pub mod overview;
pub mod topic;
pub mod users;

use maud::{Markup, html};

use super::input::Input;
use super::view::units::count;
use super::view::{Paged, buttons, known, table};
use crate::client::Move;

/// Asks whether to go ahead, and posts the answer to the page's own address.
fn confirmation(question: Markup, class: &str, verb: &str, back: &str) -> Markup {
    html! { form.card.form method="post" { (question) (buttons(class, verb, back)) } }
}

/// Offsets as they are, and as they would be.
fn offset_changes(input: &Input, moves: &[Move]) -> Markup {
    let page = Paged::new(input, moves);
    let rows = html! {
        @for Move { topic, partition, from, to } in page.rows {
            tr {
                td.clip { (topic) }
                td.number { (partition) }
                td.number { (known(from.map(|from| from.0))) }
                td.number { (to) }
                td.number { (known(from.map(|from| count(*to - from)))) }
            }
        }
    };
    html! { (table(&["Topic", ">Partition", ">From", ">To", ">Change"], rows, "")) (page) }
}
