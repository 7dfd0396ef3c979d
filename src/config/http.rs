//! The settings of the HTTP port.

use super::Address;
use super::layers::Layers;
use super::setting::quoted;
use super::table::*;
use crate::types::Failure;

const OFF: &str = "off";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpConfig {
    /// `None` if HTTP is off.
    pub listen: Option<Address>,
    /// Whether the operator chose the address. Only then is the node no good without it.
    pub is_chosen: bool,
    pub metrics_login: bool,
    /// As browsers write them: in lower case, with no path and no default port.
    pub console_origins: Vec<String>,
    pub console_is_open: bool,
}

impl HttpConfig {
    pub(super) fn resolve(layers: Layers) -> Self {
        Self {
            listen: layers.optional(HTTP_LISTEN),
            is_chosen: layers.explicit::<String>(HTTP_LISTEN).is_some(),
            metrics_login: layers.get(METRICS_LOGIN),
            console_origins: layers.list(CONSOLE_ORIGINS).iter().filter_map(|text| origin(text)).collect(),
            console_is_open: layers.get(CONSOLE_OPEN),
        }
    }
}

fn origin(text: &str) -> Option<String> {
    let text = text.trim_end_matches('/').to_ascii_lowercase();
    let (scheme, authority) = text.split_once("://")?;
    let (_, port) = [("http", ":80"), ("https", ":443")].into_iter().find(|&(known, _)| known == scheme)?;
    let is_valid = [authority, &format!("{authority}{port}")].iter().any(|it| it.parse::<Address>().is_ok());
    (is_valid && !authority.is_empty()).then(|| text.strip_suffix(port).unwrap_or(&text).into())
}

pub(super) fn check(layers: Layers) -> Result<(), Failure> {
    if let Some(bad) = layers.list(CONSOLE_ORIGINS).iter().find(|text| origin(text).is_none()) {
        return Err(Failure::new(format!("console.origins: {} is not an origin", quoted(bad))).help(
            "write each like https://kafka.example.com or http://kafka.example.com:9095, with no path",
        ));
    }
    match layers.get::<String>(HTTP_LISTEN) {
        text if text.eq_ignore_ascii_case(OFF) => Ok(()),
        text => text.parse::<Address>().map(drop).map_err(|problem| {
            Failure::new(format!("--http (http.listen): {problem}"))
                .help("write it like 127.0.0.1:9095, or off")
        }),
    }
}
