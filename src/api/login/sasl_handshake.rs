//! Begins a login, or its renewal (KIP-368).

use bytes::Bytes;
use kafka_protocol::messages::{SaslHandshakeRequest, SaslHandshakeResponse};

use super::Exchange;
use crate::api::audit::FAILED_LOGINS;
use crate::api::{Call, Hangup, Reply};
use crate::types::ErrorCode;
use crate::wire;

pub async fn handle(call: Call, body: Bytes) -> Result<Reply, Hangup> {
    let request: SaslHandshakeRequest = wire::decode(body, call.version())?;
    let (visitor, response) = (&call.visitor, SaslHandshakeResponse::default());
    let Some(sasl) = &visitor.door.sasl else {
        return call.reply(&response.with_error_code(ErrorCode::IllegalSaslState.code()));
    };
    let offered: Vec<_> = sasl.mechanisms.iter().map(|(mechanism, _)| mechanism.name()).collect();
    let response = response.with_mechanisms(offered.iter().map(|&name| name.into()).collect());
    let chosen = sasl.mechanisms.iter().find(|(mechanism, _)| request.mechanism == *mechanism.name());
    let renews =
        |mechanism| visitor.identity().is_none_or(|it| it.mechanism == Some(mechanism) && call.version() > 0);
    let (code, cause) = match chosen {
        Some(&(mechanism, lifetime)) if visitor.exchange.borrow().is_none() && renews(mechanism) => {
            visitor.exchange.replace(Some(Exchange { mechanism, lifetime, challenge: None }));
            visitor.bare_frames.set(call.version() == 0);
            return call.reply(&response);
        }
        Some(_) => (ErrorCode::IllegalSaslState, "it begins another login in place of the first".into()),
        None => {
            let (asked, offered) = (request.mechanism.as_str(), offered.join(", "));
            (
                ErrorCode::UnsupportedSaslMechanism,
                format!("the listener offers {offered}, and not the mechanism {asked:?}"),
            )
        }
    };
    FAILED_LOGINS.log(format_args!("from {}: {cause}", call.peer));
    Err(call.refuse_login(&response.with_error_code(code.code())))
}
