//! The record of `__transaction_state`, in Kafka's format. A key's last value is all that counts.

use super::state::{PHASES, Partitions, Phase, Transaction};
use crate::coordination::{BadRecord, Parsed, Reader, Records, Writer};
use crate::types::{Producer, ProducerId, Timestamp, TxnProtocol};

const KIND: i16 = 0;
const FLEXIBLE_VERSION: i16 = 1;

mod tag {
    pub const PREVIOUS_ID: usize = 0;
    pub const NEXT_ID: usize = 1;
    pub const PROTOCOL: usize = 2;
    /// Our own, far above Kafka's, whose tools skip it. With it a repeated request is known after a failover too.
    pub const PREVIOUS_EPOCH: usize = 0x7000;
}

pub fn push(records: &mut Records, id: &str, transaction: Option<&Transaction>) {
    records.key(KIND, &[id]);
    records.value(transaction, write);
}

fn write(w: &mut Writer, it: &Transaction) {
    w.i16(FLEXIBLE_VERSION);
    w.flexible = true;
    w.i64(it.producer.id.0);
    w.i16(it.producer.epoch);
    w.i32(it.timeout_ms);
    w.i8(it.phase.number() as i8);
    match it.phase {
        Phase::Empty => w.varint(0),
        _ => w.array(it.partitions.topics(), |w, (topic, indexes)| {
            w.string(topic);
            w.array(indexes, |w, index| w.i32(*index));
            w.no_tags();
        }),
    }
    w.i64(it.updated.0);
    w.i64(it.started.0);

    let (previous_id, next_id) = (it.previous.map(|it| it.id.0.to_be_bytes()), it.next_id);
    let (next_id, previous_epoch) =
        (next_id.map(|id| id.0.to_be_bytes()), it.previous.map(|it| it.epoch.to_be_bytes()));
    w.tags(&[
        (tag::PREVIOUS_ID, previous_id.as_ref().map(|it| &it[..])),
        (tag::NEXT_ID, next_id.as_ref().map(|it| &it[..])),
        (tag::PROTOCOL, (it.protocol == TxnProtocol::V2).then_some(&[0, 2])),
        (tag::PREVIOUS_EPOCH, previous_epoch.as_ref().map(|it| &it[..])),
    ]);
}

/// Returns the transactional id and its state, or `None` for a type of record that means nothing here.
pub fn decode<'a>(key: &'a [u8], value: Option<&[u8]>) -> Parsed<Option<(&'a str, Option<Transaction>)>> {
    let mut key = Reader { rest: key, flexible: false };
    if key.i16()? != KIND {
        return Ok(None);
    }
    Ok(Some((key.str()?, value.map(read).transpose()?)))
}

fn read(rest: &[u8]) -> Parsed<Transaction> {
    let mut r = Reader { rest, flexible: true };
    match r.i16()? {
        FLEXIBLE_VERSION => {}
        version => return Err(BadRecord::UnknownVersion { kind: KIND, version }),
    }
    let (producer, timeout_ms) = (Producer::new(r.i64()?, r.i16()?), r.i32()?);
    let (phase, _) = *PHASES.get(r.i8()? as usize).ok_or(BadRecord::Malformed)?;
    let mut partitions = Partitions::default();
    r.array(|r| {
        let topic = r.str()?;
        r.array(|r| r.i32().map(|index| partitions.insert(topic, index)))?;
        r.skip_tags()
    })?;
    if matches!(phase, Phase::Empty | Phase::Complete(_)) && !partitions.is_empty() {
        return Err(BadRecord::Malformed);
    }
    let (updated, started) = (Timestamp(r.i64()?), Timestamp(r.i64()?));

    let (mut previous_id, mut previous_epoch, mut next_id, mut protocol) =
        (None, None, None, TxnProtocol::Old);
    r.tags(|tag, mut field| {
        match tag {
            tag::PREVIOUS_ID => previous_id = Some(field.i64()?),
            tag::NEXT_ID => next_id = Some(ProducerId(field.i64()?)),
            tag::PROTOCOL => protocol = TxnProtocol::of(field.i16()?, 2),
            tag::PREVIOUS_EPOCH => previous_epoch = Some(field.i16()?),
            _ => {}
        }
        Ok(())
    })?;
    let previous = previous_id.zip(previous_epoch).map(|(id, epoch)| Producer::new(id, epoch));
    Ok(Transaction { producer, previous, next_id, timeout_ms, phase, protocol, partitions, started, updated })
}
