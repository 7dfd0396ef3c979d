//! Who may do what.

use maud::{Markup, html};

use super::confirmation;
use crate::client::acl_text::{host, operation, pattern, principal};
use crate::console::input::link;
use crate::console::outcome::{Outcome, Page, Problem, Result, Section};
use crate::console::routes::Visit;
use crate::console::view::bytes::name;
use crate::console::view::{Field, Paged, Tone, badge, card, heading, live, matching, search_box, table};
use crate::metadata::{Acl, Operation, ResourceType};
use crate::security::{AclFilter, CLUSTER_NAME};
use crate::types::{ErrorCode, counted};

const ADDRESS: &str = "/acls";
const COLUMNS: [&str; 7] = ["Principal", "Permission", "Operation", "Resource", "Name", "Host", ""];
const OPERATIONS: [Operation; 9] = {
    use Operation::*;
    [Read, Write, Describe, Create, Delete, Alter, DescribeConfigs, AlterConfigs, All]
};

fn subpage(title: &str, body: Markup) -> Page {
    Page::new(Section::Acls, title, heading(&[("ACLs", ADDRESS)], title, html! {}), body)
}

fn cells(acl: &Acl) -> Markup {
    html! {
        td.clip { strong { (name(&acl.principal)) } }
        td { @if acl.allow { (badge(Tone::Good, "allow")) } @else { (badge(Tone::Bad, "deny")) } }
        td { (format!("{:?}", acl.operation)) }
        td { (format!("{:?}", acl.kind)) }
        td.clip { code { (name(&acl.name)) } @if acl.prefixed { " " (badge(Tone::Plain, "prefix")) } }
        td { code { (name(&acl.host)) } }
    }
}

pub async fn list(visit: &Visit<'_>) -> Result<Page> {
    let page = |actions, body| Page::new(Section::Acls, "ACLs", heading(&[], "ACLs", actions), body);
    let mut acls = match visit.client.acls(&AclFilter::default()).await {
        Err(error) if error.code() == Some(ErrorCode::SecurityDisabled) => {
            let off = "ACLs are off, so everyone may do everything. They come into force with the first listener \
                 that has logins.";
            return Ok(page(html! {}, card("", html! { p.empty { (off) } })));
        }
        acls => acls?,
    };
    let matches = matching(&visit.input);
    acls.retain(|acl| matches(&acl.principal) || matches(&acl.name));
    acls.sort();
    let paged = Paged::new(&visit.input, &acls);
    let rows = html! {
        @for acl in paged.rows {
            @let address = link("/acls/delete", &[("acl", &serde_json::to_string(acl).unwrap_or_default())]);
            tr { (cells(acl)) td.links { a href=(address) { "Delete" } } }
        }
    };
    let body = html! {
        (search_box(&visit.input, "Search principals and names", html! {}))
        (live(0, card("", html! { (table(&COLUMNS, rows, "There are no such ACLs.")) (paged) })))
    };
    Ok(page(html! { a.button.primary href="/new-acl" { "New ACL" } }, body))
}

pub async fn show_new(visit: &Visit<'_>) -> Result<Page> {
    let field = |name, label| Field::new(&visit.input, name, label);
    let kinds = [
        ("Topic", "Topic"),
        ("Group", "Group"),
        ("TransactionalId", "Transactional id"),
        ("Cluster", "The cluster"),
    ];
    let fields = html! {
        div.row {
            (field("user", "User").hint("A name, or * for everyone").required().focused().line())
            (field("permission", "Permission").choice(&[("allow", "Allow"), ("deny", "Deny")]))
        }
        fieldset {
            legend { "Operations" }
            @for each in OPERATIONS.map(|it| format!("{it:?}")) {
                label.tick {
                    input type="checkbox" name="operation" value=(each)
                        checked[visit.input.chosen("operation").any(|it| it == each)]; (each)
                }
            }
        }
        div.row {
            (field("kind", "Resource").choice(&kinds))
            (field("name", "Name").hint("One name, a prefix such as orders*, or * for all").line())
        }
        (field("host", "From").blank("anywhere").hint("An IP address, or a range such as 10.0.0.0/8").line())
    };
    Ok(subpage("New ACL", confirmation(fields, "primary", "Add the ACL", ADDRESS)))
}

pub async fn create(visit: &Visit<'_>) -> Result<Outcome> {
    let input = &visit.input;
    let principal = input.read("user", principal)?.ok_or_else(|| Problem::input("name a user"))?;
    let host = input.read("host", host)?.unwrap_or("*".into());
    let kind = ResourceType::ALL.iter().find(|kind| format!("{kind:?}") == input.text("kind"));
    let (kind, (prefixed, name)) = match (kind, input.text("name")) {
        (Some(ResourceType::Cluster), _) => (ResourceType::Cluster, (false, CLUSTER_NAME)),
        (None, _) | (_, "") => return Err(Problem::input("name the resource, or all by *")),
        (Some(&kind), name) => (kind, pattern(name)),
    };
    let acl = |text| {
        let (principal, host, allow) =
            (principal.as_str().into(), host.as_str().into(), input.text("permission") == "allow");
        Ok(Acl {
            principal,
            kind,
            prefixed,
            name: name.into(),
            host,
            operation: operation(text).map_err(Problem::input)?,
            allow,
        })
    };
    let acls = input.chosen("operation").map(acl).collect::<Result<Vec<_>>>()?;
    if acls.is_empty() {
        return Err(Problem::input("choose at least one operation"));
    }
    visit.client.create_acls(&acls).await?;
    Ok(Outcome::Done(ADDRESS.into(), format!("Added {}.", counted(acls.len() as u64, "ACL"))))
}

fn chosen(visit: &Visit<'_>) -> Result<Acl> {
    serde_json::from_str(visit.input.exact("acl")).map_err(|_| Problem::missing("the address names no ACL"))
}

pub async fn show_delete(visit: &Visit<'_>) -> Result<Page> {
    let question = html! {
        p { "Delete this ACL? That holds from each client's next request on." }
        (table(&COLUMNS[..6], html! { tr { (cells(&chosen(visit)?)) } }, ""))
    };
    Ok(subpage("Delete an ACL", confirmation(question, "danger", "Delete the ACL", ADDRESS)))
}

pub async fn delete(visit: &Visit<'_>) -> Result<Outcome> {
    visit.client.delete_acls(&[chosen(visit)?]).await?;
    Ok(Outcome::Done(ADDRESS.into(), "Deleted the ACL.".into()))
}
