//! Asks a broker's HTTP port, and reads its metrics.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::typestate::AgentScope;

use super::{Broker, DEADLINE};

pub fn agent() -> ConfigBuilder<AgentScope> {
    Agent::config_builder().proxy(None).http_status_as_error(false).timeout_global(Some(DEADLINE))
}

/// The status and the body, unless the connection fails.
pub fn get_with(agent: Agent, url: &str, headers: &[(&str, &str)]) -> Option<(u16, String)> {
    let request = headers.iter().fold(agent.get(url), |request, &(name, value)| request.header(name, value));
    let mut response = request.call().ok()?;
    Some((response.status().as_u16(), response.body_mut().with_config().read_to_string().ok()?))
}

pub fn get(address: SocketAddr, path: &str) -> Option<(u16, String)> {
    get_with(agent().build().into(), &format!("http://{address}{path}"), &[])
}

/// Values by their series, written as on the page.
#[derive(Debug)]
pub struct Scraped(pub BTreeMap<String, f64>);

impl Scraped {
    #[track_caller]
    pub fn of(broker: &Broker) -> Self {
        let (status, page) = get(broker.http(), "/metrics").unwrap();
        assert_eq!(status, 200, "{page}");
        let mut values = BTreeMap::new();
        for line in page.lines().filter(|line| !line.starts_with('#')) {
            let (series, value) = line.rsplit_once(' ').unwrap();
            assert_eq!(
                values.insert(series.to_owned(), value.parse().unwrap()),
                None,
                "{series} is there twice"
            );
        }
        Self(values)
    }

    pub fn get(&self, series: &str) -> Option<f64> {
        self.0.get(series).copied()
    }

    /// The values of the series that begin so.
    pub fn all(&self, start: &str) -> Vec<f64> {
        self.0.iter().filter(|(series, _)| series.starts_with(start)).map(|(_, &value)| value).collect()
    }

    pub fn mentions(&self, words: &str) -> bool {
        self.0.keys().any(|series| series.contains(words))
    }
}
