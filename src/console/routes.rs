//! The console's addresses.

use std::time::Duration;

use axum::http::StatusCode;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::desk::Desk;
use super::input::{Input, decode};
use super::outcome::{Outcome, Page, Problem, Result};
use super::pages::{acls, balance, group, mirrors, moves, overview, topic, users};
use crate::client::{self, Client};

/// How long a page waits for a figure that it can do without.
pub const BRIEFLY: Duration = Duration::from_secs(3);

/// One request of someone who was let in.
pub struct Visit<'a> {
    pub desk: &'a Desk,
    /// It has this user's rights.
    pub client: Client,
    pub input: Input,
    pub posts: bool,
}

fn parts(input: &Input) -> Vec<String> {
    input.path.split('/').filter(|part| !part.is_empty()).map(decode).collect()
}

/// Those pages can be slow, so they take turns among themselves.
pub fn reads_messages(input: &Input) -> bool {
    let parts = parts(input);
    matches!(
        Vec::from_iter(parts.iter().map(String::as_str))[..],
        ["topics", _] | ["topics", _, "messages", ..]
    )
}

pub async fn route(visit: &Visit<'_>) -> Result<Outcome> {
    let parts = parts(&visit.input);
    let answer = match Vec::from_iter(parts.iter().map(String::as_str))[..] {
        [] => visit.page(overview::show(visit)),
        ["topics"] => visit.page(topic::list::show(visit)),
        ["new-topic"] => visit.form(topic::create::show(visit), topic::create::act(visit)),
        ["topics", name] => visit.page(topic::messages::show(visit, name)),
        ["topics", name, "messages", index, offset] => {
            topic::record::show(visit, name, index, offset).boxed_local()
        }
        ["topics", name, "send"] => visit.form(topic::send::show(visit, name), topic::send::act(visit, name)),
        ["topics", name, "partitions"] => visit.page(topic::partitions::show(visit, name)),
        ["topics", name, "add-partitions"] => {
            visit.form(topic::grow::show(visit, name), topic::grow::act(visit, name))
        }
        ["topics", name, "settings"] => visit.page(topic::settings::list(visit, name)),
        ["topics", name, "settings", key] => {
            visit.form(topic::settings::show(visit, name, key), topic::settings::act(visit, name, key))
        }
        ["topics", name, "trim"] => visit.form(topic::trim::show(visit, name), topic::trim::act(visit, name)),
        ["topics", name, "delete"] => {
            visit.form(topic::delete::show(visit, name), topic::delete::act(visit, name))
        }
        ["groups"] => visit.page(group::list::show(visit)),
        ["groups", name] => visit.page(group::lag::show(visit, name)),
        ["groups", name, "members"] => visit.page(group::members::show(visit, name)),
        ["groups", name, "reset"] => {
            visit.form(group::reset::show(visit, name), group::reset::act(visit, name))
        }
        ["groups", name, "delete"] => {
            visit.form(group::delete::show(visit, name), group::delete::act(visit, name))
        }
        ["moves"] => visit.page(moves::show(visit)),
        ["moves", "balance"] => visit.form(balance::show(visit), balance::act(visit)),
        ["moves", "elect"] => visit.form(moves::show_election(visit), moves::elect(visit)),
        ["moves", "cancel"] => visit.form(moves::show_cancel(visit), moves::cancel(visit)),
        ["moves", "unthrottle"] => visit.form(moves::show_unthrottle(), moves::unthrottle(visit)),
        ["mirrors"] => visit.page(mirrors::list(visit)),
        ["mirrors", name] => visit.page(mirrors::show(visit, name)),
        ["users"] => visit.page(users::list(visit)),
        ["new-user"] => visit.form(users::show_new(visit), users::create(visit)),
        ["users", name, "password"] => {
            visit.form(users::show_password(visit, name), users::renew(visit, name))
        }
        ["users", name, "delete"] => visit.form(users::show_delete(visit, name), users::delete(visit, name)),
        ["acls"] => visit.page(acls::list(visit)),
        ["new-acl"] => visit.form(acls::show_new(visit), acls::create(visit)),
        ["acls", "delete"] => visit.form(acls::show_delete(visit), acls::delete(visit)),
        _ => return Err(Problem::missing("there is no such page")),
    };
    answer.await
}

type Answer<'a> = LocalBoxFuture<'a, Result<Outcome>>;

impl Visit<'_> {
    fn page<'a>(&self, show: impl Future<Output = Result<Page>> + 'a) -> Answer<'a> {
        self.form(show, async {
            Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this page takes no form"))
        })
    }

    /// Only a POST acts. If that fails, the page is shown again with the problem and all that was typed.
    fn form<'a>(
        &self,
        show: impl Future<Output = Result<Page>> + 'a,
        act: impl Future<Output = Result<Outcome>> + 'a,
    ) -> Answer<'a> {
        if !self.posts {
            return show.map(|page| page.map(Outcome::Page)).boxed_local();
        }
        Box::pin(async {
            match act.await {
                Ok(outcome) => Ok(outcome),
                Err(problem) => match show.await {
                    Ok(page) => Ok(Outcome::Page(page.with(Some(problem)))),
                    Err(_) => Err(problem),
                },
            }
        })
    }
}

/// Nothing, if the user may not know or a node is slow to say.
pub async fn briefly<T>(call: impl Future<Output = client::Result<T>>) -> Option<T> {
    tokio::time::timeout(BRIEFLY, call).await.ok()?.ok()
}
