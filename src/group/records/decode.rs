//! Reads records.

use std::rc::Rc;

use super::{Record, kind};
use crate::coordination::{BadRecord, Name, Parsed, Reader};
use crate::group::classic::{Member, Snapshot};
use crate::group::consumer::{
    Change, ClassicProfile, Current, GroupEpoch, Holdings, Profile, Progress, Subscription, TargetEpoch,
};
use crate::group::offsets::Committed;
use crate::group::protocols::Protocols;
use crate::types::{LeaderEpoch, Offset, PartitionId, Timestamp};

/// Returns the group's id and its record, or `None` for a type of record that means nothing here.
pub fn decode<'a>(key: &'a [u8], value: Option<&[u8]>) -> Parsed<Option<(&'a str, Record)>> {
    let mut key = Reader { rest: key, flexible: false };
    let kind = key.i16()?;
    let value = Value { kind, bytes: value };
    // Other types of key need not go on with a group's id, so a failure counts only once the type is known.
    let group = key.str();
    let record = match kind {
        kind::OFFSET => Record::Offset {
            topic: key.string()?,
            partition: key.i32()?,
            committed: value.read(&[1, 3], offset)?,
        },
        kind::TOPIC_ID => Record::TopicId { topic: key.string()?, id: value.flexible(|r| r.topic_id())? },
        kind::CLASSIC_GROUP => Record::Classic(value.read(&[3], |r, _| classic_group(r))?),
        kind::GROUP_EPOCH => {
            let value = value.flexible(stamped_epoch)?;
            Record::Consumer(Change::Epoch(
                value.map(|(epoch, topics_hash)| GroupEpoch { epoch, topics_hash }),
            ))
        }
        kind::TARGET_EPOCH => {
            let value = value.flexible(stamped_epoch)?;
            Record::Consumer(Change::TargetEpoch(
                value.map(|(epoch, at)| TargetEpoch { epoch, at: Timestamp(at) }),
            ))
        }
        kind::PROFILE => Record::Consumer(Change::Profile(key.string()?, value.flexible(profile)?)),
        kind::TARGET => Record::Consumer(Change::Target(key.string()?, value.flexible(target)?)),
        kind::CURRENT => Record::Consumer(Change::Current(key.string()?, value.flexible(current)?)),
        _ => return Ok(None),
    };
    Ok(Some((group?, record)))
}

struct Value<'a> {
    kind: i16,
    bytes: Option<&'a [u8]>,
}

impl Value<'_> {
    fn read<T>(
        self,
        versions: &[i16],
        read: impl FnOnce(&mut Reader, i16) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        let Some(rest) = self.bytes else { return Ok(None) };
        let mut reader = Reader { rest, flexible: false };
        let version = reader.i16()?;
        if !versions.contains(&version) {
            return Err(BadRecord::UnknownVersion { kind: self.kind, version });
        }
        read(&mut reader, version).map(Some)
    }

    fn flexible<T>(self, read: impl FnOnce(&mut Reader) -> Parsed<T>) -> Parsed<Option<T>> {
        self.read(&[0], |r, _| {
            r.flexible = true;
            read(r)
        })
    }
}

fn offset(r: &mut Reader, version: i16) -> Parsed<Committed> {
    Ok(Committed {
        offset: Offset(r.i64()?),
        leader_epoch: if version == 3 { LeaderEpoch(r.i32()?) } else { LeaderEpoch::NONE },
        metadata: r.string()?,
        at: Timestamp(r.i64()?),
        expires: if version == 1 { Some(Timestamp(r.i64()?)) } else { None },
    })
}

fn classic_group(r: &mut Reader) -> Parsed<Snapshot> {
    let (protocol_type, generation, protocol) = (r.string()?, r.i32()?, r.nullable()?);
    let (leader, at) = (r.nullable()?, Timestamp(r.i64()?));
    let members = r.array(|r| Ok((r.string()?, classic_member(r, protocol.clone().unwrap_or_default())?)))?;
    Ok(Snapshot { protocol_type, generation, protocol, leader, at, members })
}

fn classic_member(r: &mut Reader, protocol: Name) -> Parsed<Member> {
    Ok(Member {
        instance: r.nullable()?,
        client_id: r.string()?,
        host: r.string()?,
        rebalance_timeout_ms: r.i32()?,
        session_timeout_ms: r.i32()?,
        protocols: Protocols(Rc::new([(protocol, r.bytes()?)])),
        assignment: r.bytes()?,
        newcomer: false,
    })
}

fn stamped_epoch(r: &mut Reader) -> Parsed<(i32, i64)> {
    Ok((r.i32()?, r.tag(Reader::i64)?.unwrap_or(0)))
}

fn profile(r: &mut Reader) -> Parsed<Profile> {
    Ok(Profile {
        instance: r.nullable()?,
        rack: r.nullable()?,
        client_id: r.string()?,
        host: r.string()?,
        subscription: Subscription::new(r.array(Reader::string)?, r.nullable()?),
        rebalance_timeout_ms: r.i32()?,
        assignor: r.nullable()?,
        classic: r.tag(classic_profile)?.flatten(),
    })
}

fn classic_profile(r: &mut Reader) -> Parsed<Option<ClassicProfile>> {
    if r.varint()? == 0 {
        return Ok(None);
    }
    let session_timeout_ms = r.i32()?;
    let protocols = r.array(|r| {
        let protocol = (r.string()?, r.bytes()?);
        r.skip_tags().map(|()| protocol)
    })?;
    Ok(Some(ClassicProfile { session_timeout_ms, protocols: Protocols(protocols.into()) }))
}

fn target(r: &mut Reader) -> Parsed<Vec<PartitionId>> {
    Ok(holdings(r, 0)?.into_keys().collect())
}

fn current(r: &mut Reader) -> Parsed<Current> {
    let (epoch, previous_epoch) = (r.i32()?, r.i32()?);
    let progress = match r.i8()? {
        0 => Progress::Stable,
        1 => Progress::Revoking,
        2 => Progress::Awaiting,
        _ => return Err(BadRecord::Malformed),
    };
    Ok(Current {
        epoch,
        previous_epoch,
        progress,
        assigned: holdings(r, epoch)?,
        revoking: holdings(r, epoch)?,
    })
}

fn holdings(r: &mut Reader, default_epoch: i32) -> Parsed<Holdings> {
    let mut holdings = Holdings::new();
    r.array(|r| {
        let (topic, indexes) = (r.topic_id()?, r.array(Reader::i32)?);
        let epochs =
            r.tag(|r| r.array(Reader::i32))?.into_iter().flatten().chain(std::iter::repeat(default_epoch));
        holdings.extend(indexes.into_iter().map(|index| PartitionId { topic, index }).zip(epochs));
        Ok(())
    })?;
    Ok(holdings)
}
