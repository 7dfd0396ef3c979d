//! The console's two cookies: the session, and the notice that an action leaves for the next page.

use axum::extract::Request;

use super::Site;
use super::guard::text;
use super::input::{decode, encode};

/// Even encoded, so many letters fit into a cookie.
const NOTICE_LETTERS: usize = 320;

pub struct Cookies {
    sent: String,
    /// Cookies ignore ports, so each node's have names of their own.
    prefix: String,
    secure: bool,
    /// Values for `Set-Cookie`.
    pub changes: Vec<String>,
}

impl Cookies {
    pub fn of(request: &Request, site: &Site) -> Self {
        let header = |name| text(request.headers(), name).unwrap_or_default();
        let prefix = format!("penstock-{}-{}", site.settings.broker().node_id, site.local.port());
        let secure = site.https || header("origin").starts_with("https:");
        Self { sent: header("cookie").into(), prefix, secure, changes: Vec::new() }
    }

    pub fn session(&self) -> &str {
        self.get("session")
    }

    pub fn set_session(&mut self, token: &str) {
        self.set("session", token);
    }

    pub fn leave_notice(&mut self, notice: &str) {
        if !notice.is_empty() {
            self.set("notice", &encode(&String::from_iter(notice.chars().take(NOTICE_LETTERS))));
        }
    }

    pub fn take_notice(&mut self) -> Option<String> {
        let notice = Some(decode(self.get("notice"))).filter(|notice| !notice.is_empty())?;
        self.set("notice", "");
        Some(notice)
    }

    fn get(&self, name: &str) -> &str {
        let start = format!("{}-{name}=", self.prefix);
        self.sent.split(';').find_map(|cookie| cookie.trim().strip_prefix(&start)).unwrap_or_default()
    }

    /// An empty value removes it.
    fn set(&mut self, name: &str, value: &str) {
        let secure = if self.secure { "; Secure" } else { "" };
        let age = if value.is_empty() { "; Max-Age=0" } else { "" };
        self.changes
            .push(format!("{}-{name}={value}; Path=/; HttpOnly; SameSite=Lax{secure}{age}", self.prefix));
    }
}
