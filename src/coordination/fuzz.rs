//! A coordinator's records as an input of the fuzzer: keys and values in turn. An empty value is a tombstone.

use crate::wire::fuzz::{join, split};

pub type Log = Vec<(Vec<u8>, Option<Vec<u8>>)>;

pub fn input_of(log: &Log) -> Vec<u8> {
    join(&Vec::from_iter(
        log.iter().flat_map(|(key, value)| [&key[..], value.as_deref().unwrap_or_default()]),
    ))
}

pub fn log_of(input: &[u8]) -> Log {
    let record = |[key, value]: &[&[u8]; 2]| (key.to_vec(), (!value.is_empty()).then(|| value.to_vec()));
    split(input).as_chunks().0.iter().map(record).collect()
}
