//! Carries the messages of a login.

use bytes::Bytes;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse};

use crate::api::audit::FAILED_LOGINS;
use crate::api::reply::Response;
use crate::api::{Call, Context, Hangup, Reply};
use crate::types::ErrorCode;
use crate::wire;

pub async fn handle(call: Call, body: Bytes) -> Result<Reply, Hangup> {
    let request: SaslAuthenticateRequest = wire::decode(body, call.version())?;
    let response = SaslAuthenticateResponse::default();
    let refusal = |code: ErrorCode, cause: String| {
        response.clone().with_error_code(code.code()).with_error_message(Some(cause.into()))
    };
    let Some(exchange) = call.visitor.exchange.take() else {
        let response = refusal(ErrorCode::IllegalSaslState, "no login is under way".into());
        if call.visitor.is_known() {
            return call.reply(&response);
        }
        FAILED_LOGINS.log(format_args!("from {}: it has named no mechanism", call.peer));
        return Err(call.refuse_login(&response));
    };
    // A renewal may be as large as any other request, and a login needs no more than the first one had.
    let limit = call.visitor.door.sasl.as_ref().map_or(0, |sasl| sasl.max_frame_bytes);
    match call.log_in(exchange, &request.auth_bytes[..limit.min(request.auth_bytes.len())]).await {
        Ok((said, lifetime)) => call.reply(
            &response
                .with_error_message(None)
                .with_auth_bytes(said.into())
                .with_session_lifetime_ms(lifetime.map_or(0, |span| (span.as_millis() as i64).max(1))),
        ),
        Err(cause) => Err(call.refuse_login(&refusal(ErrorCode::SaslAuthenticationFailed, cause))),
    }
}

impl Context {
    /// The same for a message with no header. Such a client learns of a failure only by the end of the connection.
    pub async fn answer_bare_frame(&self, message: &[u8]) -> Result<Reply, Hangup> {
        let exchange = self.visitor.exchange.take().ok_or(Hangup::LoginFailed(Bytes::new()))?;
        let (said, _) =
            self.log_in(exchange, message).await.map_err(|_| Hangup::LoginFailed(Bytes::new()))?;
        Ok(Reply::Frame([&(said.len() as u32).to_be_bytes(), said.as_bytes()].concat().into()))
    }
}

impl Call {
    pub(super) fn refuse_login(&self, response: &impl Response) -> Hangup {
        self.frame(response).map_or_else(Into::into, Hangup::LoginFailed)
    }
}
