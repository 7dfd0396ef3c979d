//! Durations, counted in fixed buckets.

use std::ops::AddAssign;
use std::time::Duration;

/// Upper bounds in microseconds, from a reply out of memory to a client's usual timeout.
#[rustfmt::skip]
const BOUNDS: [u64; 19] = [
    25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000,
    1_000_000, 2_500_000, 5_000_000, 10_000_000, 30_000_000,
];

#[derive(Clone, Copy, Debug, Default)]
pub struct Histogram {
    /// The last is for what exceeds every bound.
    counts: [u64; BOUNDS.len() + 1],
    sum: Duration,
}

impl Histogram {
    #[inline]
    pub fn observe(&mut self, span: Duration) {
        let nanos = span.as_nanos() as u64;
        self.counts[BOUNDS.partition_point(|&bound| bound * 1000 < nanos)] += 1;
        self.sum += span;
    }

    pub(super) fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub(super) fn sum(&self) -> Duration {
        self.sum
    }

    /// Each bucket's upper bound in seconds, and what it holds beyond the one before.
    pub(super) fn buckets(&self) -> Vec<(f64, u64)> {
        BOUNDS.iter().map(|&bound| bound as f64 / 1e6).chain([f64::INFINITY]).zip(self.counts).collect()
    }
}

impl AddAssign<&Self> for Histogram {
    fn add_assign(&mut self, other: &Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(own, more)| *own += more);
        self.sum += other.sum;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_own_bucket() {
        let mut histogram = Histogram::default();
        for nanos in [0, 25_000, 25_001, 30_000_000_000, 30_000_000_001] {
            histogram.observe(Duration::from_nanos(nanos));
        }
        let filled = Vec::from_iter(histogram.buckets().into_iter().filter(|&(_, count)| count > 0));
        assert_eq!(filled, [(0.000_025, 2), (0.000_05, 1), (30.0, 1), (f64::INFINITY, 1)]);
        assert_eq!((histogram.count(), histogram.sum()), (5, Duration::from_nanos(60_000_050_002)));
    }
}
