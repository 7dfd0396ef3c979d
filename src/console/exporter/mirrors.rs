//! The mirrored topics, over the partitions that this node leads.

use std::collections::BTreeMap;
use std::fmt;

use super::Scrape;
use crate::metadata::CopyState;
use crate::metrics::Page;

pub fn write(Scrape { image, copies, .. }: &Scrape, page: &mut Page) -> fmt::Result {
    let mut topics = BTreeMap::<_, (Option<i64>, usize)>::new();
    for (id, progress) in copies.iter().flatten() {
        let Some((topic, copy)) = image.topic(id.topic).zip(image.mirrors().topic(id.topic)) else {
            continue;
        };
        let (lag, failing) =
            topics.entry([("mirror", &*copy.mirror), ("topic", &*topic.name)]).or_insert((Some(0), 0));
        let is_stopped = matches!(copy.state, CopyState::Stopped(_));
        *lag = lag.zip(progress.lag()).map(|(sum, lag)| sum.saturating_add(lag)).filter(|_| !is_stopped);
        *failing += usize::from(is_stopped || progress.trouble.is_some());
    }
    let lags = topics.iter().filter_map(|(labels, (lag, _))| Some((*labels, (*lag)?)));
    page.gauges("penstock_mirror_lag_records", "Offsets of the source that are not copied yet.", lags)?;
    let failing = topics.iter().map(|(labels, (_, failing))| (*labels, *failing));
    page.gauges(
        "penstock_mirror_failing_partitions",
        "Partitions that are stopped or being retried.",
        failing,
    )
}
