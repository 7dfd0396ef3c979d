//! The users who log in with a password.

use maud::{Markup, html};

use super::confirmation;
use crate::client::User;
use crate::config::Mechanism;
use crate::console::input::{encode, link};
use crate::console::outcome::{Outcome, Page, Problem, Result, Section};
use crate::console::routes::Visit;
use crate::console::view::bytes::name;
use crate::console::view::{Field, Paged, Tone, badge, card, heading, live, matching, search_box, table};
use crate::security::{principal_of, scram};

const ADDRESS: &str = "/users";
const COLUMNS: [&str; 3] = ["User", "Mechanisms", ""];

fn subpage(title: &str, body: Markup) -> Page {
    Page::new(Section::Users, title, heading(&[("Users", ADDRESS)], title, html! {}), body)
}

pub async fn list(visit: &Visit<'_>) -> Result<Page> {
    let (mut users, matches) = (visit.client.users().await?, matching(&visit.input));
    users.retain(|user| matches(&user.name));
    let page = Paged::new(&visit.input, &users);
    let rows = html! {
        @for user in page.rows {
            tr {
                td.clip { strong { (name(&user.name)) } }
                td {
                    @for &scram in &user.mechanisms {
                        (badge(Tone::Plain, Mechanism::Scram(scram).name())) " "
                    }
                }
                td.links {
                    a href=(link("/acls", &[("q", &principal_of(&user.name))])) { "ACLs" }
                    a href={ "/users/" (encode(&user.name)) "/password" } { "New password" }
                    a href={ "/users/" (encode(&user.name)) "/delete" } { "Delete" }
                }
            }
        }
    };
    let body = html! {
        (search_box(&visit.input, "Search users", html! {}))
        (live(0, card("", html! { (table(&COLUMNS, rows, "There are no such users.")) (page) })))
    };
    let head = heading(&[], "Users", html! { a.button.primary href="/new-user" { "New user" } });
    Ok(Page::new(Section::Users, "Users", head, body))
}

fn password_field(visit: &Visit<'_>) -> Markup {
    Field::new(&visit.input, "password", "Password").blank("a random one").secret("new-password")
}

pub async fn show_new(visit: &Visit<'_>) -> Result<Page> {
    let fields = html! {
        (Field::new(&visit.input, "name", "Name").required().focused().line()) (password_field(visit))
    };
    Ok(subpage("New user", confirmation(fields, "primary", "Create the user", ADDRESS)))
}

pub async fn create(visit: &Visit<'_>) -> Result<Outcome> {
    let user = visit.input.text("name");
    if visit.client.users().await?.iter().any(|it| it.name == user) {
        return Err(Problem::input(format!("user {user:?} exists"))
            .help("the list of users can give it a new password"));
    }
    put(visit, user, format!("Created user {user:?}.")).await
}

pub async fn show_password(visit: &Visit<'_>, user: &str) -> Result<Page> {
    let question = html! {
        p {
            "The old password of " strong { (name(&find(visit, user).await?.name)) }
            " stops working. Open connections stay."
        }
        (password_field(visit))
    };
    Ok(subpage("New password", confirmation(question, "danger", "Replace the password", ADDRESS)))
}

pub async fn renew(visit: &Visit<'_>, user: &str) -> Result<Outcome> {
    put(visit, &find(visit, user).await?.name, format!("User {user:?} has a new password.")).await
}

async fn put(visit: &Visit<'_>, user: &str, notice: String) -> Result<Outcome> {
    let made = visit.input.exact("password").is_empty().then(scram::fresh_text);
    visit.client.put_user(user, &made.as_deref().unwrap_or(visit.input.exact("password")).into()).await?;
    let Some(password) = made else { return Ok(Outcome::Done(ADDRESS.into(), notice)) };
    let body = html! {
        section.card.form {
            p { (notice) " The password is not shown again:" }
            pre #password { (password) }
            div.buttons { a.button href=(ADDRESS) { "Done" } }
        }
    };
    Ok(Outcome::Page(subpage(user, body)))
}

pub async fn show_delete(visit: &Visit<'_>, user: &str) -> Result<Page> {
    let user = find(visit, user).await?;
    let question =
        html! { p { "Delete " strong { (name(&user.name)) } "? Its connections end. Its ACLs stay." } };
    Ok(subpage("Delete a user", confirmation(question, "danger", "Delete the user", ADDRESS)))
}

pub async fn delete(visit: &Visit<'_>, user: &str) -> Result<Outcome> {
    visit.client.delete_user(&find(visit, user).await?).await?;
    Ok(Outcome::Done(ADDRESS.into(), format!("Deleted user {user:?}.")))
}

async fn find(visit: &Visit<'_>, user: &str) -> Result<User> {
    let found = visit.client.users().await?.into_iter().find(|it| it.name == user);
    found.ok_or_else(|| Problem::missing(format!("there is no user {user:?}")))
}
