//! The node's place in its cluster, and the series about the whole cluster, which only the controller has.

use std::fmt;

use super::Scrape;
use crate::metrics::Page;

pub fn write(scrape: &Scrape, page: &mut Page) -> fmt::Result {
    let Scrape { image, in_touch, is_controller, site, .. } = scrape;
    let flag = |holds: &bool| Some(u32::from(*holds));
    page.gauge("penstock_controller", "Whether this node is the controller.", flag(is_controller))?;
    page.gauge("penstock_in_touch", "Whether this node hears from a controller.", flag(in_touch))?;
    page.gauge(
        "penstock_metadata_position",
        "Metadata records that this node has applied.",
        Some(image.position()),
    )?;

    let image = is_controller.then_some(&**image);
    let brokers = || image.into_iter().flat_map(|image| image.brokers());
    let up = || brokers().filter(|broker| !broker.is_fenced());
    page.gauge("kafka_brokers", "Brokers that are up.", image.map(|_| up().count()))?;
    let listener = &site.settings.broker().listeners[0].name;
    let addresses = up().map(|broker| {
        let address = broker.address_for(listener).map(|it| it.to_string()).unwrap_or_default();
        ([("id", broker.id.to_string()), ("address", address)], 1)
    });
    page.gauges("kafka_broker_info", "The id and address of each broker that is up.", addresses)?;
    let states = brokers().map(|broker| ([("node", broker.id.0)], u32::from(!broker.is_fenced())));
    page.gauges("penstock_broker_up", "Whether the broker is up, and not fenced.", states)?;

    let topics = image.into_iter().flat_map(|image| image.topics());
    let topics = topics.map(|topic| ([("topic", &*topic.name)], topic.partitions.len()));
    page.gauges("kafka_topic_partitions", "The topic's partitions.", topics)?;
    let offline = image.map(|image| image.offline_partitions().len());
    page.gauge("penstock_offline_partitions", "Partitions with no leader.", offline)?;
    let moving = image.map(|image| image.reassigning_partitions().len());
    page.gauge("penstock_reassigning_partitions", "Partitions whose replicas are moving.", moving)
}
