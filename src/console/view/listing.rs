//! Search and paging, which keep a page short however long its list is.

use maud::{Markup, Render, html};

use super::units::count;
use crate::console::input::Input;

const ROWS: usize = 50;

/// `more` are further controls of the same form.
pub fn search_box(input: &Input, label: &str, more: Markup) -> Markup {
    html! {
        form.toolbar role="search" data-instant {
            input type="search" name="q" value=(input.text("q")) placeholder=(label) aria-label=(label)
                autocomplete="off";
            (more)
        }
    }
}

/// Whether a text holds what is in the search box, in any case.
pub fn matching(input: &Input) -> impl Fn(&str) -> bool {
    let wanted = input.text("q").to_lowercase();
    move |text| wanted.is_empty() || text.to_lowercase().contains(&wanted)
}

/// The rows of one page. It renders as the way to the others.
pub struct Paged<'a, T> {
    pub rows: &'a [T],
    input: &'a Input,
    page: usize,
    total: usize,
}

impl<'a, T> Paged<'a, T> {
    pub fn new(input: &'a Input, all: &'a [T]) -> Self {
        let page = input.text("page").parse().unwrap_or(1).clamp(1, all.len().div_ceil(ROWS).max(1));
        Self { rows: all.chunks(ROWS).nth(page - 1).unwrap_or_default(), input, page, total: all.len() }
    }
}

impl<T> Render for Paged<'_, T> {
    fn render(&self) -> Markup {
        let (before, to) =
            ((self.page - 1) * ROWS, |page: usize| self.input.link(&[("page", &page.to_string())]));
        html! {
            @if self.total > ROWS {
                nav.pager aria-label="Pages" {
                    span {
                        (count(before + 1)) "–" (count(before + self.rows.len())) " of " (count(self.total))
                    }
                    @if self.page > 1 { a.button href=(to(self.page - 1)) rel="prev" { "Previous" } }
                    @if before + ROWS < self.total { a.button href=(to(self.page + 1)) rel="next" { "Next" } }
                }
            }
        }
    }
}
