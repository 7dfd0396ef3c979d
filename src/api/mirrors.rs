//! The orders and questions of `penstock mirror`, which come as the settings of a resource type of our own.
//!
//! Only the controller answers, since it is the one that watches each mirror's source.

use kafka_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use kafka_protocol::messages::incremental_alter_configs_request::AlterConfigsResource;
use tokio::sync::oneshot;

use super::Call;
use crate::client::{MirrorOrder, MirrorStatus};
use crate::controller::MirrorRequest;
use crate::metadata::{MirrorPhase, MirrorPlan};
use crate::mirror;
use crate::runtime::{compute, unblock};
use crate::shard::Inquiry;
use crate::types::{ErrorCode, Refusal};

/// Above a chain of certificates, its key and a system's whole list of authorities.
const MAX_ORDER_BYTES: usize = 1 << 20;

/// `INVALID_REQUEST` is left to brokers that do not know the resource type.
fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::InvalidConfig, message)
}

fn require_controller(call: &Call) -> Result<(), Refusal> {
    let is_controller = call.quorum().controller() == Some(call.shard.view().node());
    if is_controller { Ok(()) } else { Err(ErrorCode::NotController.into()) }
}

async fn inquire<T>(call: &Call, inquiry: impl FnOnce(oneshot::Sender<T>) -> Inquiry) -> Result<T, Refusal> {
    let (sender, answer) = oneshot::channel();
    call.shard.commons.inquiries.send(inquiry(sender));
    answer.await.map_err(|_| ErrorCode::NotController.into())
}

/// With no name, of all mirrors.
pub async fn describe(call: &Call, name: &str) -> Result<Vec<DescribeConfigsResourceResult>, Refusal> {
    require_controller(call)?;
    let name = (!name.is_empty()).then(|| name.to_owned());
    let statuses = inquire(call, |answer| Inquiry::Status(name, answer)).await?;
    let entry = |status: MirrorStatus| {
        let json = serde_json::to_string(&status).expect("a status has no map");
        let entry = DescribeConfigsResourceResult::default().with_read_only(true);
        entry.with_name(status.name.into()).with_value(Some(json.into()))
    };
    Ok(compute(move || statuses.into_iter().map(entry).collect()).await)
}

pub async fn order(call: &Call, asked: &AlterConfigsResource, validate_only: bool) -> Result<(), Refusal> {
    require_controller(call)?;
    let (name, order) = (asked.resource_name.as_str(), read(asked, validate_only)?);
    let (request, done) = match order {
        MirrorOrder::Start { plan, replace } => {
            let done = format!("started, from {:?} for the topics {:?}", plan.brokers, plan.pattern);
            (MirrorRequest::Start { plan: checked(call, *plan).await?, replace }, done)
        }
        MirrorOrder::Pause => (MirrorRequest::Pause, "paused".into()),
        MirrorOrder::Resume => (MirrorRequest::Resume, "resumed".into()),
        MirrorOrder::Promote { force: true } => (MirrorRequest::Promote, "promoted by force".into()),
        MirrorOrder::Promote { force: false } => {
            require_caught_up(call, name).await?;
            (MirrorRequest::Promote, "promoted".into())
        }
        MirrorOrder::Delete => (MirrorRequest::Delete, "deleted".into()),
    };
    call.quorum().change_mirror(name, vec![request]).await.into_iter().collect::<Result<(), _>>()?;
    call.log_change(format_args!("the mirror {name:?} is {done}"));
    Ok(())
}

fn read(asked: &AlterConfigsResource, validate_only: bool) -> Result<MirrorOrder, Refusal> {
    let json = asked.configs.first().and_then(|setting| setting.value.as_deref()).unwrap_or_default();
    if json.len() > MAX_ORDER_BYTES {
        return Err(invalid(format!("an order has at most {MAX_ORDER_BYTES} bytes, certificates included")));
    }
    // The parser's own message could quote a password.
    let order = serde_json::from_str(json).ok().filter(|_| !validate_only);
    order.ok_or_else(|| invalid("this is no order of `penstock mirror`, or one of a newer release"))
}

async fn checked(call: &Call, plan: MirrorPlan) -> Result<MirrorPlan, Refusal> {
    let plan = unblock(|| mirror::check_plan(&plan).map(|()| plan)).await.map_err(invalid)?;
    if !call.shard.view().image.mirrors().were_used() {
        call.quorum().require_mirrors_everywhere().await?;
    }
    Ok(plan)
}

async fn require_caught_up(call: &Call, name: &str) -> Result<(), Refusal> {
    match call.shard.view().image.mirrors().get(name).map(|mirror| mirror.phase) {
        Some(MirrorPhase::Copying) => {}
        Some(MirrorPhase::Paused) => {
            return Err(invalid("it is paused: resume it so that it catches up, or pass --force"));
        }
        Some(MirrorPhase::Promoting | MirrorPhase::Promoted) => return Ok(()),
        None => return Err(Refusal::new(ErrorCode::ResourceNotFound, "there is no such mirror")),
    }
    let verdict = inquire(call, |answer| Inquiry::CaughtUp(name.to_owned(), answer)).await?;
    verdict.map_err(|reason| Refusal::new(ErrorCode::OffsetNotAvailable, reason))
}
