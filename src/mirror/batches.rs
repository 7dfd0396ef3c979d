//! Decides which fetched bytes may follow a copy. It reads headers and checksums, and no record.

use bytes::{Buf, BytesMut};

use crate::types::Offset;
use crate::wire::batch::{HEADER_LEN, MAGIC_AT};
use crate::wire::{Batch, Header, sound_len};

#[derive(Debug, PartialEq, Eq)]
pub enum Fault {
    /// Trying again may help.
    Passing(String),
    /// The topic must stop.
    Lasting(String),
}

impl From<crate::client::Error> for Fault {
    fn from(error: crate::client::Error) -> Self {
        Self::Passing(error.to_string())
    }
}

fn diverged(index: i32, offset: Offset) -> Fault {
    Fault::Lasting(format!(
        "partition {index} of the source has other records than the copy at offset {offset}, so it was truncated"
    ))
}

/// Whether two batches were one when they were appended. Compaction may have thinned either since.
fn is_same(ours: Header, theirs: Header) -> bool {
    let lasting = |it: Header| (it.base_offset(), it.next_offset(), it.producer(), it.is_control());
    let is_untouched = |it: Header| {
        i64::from(it.record_count()) == it.next_offset() - it.base_offset() && it.delete_horizon().is_none()
    };
    lasting(ours) == lasting(theirs)
        && (ours.crc() == theirs.crc() || !is_untouched(ours) || !is_untouched(theirs))
}

/// Leaves in `bytes` the whole batches that follow a copy which ends at `end`, and says whether there was any batch.
///
/// With `last`, the copy's last batch, the bytes were fetched from inside that, and must begin with it or with the gap
/// that compaction has left of it.
pub fn keep_new(bytes: &mut BytesMut, index: i32, end: Offset, last: Option<Header>) -> Result<bool, Fault> {
    let damaged = || Fault::Passing(format!("partition {index} of the source is damaged after offset {end}"));
    let Some(first) = Batch::parse(bytes) else {
        // A broker cuts the last batch off at the reply's limit.
        let is_cut_off = bytes.len() < HEADER_LEN || Header::parse(bytes).is_some();
        return match bytes.split().get(MAGIC_AT) {
            Some(0 | 1) => Err(Fault::Lasting(format!(
                "partition {index} of the source has records in a format from before Kafka 0.11"
            ))),
            _ if is_cut_off => Ok(false),
            _ => Err(damaged()),
        };
    };
    let (header, mut known) = (first.header(), 0);
    if header.base_offset() < end {
        if !first.crc_matches() {
            return Err(damaged());
        }
        if !last.is_some_and(|last| is_same(last, header)) {
            return Err(diverged(index, header.base_offset()));
        }
        known = header.size();
    }
    bytes.advance(known);
    // What comes before damage is still copied. The next fetch then begins with it.
    bytes.truncate(sound_len(bytes, end));
    if known == 0 && bytes.is_empty() {
        return Err(damaged());
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{LeaderEpoch, Timestamp};
    use crate::wire::{BatchBuilder, batches, stamp};

    fn batch(base: i64, values: &[&str]) -> BytesMut {
        let mut builder = BatchBuilder::new();
        values.iter().for_each(|value| _ = builder.push(Timestamp(1), None, Some(value.as_bytes()), &[]));
        let mut batch = builder.finish_plain();
        stamp(&mut batch, Offset(base), LeaderEpoch(7));
        batch
    }

    /// The base offsets that are kept, after a copy that ends with `last`.
    fn kept(last: &[u8], fetched: &[&[u8]]) -> Result<Vec<i64>, Fault> {
        let (mut bytes, last) = (BytesMut::from(&fetched.concat()[..]), Header::parse(last).unwrap());
        keep_new(&mut bytes, 0, last.next_offset(), Some(last))?;
        assert_eq!(batches(&bytes).map(|it| it.bytes().len()).sum::<usize>(), bytes.len());
        Ok(batches(&bytes).map(|it| it.header().base_offset().0).collect())
    }

    #[test]
    fn a_copy_goes_on_after_its_last_batch_or_what_compaction_left_of_it() {
        let (last, next, far) = (batch(5, &["a", "b"]), batch(7, &["c"]), batch(20, &["d"]));
        let emptied = BatchBuilder::like(Header::parse(&last).unwrap()).finish_plain();
        assert_eq!(kept(&last, &[&last, &next, &far, &far[..65]]), Ok(vec![7, 20]));
        assert_eq!(kept(&last, &[&emptied, &next]), Ok(vec![7]));
        assert_eq!(kept(&emptied, &[&last]), Ok(vec![]));
        assert_eq!(kept(&last, &[&far]), Ok(vec![20]));
        assert_eq!(kept(&last, &[&last[..30]]), Ok(vec![]));
    }

    #[test]
    fn other_records_at_the_end_of_the_copy_stop_it() {
        let last = batch(5, &["a", "b"]);
        for other in [batch(5, &["a", "x"]), batch(6, &["b"]), batch(5, &["a", "b", "c"])] {
            assert!(matches!(kept(&last, &[&other]), Err(Fault::Lasting(_))));
        }
    }

    #[test]
    fn nothing_damaged_or_out_of_order_is_kept() {
        let (last, next, mut damaged) = (batch(0, &["a"]), batch(1, &["b"]), batch(2, &["c"]));
        *damaged.last_mut().unwrap() ^= 1;
        assert_eq!(kept(&last, &[&next, &damaged, &batch(3, &["d"])]), Ok(vec![1]));
        assert_eq!(kept(&last, &[&next, &next]), Ok(vec![1]));
        let mut too_short = batch(1, &["b"]);
        too_short[8..12].fill(0);
        for bad in [damaged, too_short, batch(1, &[]), batch(i64::MAX, &["x"])] {
            assert!(matches!(kept(&last, &[&bad]), Err(Fault::Passing(_))));
        }
    }
}
