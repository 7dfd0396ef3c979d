//! Base-128 integers. The signed ones, which only records use, are zigzag-encoded.
//!
//! Readers take the value off the front of a slice, and give `None` if it is cut off or too long for its type.

use bytes::BufMut;

#[inline(always)]
pub fn take_u32(input: &mut &[u8]) -> Option<u32> {
    u32::try_from(take(input, 5)?).ok()
}

#[inline(always)]
pub fn take_i32(input: &mut &[u8]) -> Option<i32> {
    take_u32(input).map(|zigzag| (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
}

#[inline(always)]
pub fn take_i64(input: &mut &[u8]) -> Option<i64> {
    take(input, 10).map(|zigzag| (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
}

#[inline(always)]
fn take(input: &mut &[u8], max_len: usize) -> Option<u64> {
    let (value, rest) = match **input {
        [low, ref rest @ ..] if low < 0x80 => (u64::from(low), rest),
        [low, high, ref rest @ ..] if high < 0x80 => (u64::from(low & 0x7f) | u64::from(high) << 7, rest),
        _ => split_long(input, max_len)?,
    };
    *input = rest;
    Some(value)
}

// Out of line and by value, so that the caller's slice stays in registers.
#[cold]
fn split_long(input: &[u8], max_len: usize) -> Option<(u64, &[u8])> {
    let last = input.iter().take(max_len).position(|&byte| byte < 0x80)?;
    let (digits, rest) = input.split_at(last + 1);
    Some((digits.iter().rev().fold(0, |value, &byte| value << 7 | u64::from(byte & 0x7f)), rest))
}

#[inline]
pub fn put_unsigned(out: &mut impl BufMut, mut value: u64) {
    while value >= 0x80 {
        out.put_u8(value as u8 | 0x80);
        value >>= 7;
    }
    out.put_u8(value as u8);
}

#[inline]
pub fn put_signed(out: &mut impl BufMut, value: i64) {
    put_unsigned(out, zigzag(value));
}

/// How many bytes [`put_unsigned`] writes.
#[inline]
pub fn unsigned_len(value: u64) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

/// How many bytes [`put_signed`] writes.
#[inline]
pub fn signed_len(value: i64) -> usize {
    unsigned_len(zigzag(value))
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)).cast_unsigned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_of_every_width_come_back() {
        let edges = (0..63).flat_map(|bit| [(1i64 << bit) - 1, 1 << bit, -(1 << bit), -(1 << bit) - 1]);
        for value in edges.chain([i64::MIN, i64::MAX]) {
            let mut bytes = Vec::new();
            put_signed(&mut bytes, value);
            assert_eq!(bytes.len(), signed_len(value));
            assert_eq!(take_i64(&mut &bytes[..]), Some(value));
            assert_eq!(take_i32(&mut &bytes[..]), i32::try_from(value).ok());
            assert_eq!(take_i64(&mut &bytes[..bytes.len() - 1]), None);
        }
    }

    #[test]
    fn padding_is_read_only_as_far_as_the_java_client_reads_it() {
        assert_eq!(take_i32(&mut &[0x82, 0x80, 0x80, 0x80, 0][..]), Some(1));
        assert_eq!(take_i32(&mut &[0x82, 0x80, 0x80, 0x80, 0x80, 0][..]), None);
    }
}
