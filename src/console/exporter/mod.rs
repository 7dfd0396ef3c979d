//! `/metrics`. Each node reports itself, the partitions that it leads and the groups that it coordinates, and the
//! controller the rest. So sums over all nodes count nothing twice.

mod cluster;
mod groups;
mod login;
mod mirrors;
mod node;
mod partitions;
mod stream;

use std::collections::HashMap;
use std::fmt;
use std::future::ready;
use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use serde::Deserialize;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::watch::{self, DiskFigures, Lags, Process};
use super::{Caller, Site};
use crate::metadata::Image;
use crate::metrics::{self, Exposed, Page};
use crate::partition::CopyProgress;
use crate::shard::{Extent, ShardState};
use crate::types::{NodeId, PartitionId};

/// Others wait their turn. Each holds a copy of the figures until its text is sent.
const MAX_SCRAPES: usize = 4;

pub fn routes(site: Arc<Site>) -> Router {
    Router::new().route("/metrics", get(scrape)).with_state((site, Arc::new(Semaphore::new(MAX_SCRAPES))))
}

#[derive(Deserialize)]
struct Wanted {
    /// Whether to include the series that there is one of for each partition.
    partitions: Option<bool>,
}

async fn scrape(
    State((site, turns)): State<(Arc<Site>, Arc<Semaphore>)>,
    Extension(caller): Extension<Caller>,
    Query(wanted): Query<Wanted>,
    headers: HeaderMap,
) -> Response {
    if let Err(refusal) = login::check(&site, caller, &headers).await {
        return refusal.into_response();
    }
    let turn = turns.acquire_owned().await;
    // A scraper that gives up does not end the turn, so jobs cannot pile up behind a stuck shard.
    let gathering = tokio::spawn(async move { (Scrape::gather(site, wanted).await, turn) });
    let Ok((Some(scrape), turn)) = gathering.await else {
        return (StatusCode::SERVICE_UNAVAILABLE, "the node is stopping\n").into_response();
    };
    let body = stream::written_by(move |text| {
        let _turn = turn;
        metrics::expose(scrape, text)
    });
    ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], body).into_response()
}

/// The node at one moment.
struct Scrape {
    site: Arc<Site>,
    by_partition: bool,
    image: Arc<Image>,
    in_touch: bool,
    is_controller: bool,
    shards: Vec<ShardState>,
    replicas: HashMap<PartitionId, Extent>,
    disks: Vec<DiskFigures>,
    process: Process,
    lags: Lags,
    /// For each shard.
    copies: Vec<Vec<(PartitionId, CopyProgress)>>,
}

impl Scrape {
    async fn gather(site: Arc<Site>, wanted: Wanted) -> Option<Self> {
        let (commons, node) = (site.commons.clone(), site.watch.node);
        let lags = site.watch.lags().await.ok()?;
        let (image, in_touch) = (commons.quorum.image(), *commons.quorum.in_touch().borrow());
        let is_controller = in_touch && commons.quorum.controller() == Some(node);
        let shards = commons.on_shards(|shard| ready(shard.state())).await.ok()?;
        let copies = commons.on_shards(async |shard| shard.copies().await).await.ok()?;
        let extents = commons.extents(Vec::from_iter(image.partitions_on(node)));
        let replicas = extents.await.ok()?.into_iter().collect();
        let (disks, process) =
            spawn_blocking(move || (watch::disks(&commons), Process::measure())).await.ok()?;
        let by_partition = wanted.partitions.unwrap_or(true);
        Some(Self {
            site,
            by_partition,
            image,
            in_touch,
            is_controller,
            shards,
            replicas,
            disks,
            process,
            lags,
            copies,
        })
    }

    fn node(&self) -> NodeId {
        self.site.watch.node
    }
}

impl Exposed for Scrape {
    fn write(&self, page: &mut Page) -> fmt::Result {
        node::write(self, page)?;
        cluster::write(self, page)?;
        partitions::write(self, page)?;
        mirrors::write(self, page)?;
        groups::write(self, page)
    }
}
