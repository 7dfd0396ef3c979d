//! The fields of forms. Each shows what the request holds for it, so a refused form loses nothing.

use maud::{Markup, html};

use crate::console::input::Input;

pub const PLACES: &str = "start, end, an offset, -100 before the end, an age such as 2h, or a time in UTC";

pub struct Field<'a> {
    name: &'a str,
    label: &'a str,
    value: Option<&'a str>,
    placeholder: Option<&'a str>,
    hint: Option<&'a str>,
    required: bool,
    focused: bool,
}

impl<'a> Field<'a> {
    pub fn new(input: &'a Input, name: &'a str, label: &'a str) -> Self {
        let value = input.get(name);
        Self { name, label, value, placeholder: None, hint: None, required: false, focused: false }
    }

    /// The value at first.
    pub fn or(self, value: &'a str) -> Self {
        Self { value: self.value.or(Some(value)), ..self }
    }

    /// What leaving it blank means.
    pub fn blank(self, meaning: &'a str) -> Self {
        Self { placeholder: Some(meaning), ..self }
    }

    pub fn hint(self, hint: &'a str) -> Self {
        Self { hint: Some(hint), ..self }
    }

    pub fn required(self) -> Self {
        Self { required: true, ..self }
    }

    pub fn focused(self) -> Self {
        Self { focused: true, ..self }
    }

    pub fn line(self) -> Markup {
        self.around(html! {
            input id=(self.name) name=(self.name) value=[self.value] placeholder=[self.placeholder]
                required[self.required] autofocus[self.focused] spellcheck="false" autocapitalize="off";
        })
    }

    /// Its value is never sent back. `purpose` tells a password manager what it is for.
    pub fn secret(self, purpose: &str) -> Markup {
        self.around(html! {
            input type="password" id=(self.name) name=(self.name) placeholder=[self.placeholder]
                autofocus[self.focused] autocomplete=(purpose);
        })
    }

    pub fn lines(self, rows: u8) -> Markup {
        // Browsers drop a line end that comes first.
        self.around(html! {
            textarea id=(self.name) name=(self.name) rows=(rows) placeholder=[self.placeholder]
                spellcheck="false" {
                "\n" (self.value.unwrap_or_default())
            }
        })
    }

    /// Each choice is a value and its name.
    pub fn choice(self, choices: &[(&str, &str)]) -> Markup {
        self.around(html! {
            select id=(self.name) name=(self.name) {
                @for &(value, name) in choices {
                    option value=(value) selected[self.value == Some(value)] { (name) }
                }
            }
        })
    }

    pub fn tick(self) -> Markup {
        html! {
            label.tick { input type="checkbox" name=(self.name) checked[self.value.is_some()]; (self.label) }
        }
    }

    fn around(&self, control: Markup) -> Markup {
        html! {
            div.field {
                label for=(self.name) { (self.label) }
                (control)
                @if let Some(hint) = self.hint { small { (hint) } }
            }
        }
    }
}

/// The end of a form. `class` is `primary` or `danger`.
pub fn buttons(class: &str, verb: &str, back: &str) -> Markup {
    html! { div.buttons { button class=(class) { (verb) } a.button href=(back) { "Back" } } }
}
