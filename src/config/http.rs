//! The settings of the HTTP port.

use super::Address;
use super::layers::Layers;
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
}

impl HttpConfig {
    pub(super) fn resolve(layers: Layers) -> Self {
        Self {
            listen: layers.optional(HTTP_LISTEN),
            is_chosen: layers.explicit::<String>(HTTP_LISTEN).is_some(),
            metrics_login: layers.get(METRICS_LOGIN),
        }
    }
}

pub(super) fn check(layers: Layers) -> Result<(), Failure> {
    match layers.get::<String>(HTTP_LISTEN) {
        text if text.eq_ignore_ascii_case(OFF) => Ok(()),
        text => text.parse::<Address>().map(drop).map_err(|problem| {
            Failure::new(format!("--http (http.listen): {problem}"))
                .help("write it like 127.0.0.1:9095, or off")
        }),
    }
}
