//! Writes figures in Prometheus's text format. No series is registered, so none outlives what it describes.

use std::fmt::{self, Debug, Write};

use prometheus_client::collector::Collector;
pub use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeCounterValue, EncodeGaugeValue, EncodeLabelSet, MetricEncoder, NoLabelSet,
    prometheus_text,
};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::Histogram;

pub trait Exposed: Send + Sync + 'static {
    fn write(&self, page: &mut Page) -> fmt::Result;
}

/// Writes `figures` to `text`, a few kilobytes at a time.
pub fn expose(figures: impl Exposed, text: &mut impl Write) -> fmt::Result {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Collected(figures)));
    prometheus_text::encode(text, &registry)
}

struct Collected<T>(T);

impl<T> Debug for Collected<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collected").finish_non_exhaustive()
    }
}

impl<T: Exposed> Collector for Collected<T> {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        self.0.write(&mut Page(encoder))
    }
}

/// Each call writes all the series of one name. Labels are arrays of names and values, or pairs of such arrays, and
/// their values may be any text.
pub struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    /// A gauge with no labels, and no series without a value.
    pub fn gauge(&mut self, name: &str, help: &str, value: Option<impl EncodeGaugeValue>) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Gauge)?;
        value.map_or(Ok(()), |value| family.encode_gauge(&value))
    }

    pub fn gauges(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (impl EncodeLabelSet, impl EncodeGaugeValue)>,
    ) -> fmt::Result {
        self.family(name, help, MetricType::Gauge, series, |one, value| one.encode_gauge(&value))
    }

    /// The name gets `_total` at its end, here and in `counters`.
    pub fn counter(&mut self, name: &str, help: &str, value: impl EncodeCounterValue) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Counter)?;
        family.encode_counter::<NoLabelSet, _, f64>(&value, None)
    }

    pub fn counters(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (impl EncodeLabelSet, impl EncodeCounterValue)>,
    ) -> fmt::Result {
        self.family(name, help, MetricType::Counter, series, |one, value| {
            one.encode_counter::<NoLabelSet, _, f64>(&value, None)
        })
    }

    pub fn histograms(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (impl EncodeLabelSet, Histogram)>,
    ) -> fmt::Result {
        self.family(name, help, MetricType::Histogram, series, |one, it| {
            one.encode_histogram::<NoLabelSet>(it.sum().as_secs_f64(), it.count(), &it.buckets(), None)
        })
    }

    fn family<T>(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        series: impl IntoIterator<Item = (impl EncodeLabelSet, T)>,
        write: impl Fn(&mut MetricEncoder, T) -> fmt::Result,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        for (labels, value) in series {
            write(&mut family.encode_family(&labels)?, value)?;
        }
        Ok(())
    }
}
