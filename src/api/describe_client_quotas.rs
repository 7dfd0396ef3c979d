use std::collections::BTreeMap;

use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::describe_client_quotas_response::{EntityData, EntryData, ValueData};
use kafka_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};

use super::Call;
use super::alter_client_quotas::{CLIENT, USER};
use super::reply::{error_of, text};
use crate::metadata::{Entity, EntityName, Quota};
use crate::types::{ErrorCode, Refusal};

/// Kafka has quotas for addresses. Here there are none to list.
const ADDRESS: &str = "ip";

/// The name that an entity must have for each type, where `None` takes any.
type Filter<'a> = BTreeMap<&'a str, Option<EntityName>>;

pub async fn handle(call: &Call, request: DescribeClientQuotasRequest) -> DescribeClientQuotasResponse {
    let (view, filter) = (call.shard.view(), filter(&request.components));
    let (code, message) = error_of(&filter);
    let entries = filter.ok().map(|filter| {
        let matches = |entity: &Entity| {
            let has = |(kind, wanted): (&&str, &Option<EntityName>)| {
                parts(entity).any(|part| part.0 == *kind && wanted.as_ref().is_none_or(|name| name == part.1))
            };
            filter.iter().all(has) && (!request.strict || parts(entity).count() == filter.len())
        };
        view.image.access().quotas.iter().filter(|(entity, _)| matches(entity)).map(entry).collect()
    });
    DescribeClientQuotasResponse::default()
        .with_error_code(code)
        .with_error_message(message)
        .with_entries(entries)
}

fn filter(components: &[ComponentData]) -> Result<Filter<'_>, Refusal> {
    let (mut filter, invalid) =
        (Filter::new(), |message| Err(Refusal::new(ErrorCode::InvalidRequest, message)));
    for ComponentData { entity_type: kind, match_type, _match: name, .. } in components {
        if ![USER, CLIENT, ADDRESS].contains(&kind.as_str()) {
            let code =
                if kind.is_empty() { ErrorCode::InvalidRequest } else { ErrorCode::UnsupportedVersion };
            return Err(Refusal::new(code, "the types of entity are user, client-id and ip"));
        }
        let wanted = match (match_type, name) {
            (0, Some(name)) => Some(EntityName::Named(name.as_str().into())),
            (1, None) => Some(EntityName::Default),
            (2, None) => None,
            _ => return invalid("an exact match has a name, and the others have none"),
        };
        if filter.insert(kind.as_str(), wanted).is_some() {
            return invalid("the filter names a type of entity twice");
        }
    }
    if filter.contains_key(ADDRESS) && filter.len() > 1 {
        invalid("ip goes with no other type of entity")
    } else {
        Ok(filter)
    }
}

fn parts(entity: &Entity) -> impl Iterator<Item = (&'static str, &EntityName)> {
    [(CLIENT, &entity.client), (USER, &entity.user)]
        .into_iter()
        .filter_map(|(kind, name)| Some((kind, name.as_ref()?)))
}

fn entry((entity, quota): (&Entity, &Quota)) -> EntryData {
    let parts = parts(entity).map(|(kind, name)| {
        let name = if let EntityName::Named(name) = name { Some(text(name)) } else { None };
        EntityData::default().with_entity_type(kind.into()).with_entity_name(name)
    });
    let values = quota
        .iter()
        .map(|(flow, &rate)| ValueData::default().with_key(flow.key().into()).with_value(rate as f64));
    EntryData::default().with_entity(parts.collect()).with_values(values.collect())
}
