use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use kafka_protocol::protocol::StrBytes;

use super::reply::error_of;
use super::{Call, config_resource, mirrors};
use crate::client::MIRROR_RESOURCE;
use crate::config::{Described, Synonym};
use crate::controller::{ConfigResource, check_topic_name};
use crate::runtime::Pace;
use crate::shard::View;
use crate::types::{ErrorCode, Refusal};

/// A reply lists no further resources once it holds this many settings, which is those of 25,000 topics.
const MAX_SETTINGS: usize = 1_000_000;
/// A value counts as a further setting for each so many bytes, since a request can name a long one over and over.
const BYTES_PER_SETTING: usize = 64;

pub async fn handle(call: &Call, request: DescribeConfigsRequest) -> DescribeConfigsResponse {
    if let [resource] = &request.resources[..]
        && resource.resource_type == MIRROR_RESOURCE
    {
        let outcome = mirrors::describe(call, &resource.resource_name).await;
        return DescribeConfigsResponse::default().with_results(vec![result(resource, outcome)]);
    }
    let (view, mut results, mut listed, mut pace) = (call.shard.view(), Vec::new(), 0, Pace::default());
    for resource in &request.resources {
        let outcome = match listed < MAX_SETTINGS {
            true => settings(&view, resource),
            false => Err(Refusal::new(ErrorCode::InvalidRequest, "ask for fewer resources at once")),
        };
        let keys = resource.configuration_keys.as_deref().unwrap_or_default();
        let wanted = |setting: &Described| keys.is_empty() || keys.iter().any(|key| key == setting.name);
        let entries =
            |all: Vec<Described>| all.into_iter().filter(wanted).map(|it| entry(it, &request)).collect();
        let result = result(resource, outcome.map(entries));
        listed += result.configs.iter().map(weight).sum::<usize>();
        results.push(result);
        pace.step().await;
    }
    DescribeConfigsResponse::default().with_results(results)
}

fn weight(setting: &DescribeConfigsResourceResult) -> usize {
    let values = setting.synonyms.iter().flat_map(|synonym| &synonym.value).chain(&setting.value);
    1 + values.map(|value| value.len() / BYTES_PER_SETTING).sum::<usize>()
}

fn result(
    resource: &DescribeConfigsResource,
    outcome: Result<Vec<DescribeConfigsResourceResult>, Refusal>,
) -> DescribeConfigsResult {
    let (code, message) = error_of(&outcome);
    DescribeConfigsResult::default()
        .with_resource_type(resource.resource_type)
        .with_resource_name(resource.resource_name.clone())
        .with_error_code(code)
        .with_error_message(message)
        .with_configs(outcome.unwrap_or_default())
}

fn settings(view: &View, resource: &DescribeConfigsResource) -> Result<Vec<Described>, Refusal> {
    let own_id = view.settings.broker().node_id;
    match config_resource::parse(resource.resource_type, &resource.resource_name)? {
        ConfigResource::Topic(name) => {
            check_topic_name(&name)?;
            let topic = view.topic_named(&name)?;
            Ok(view.settings.describe_topic(&topic.configs, topic.replication_factor()))
        }
        ConfigResource::Cluster => Ok(view.settings.describe_cluster()),
        ConfigResource::Broker(id) if id == own_id => Ok(view.settings.describe_broker()),
        ConfigResource::Broker(id) => Err(Refusal::new(
            ErrorCode::InvalidRequest,
            format!("this is broker {own_id}: ask broker {id} itself"),
        )),
    }
}

fn entry(setting: Described, request: &DescribeConfigsRequest) -> DescribeConfigsResourceResult {
    let synonym = |synonym: Synonym| {
        DescribeConfigsSynonym::default()
            .with_name(StrBytes::from_static_str(synonym.name))
            .with_value(synonym.value.map(Into::into))
            .with_source(synonym.source as i8)
    };
    DescribeConfigsResourceResult::default()
        .with_name(StrBytes::from_static_str(setting.name))
        .with_value(setting.value.map(Into::into))
        .with_read_only(setting.read_only)
        .with_config_source(setting.source as i8)
        .with_is_sensitive(setting.sensitive)
        .with_synonyms(
            setting.synonyms.into_iter().filter(|_| request.include_synonyms).map(synonym).collect(),
        )
        .with_config_type(setting.value_type as i8)
        .with_documentation(request.include_documentation.then(|| StrBytes::from_static_str(setting.text)))
}
