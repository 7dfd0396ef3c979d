use kafka_protocol::messages::alter_client_quotas_request::{EntryData, OpData};
use kafka_protocol::messages::{
    AlterClientQuotasRequest, AlterClientQuotasResponse, alter_client_quotas_response as response,
};

use super::reply::error_of;
use super::{Call, access};
use crate::controller::AccessRequest;
use crate::metadata::{Entity, EntityName, Flow};
use crate::types::{ErrorCode, Refusal};

pub const USER: &str = "user";
pub const CLIENT: &str = "client-id";

pub async fn handle(call: &Call, request: AlterClientQuotasRequest) -> AlterClientQuotasResponse {
    let outcomes =
        access::change(call, request.entries.iter().map(parse).collect(), request.validate_only).await;
    let entries = request.entries.iter().zip(outcomes.iter().map(error_of));
    let entries = entries
        .map(|(entry, (code, message))| answer(entry).with_error_code(code).with_error_message(message));
    AlterClientQuotasResponse::default().with_entries(entries.collect())
}

pub fn answer(entry: &EntryData) -> response::EntryData {
    let parts = entry.entity.iter().map(|part| {
        response::EntityData::default()
            .with_entity_type(part.entity_type.clone())
            .with_entity_name(part.entity_name.clone())
    });
    response::EntryData::default().with_entity(parts.collect())
}

fn invalid(message: &str) -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, message)
}

fn parse(entry: &EntryData) -> Result<AccessRequest, Refusal> {
    let mut entity = Entity::default();
    for part in &entry.entity {
        let name =
            part.entity_name.as_deref().map_or(EntityName::Default, |name| EntityName::Named(name.into()));
        match part.entity_type.as_str() {
            USER if entity.user.is_none() => entity.user = Some(name),
            CLIENT if entity.client.is_none() => entity.client = Some(name),
            _ => return Err(invalid("a quota is for a user, a client-id, or one of each")),
        }
    }
    Ok(AccessRequest::SetRates {
        entity,
        rates: entry.ops.iter().filter_map(rate).collect::<Result<_, _>>()?,
    })
}

/// Removing a quota that is not built succeeds, since it cannot have been set.
fn rate(change: &OpData) -> Option<Result<(Flow, Option<u64>), Refusal>> {
    let is_whole = change.value >= 1.0 && change.value <= i64::MAX as f64 && change.value.fract() == 0.0;
    Some(match Flow::ALL.into_iter().find(|flow| change.key == *flow.key()) {
        None if change.remove => return None,
        None => Err(invalid("the quotas that are built are producer_byte_rate and consumer_byte_rate")),
        Some(flow) if change.remove => Ok((flow, None)),
        Some(flow) if is_whole => Ok((flow, Some(change.value as u64))),
        Some(_) => Err(invalid("a rate is a whole number of bytes a second, from 1")),
    })
}
