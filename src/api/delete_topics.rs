use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};

use super::Call;
use super::reply::{distinct, error_of, topic_name};
use crate::controller::TopicRef;
use crate::types::{ErrorCode, Refusal, TopicId};

pub async fn handle(call: &Call, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let by_name =
        request.topic_names.into_iter().map(|name| DeleteTopicState::default().with_name(Some(name)));
    let asked: Vec<DeleteTopicState> = by_name.chain(request.topics).collect();
    let valid = asked.iter().filter_map(|asked| topic_ref(asked).ok()).collect();
    let mut outcomes = call.quorum().delete_topics(valid).await.into_iter();

    let result = |asked: DeleteTopicState| {
        let outcome = topic_ref(&asked).and_then(|_| outcomes.next().expect("each topic has an outcome"));
        let (mut code, message) = error_of(&outcome);
        if code == ErrorCode::TopicDeletionDisabled.code() && call.version() < 3 {
            code = ErrorCode::InvalidRequest.code();
        }
        let (name, id) =
            outcome.map_or((asked.name, asked.topic_id), |topic| (Some(topic_name(&topic.name)), topic.id.0));
        DeletableTopicResult::default()
            .with_name(name)
            .with_topic_id(id)
            .with_error_code(code)
            .with_error_message(message)
    };
    let results = distinct(asked.into_iter().map(result), |result| (result.name.clone(), result.topic_id));
    DeleteTopicsResponse::default().with_responses(results)
}

fn topic_ref(asked: &DeleteTopicState) -> Result<TopicRef, Refusal> {
    match (&asked.name, asked.topic_id.is_nil()) {
        (Some(name), true) => Ok(TopicRef::Name(name.to_string())),
        (None, false) => Ok(TopicRef::Id(TopicId(asked.topic_id))),
        _ => Err(Refusal::new(ErrorCode::InvalidRequest, "give either a topic's name or its id")),
    }
}
