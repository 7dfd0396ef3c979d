//! Keeps other sites in the operator's browser from reading or changing anything.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::Site;

/// Nobody can register a name that ends so.
const PRIVATE_DOMAINS: [&str; 3] = [".localhost", ".local", ".internal"];

const PROTECTIONS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

pub struct Guard {
    scheme: &'static str,
    /// The node's own names, and those of `origins`.
    hosts: Vec<String>,
    origins: Vec<String>,
}

impl Guard {
    pub fn new(site: &Site) -> Self {
        let config = site.settings.broker();
        let origins = config.http.console_origins.clone();
        let peer = site.commons.quorum.image().broker(config.node_id).and_then(|me| me.peer.clone());
        let listeners = config.listeners.iter().flat_map(|it| [&it.bind, &it.advertised]);
        let own = listeners.chain(&peer).chain(&config.http.listen).map(|address| address.host.clone());
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let named = origins.iter().filter_map(|origin| host_of(origin.split_once("://")?.1));
        let hosts = own.chain([machine]).chain(named).map(|host| host.to_ascii_lowercase()).collect();
        Self { scheme: if site.https { "https" } else { "http" }, hosts, origins }
    }

    /// Whoever owns a public name can point it at this node, and then counts as the same site.
    fn knows(&self, host: &str) -> bool {
        !host.contains('.')
            || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || PRIVATE_DOMAINS.iter().any(|domain| host.ends_with(domain))
            || self.hosts.iter().any(|known| known == host)
    }

    fn check(&self, request: &Request) -> Result<(), (StatusCode, String)> {
        let header = |name: &str| text(request.headers(), name);
        let authority = header(HOST.as_str()).unwrap_or_default();
        if !host_of(authority).is_some_and(|host| self.knows(&host)) {
            let cause =
                format!("this node is not known as {authority:?}: add its address to console.origins\n");
            return Err((StatusCode::MISDIRECTED_REQUEST, cause));
        }
        let is_own = |origin: &str| {
            let asked = format!("{}://{authority}", self.scheme);
            self.origins.iter().chain([&asked]).any(|own| own.eq_ignore_ascii_case(origin))
        };
        // A link from elsewhere may open a page. Nothing else may come from there.
        let is_embedded = matches!(header("sec-fetch-site"), Some("cross-site" | "same-site"))
            && header("sec-fetch-dest") != Some("document");
        if is_embedded || !header(ORIGIN.as_str()).map_or(request.method().is_safe(), is_own) {
            let cause = "the request did not come from the console's own pages: \
                         behind a proxy, add the address in the browser to console.origins\n";
            return Err((StatusCode::FORBIDDEN, cause.into()));
        }
        Ok(())
    }
}

pub async fn screen(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.check(&request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    let protections =
        PROTECTIONS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
    response.headers_mut().extend(protections);
    response
}

/// A value that is not text counts as empty.
pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

pub fn host_of(authority: &str) -> Option<String> {
    Some(authority.parse::<Authority>().ok()?.host().trim_end_matches('.').to_ascii_lowercase())
}
