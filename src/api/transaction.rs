//! What the handlers of requests to a transaction's coordinator share.

use kafka_protocol::messages::TransactionalId;

use super::Call;
use crate::coordination::Now;
use crate::txn::{Answer, Coordinator, check_id};
use crate::types::ErrorCode;

impl Call {
    /// The answer of a transactional id's coordinator, once it is durable. Requests from before `fenced_since` do
    /// not know `PRODUCER_FENCED`.
    pub(super) async fn ask_transaction<T: Send + 'static>(
        &self,
        id: &TransactionalId,
        fenced_since: i16,
        request: impl Fn(&mut Coordinator, Now, &str) -> Answer<T> + Send + 'static,
    ) -> Result<T, ErrorCode> {
        check_id(id)?;
        let (home, id) = (self.shard.home::<Coordinator>(id).await, id.clone());
        match self
            .shard
            .ask_about_transaction(home, move |coordinator, cx| request(coordinator, cx.now, &id))
            .await
        {
            Err(ErrorCode::ProducerFenced) if self.version() < fenced_since => {
                Err(ErrorCode::InvalidProducerEpoch)
            }
            answer => answer.map(|(answer, _)| answer),
        }
    }
}
