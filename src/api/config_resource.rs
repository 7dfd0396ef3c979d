//! How requests name the things that have settings.

use crate::controller::ConfigResource;
use crate::types::{ErrorCode, NodeId, Refusal};

pub const TOPIC: i8 = 2;
pub const BROKER: i8 = 4;

pub fn parse(kind: i8, name: &str) -> Result<ConfigResource, Refusal> {
    let invalid = |message| Refusal::new(ErrorCode::InvalidRequest, message);
    match kind {
        TOPIC => Ok(ConfigResource::Topic(name.to_owned())),
        BROKER if name.is_empty() => Ok(ConfigResource::Cluster),
        BROKER => name
            .parse()
            .map(|id| ConfigResource::Broker(NodeId(id)))
            .map_err(|_| invalid("a broker is named by its id")),
        _ => Err(invalid("only topics and brokers have settings")),
    }
}
