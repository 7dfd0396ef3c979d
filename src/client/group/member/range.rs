//! Kafka's `range` assignor: each topic is cut into runs, one for each of its subscribers in the order of their ids.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

type Shares<'a> = Vec<(&'a str, Range<i32>)>;

pub fn assign<'a>(
    subscriptions: &'a BTreeMap<String, BTreeSet<String>>,
    sizes: &'a BTreeMap<String, usize>,
) -> BTreeMap<&'a str, Shares<'a>> {
    let mut shares: BTreeMap<_, Shares> = subscriptions.keys().map(|id| (id.as_str(), Vec::new())).collect();
    for (topic, &size) in sizes {
        let subscribers: Vec<_> = subscriptions.iter().filter(|(_, topics)| topics.contains(topic)).collect();
        let start =
            |place: usize| (place * (size / subscribers.len()) + place.min(size % subscribers.len())) as i32;
        for (place, (id, _)) in subscribers.iter().enumerate().take(size) {
            shares.entry(id.as_str()).or_default().push((topic, start(place)..start(place + 1)));
        }
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_subscribers_get_what_is_left_over() {
        let member = |id: &str, topics: &str| (id.to_owned(), topics.split(' ').map(str::to_owned).collect());
        let subscriptions =
            [member("c", "x y"), member("a", "x gone"), member("b", "x y"), member("d", "gone")];
        let sizes =
            [("x", 8), ("y", 1), ("gone", 0), ("unread", 3)].map(|(name, size)| (name.to_owned(), size));
        let expected = [
            ("a", vec![("x", 0..3)]),
            ("b", vec![("x", 3..6), ("y", 0..1)]),
            ("c", vec![("x", 6..8)]),
            ("d", vec![]),
        ];
        assert_eq!(assign(&subscriptions.into(), &sizes.into()), expected.into());
    }
}
