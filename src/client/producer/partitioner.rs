//! The partition of a key, as Kafka's Java client chooses it.

pub fn place_of(key: &[u8], partitions: usize) -> usize {
    (murmur2(key) & 0x7fff_ffff) as usize % partitions
}

/// Austin Appleby's 32-bit MurmurHash2, with Kafka's seed.
fn murmur2(data: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const M: u32 = 0x5bd1_e995;
    let (words, rest) = data.as_chunks();
    let mut hash = words.iter().fold(SEED ^ data.len() as u32, |hash, word| {
        let k = u32::from_le_bytes(*word).wrapping_mul(M);
        hash.wrapping_mul(M) ^ (k ^ (k >> 24)).wrapping_mul(M)
    });
    if !rest.is_empty() {
        hash = (hash ^ rest.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte))).wrapping_mul(M);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(M);
    hash ^ (hash >> 15)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hashes are what `Utils.murmur2` of kafka-clients 4.4 returns.
    #[test]
    fn keys_hash_as_in_the_java_client() {
        let cases: [(&[u8], i32); 6] = [
            (b"", 275646681),
            (b"a", -1563381124),
            (b"user", 843406574),
            (b"order-1042", 155902638),
            (b"\xff\xfe\x80", -160726397),
            (b"caf\xc3\xa9 au lait", 1504550030),
        ];
        for (key, hash) in cases {
            assert_eq!(murmur2(key) as i32, hash, "{key:?}");
            assert_eq!(place_of(key, 1000), (hash & i32::MAX) as usize % 1000);
        }
    }
}
