//! How requests name the things that have settings.

use super::Call;
use crate::controller::{Alteration, ConfigResource, Edit, Operation, Outcomes};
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

/// Applies the alterations that could be read, and gives an outcome for each of them all.
pub async fn alter(
    call: &Call,
    asked: Vec<Result<Alteration, Refusal>>,
    validate_only: bool,
) -> Outcomes<()> {
    let valid = asked.iter().flatten().cloned().collect();
    let mut outcomes = call.quorum().alter_configs(valid, validate_only).await.into_iter();
    let mut outcome = |alteration| {
        outcomes.next().expect("each has an outcome")?;
        if !validate_only {
            call.log_change(format_args!("{}", describe(&alteration)));
        }
        Ok(())
    };
    asked.into_iter().map(|each| each.and_then(&mut outcome)).collect()
}

fn describe(Alteration { resource, replace, edits }: &Alteration) -> String {
    let whose = match resource {
        ConfigResource::Topic(name) => format!("the topic {name:?}"),
        ConfigResource::Broker(id) => format!("node {id}"),
        ConfigResource::Cluster => "the cluster".into(),
    };
    let edits = edits.iter().map(|Edit { name, operation, value }| {
        let value = value.as_deref().unwrap_or_default();
        match operation {
            Operation::Set => format!("{name}={value:?}"),
            Operation::Append => format!("{name}+={value:?}"),
            Operation::Subtract => format!("{name}-={value:?}"),
            Operation::Delete => format!("{name} deleted"),
        }
    });
    let verb = if *replace { "replaced" } else { "edited" };
    format!("{verb} the settings of {whose}: {}", Vec::from_iter(edits).join(", "))
}
