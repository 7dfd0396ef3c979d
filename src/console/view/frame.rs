//! What surrounds every page, and the files that it loads.

use std::sync::LazyLock;

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::routing::get;
use maud::{DOCTYPE, Markup, html};

use super::heading;
use crate::console::Site;
use crate::console::outcome::{Page, Problem, Section};
use crate::types::NodeId;

const ASSETS: [(&str, &str, &str); 3] = [
    ("/assets/console.css", "text/css; charset=utf-8", include_str!("../assets/console.css")),
    ("/assets/console.js", "text/javascript; charset=utf-8", include_str!("../assets/console.js")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

/// Each with its checksum, so that browsers may keep it until it changes.
static ADDRESSES: LazyLock<[String; 3]> = LazyLock::new(|| {
    ASSETS.map(|(path, _, text)| format!("{path}?{:x}", crate::wire::checksum(text.as_bytes())))
});

/// With its address, its key after `g`, and its icon's outline.
const NAVIGATION: [(Section, &str, &str, char, &str); 7] = [
    (Section::Overview, "Overview", "/", 'o', "M1.5 8.5h3l2-5 3 9.5 2-4.5h3"),
    (Section::Topics, "Topics", "/topics", 't', "M2 4h12M2 8h8M2 12h10"),
    (Section::Groups, "Groups", "/groups", 'g', "M2 8h4m0 0 3-4.5h5M6 8h8M6 8l3 4.5h5"),
    (Section::Moves, "Moves", "/moves", 'm', "M2.5 5h11L11 2.5M13.5 11h-11L5 13.5"),
    (Section::Mirrors, "Mirrors", "/mirrors", 'r', "M8 1.5v13M5.5 4.5 2 8l3.5 3.5zM10.5 4.5 14 8l-3.5 3.5z"),
    (Section::Users, "Users", "/users", 'u', "M8 2a2.7 2.7 0 1 0 .01 0M2.8 14c.5-5.5 9.9-5.5 10.4 0"),
    (Section::Acls, "ACLs", "/acls", 'a', "M3 7h10v7H3zM5 7V5a3 3 0 0 1 6 0v2"),
];

pub fn assets() -> Router {
    ASSETS.into_iter().fold(Router::new(), |router, (path, kind, text)| {
        router
            .route(path, get(([(CONTENT_TYPE, kind), (CACHE_CONTROL, "max-age=31536000, immutable")], text)))
    })
}

pub struct Frame {
    node: NodeId,
    /// Until then there is no navigation.
    is_in: bool,
    user: Option<String>,
}

impl Frame {
    pub fn new(site: &Site) -> Self {
        Self { node: site.settings.broker().node_id, is_in: false, user: None }
    }

    pub fn enter(&mut self, user: Option<String>) {
        (self.is_in, self.user) = (true, user);
    }

    pub fn around(&self, page: Page, notice: Option<String>) -> Markup {
        let [style, script, icon] = &*ADDRESSES;
        let brand = html! { a.brand href="/" { img src=(icon) alt="" width="22" height="22"; "Penstock" } };
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (page.title) " · Penstock" }
                    link rel="icon" href=(icon);
                    link rel="stylesheet" href=(style);
                    script type="module" src=(script) {}
                }
                body.outside[!self.is_in] {
                    @if self.is_in {
                        a.skip href="#main" { "Skip to the page" }
                        aside { (brand) (self.navigation(page.section)) }
                    } @else {
                        (brand)
                    }
                    main #main {
                        (page.head)
                        @if let Some(notice) = notice { p.banner.good role="status" { (notice) } }
                        @if let Some(Problem { cause, help, .. }) = &page.problem {
                            p.banner.bad role="alert" {
                                strong { (cause) } @if let Some(help) = help { span { (help) } }
                            }
                        }
                        p #stale .banner.warn role="status" hidden {
                            "This page has stopped updating. Trying again…"
                        }
                        (page.body)
                    }
                }
            }
        }
    }

    fn navigation(&self, current: Option<Section>) -> Markup {
        html! {
            nav aria-label="Sections" {
                @for (section, name, address, key, outline) in NAVIGATION {
                    a href=(address) data-key=(key)
                        aria-current=[(current == Some(section)).then_some("page")] {
                        svg viewBox="0 0 16 16" aria-hidden="true" { path d=(outline) {} }
                        (name)
                        kbd aria-hidden="true" { "g " (key) }
                    }
                }
            }
            footer {
                @if let Some(user) = &self.user {
                    form method="post" action="/logout" { strong.clip { (user) } button.quiet { "Log out" } }
                }
                p { "Node " (self.node) " · v" (env!("CARGO_PKG_VERSION")) }
                p { "Times are in UTC" }
            }
        }
    }
}

impl From<Problem> for Page {
    fn from(problem: Problem) -> Self {
        let title = problem.status.canonical_reason().unwrap_or("Error");
        Self {
            section: None,
            title: title.into(),
            head: heading(&[], title, html! {}),
            problem: Some(problem),
            body: html! {},
        }
    }
}
