//! Fuzzes the messages of errands.

use super::errands::{Errand, Report};
use crate::peer::fuzz::message;
use crate::wire::fuzz::Parser;

pub const ERRAND: Parser = Parser {
    seeds: || (0..4).map(|variant| [&[variant][..], &[0; 40]].concat()).filter(|it| check(it)).collect(),
    check,
};

fn check(input: &[u8]) -> bool {
    message::<Errand>(input).is_some() | message::<Report>(input).is_some()
}
