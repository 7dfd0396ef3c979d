//! Starts a node, and stops it.

mod directories;
mod recovery;
mod shard_thread;

use std::sync::Arc;
use std::thread::JoinHandle;

use directories::cannot_open;
use recovery::Spare;
use shard_thread::{Event, Phase, Plan, Reports};
use tokio::sync::{mpsc, watch};

use crate::api::Policy;
use crate::config::{Address, Settings};
use crate::console::Http;
use crate::controller::Registration;
use crate::host::Allowance;
use crate::metadata::Endpoint;
use crate::mirror::Mirroring;
use crate::peer::{self, Secret};
use crate::quorum::{self, Quorum};
use crate::runtime;
use crate::server::{Bound, bind_listeners, check_listeners};
use crate::shard::{Commons, Memory};
use crate::storage::{DataDirectory, Limits};
use crate::types::Failure;

/// What a shard may spend on tails, requests and replies, where the machine has twice that for each.
const SHARD_MEMORY: u64 = 160 << 20;

/// Descriptors for all but segments and connections: so many for the node, and so many for each shard.
/// Of the rest, connections get two thirds, the stores a quarter, and the files that replies hold what is left.
const OTHER_DESCRIPTORS: (u64, u64) = (32, 48);

/// The same for connections with other nodes, unfinished handshakes among them.
const PEER_DESCRIPTORS: (u64, u64) = (320, 16);

/// HTTP takes a connection for each so many descriptors, within these bounds. The console may dial as many again.
const DESCRIPTORS_PER_HTTP_CONNECTION: u64 = 32;
const HTTP_CONNECTIONS: (u64, u64) = (4, 256);

/// About how many of a shard's other descriptors are journal files.
const JOURNAL_FILES: u64 = 20;

/// Each directory after the first gives every shard another store, with a journal and segments of its own.
fn for_further_stores(shards: usize, directories: usize) -> u64 {
    (shards * directories.saturating_sub(1)) as u64 * (JOURNAL_FILES + Limits::MIN_OPEN_SEGMENTS)
}

pub struct Node {
    /// Where each listener is bound, and what clients are told to dial.
    pub addresses: Vec<(std::net::SocketAddr, Address)>,
    pub shards: usize,
    pub http: Http,
    threads: Vec<JoinHandle<Result<(), Failure>>>,
    phase: watch::Sender<Phase>,
    events: mpsc::UnboundedReceiver<Event>,
    mirroring: Option<Mirroring>,
    quorum: Quorum,
    directories: Vec<DataDirectory>,
}

impl Node {
    /// Reads the certificates and secrets that a start would, and takes no port or directory.
    pub fn check(settings: &Settings) -> Result<(), Failure> {
        check_listeners(&Policy::new(settings.security()?)?)?;
        peer_secret(settings).map(drop)
    }

    /// Returns once the node is in its cluster, every partition is recovered and connections are being accepted.
    pub async fn start(settings: Settings) -> Result<Self, Failure> {
        let config = settings.broker();
        let allowance = Allowance::claim();
        runtime::probe()?;
        let policy = Policy::new(settings.security()?)?;
        let listeners = bind_listeners(&settings, &policy)?;
        let for_http = (allowance.open_files / DESCRIPTORS_PER_HTTP_CONNECTION)
            .clamp(HTTP_CONNECTIONS.0, HTTP_CONNECTIONS.1);
        let http = Http::start(&settings, policy, for_http as usize)?;
        let addresses =
            listeners.iter().map(|bound| (bound.local, bound.listener.advertised_to(bound.local))).collect();
        let (directories, quorum) = open_quorum(&settings).await?;
        let cluster = quorum.join().await?;

        let cpus = runtime::shard_cpus(config.cores);
        let shards = cpus.len();
        let memory = SHARD_MEMORY.min(allowance.memory / 2 / shards as u64);
        let total = |(for_node, for_each): (u64, u64)| for_node + for_each * shards as u64;
        let for_peers = if quorum.listens_for_peers() { total(PEER_DESCRIPTORS) } else { 0 };
        let others = total(OTHER_DESCRIPTORS) + for_further_stores(shards, directories.len());
        let descriptors = allowance.open_files.saturating_sub(others + for_peers + 2 * for_http);
        let spare = Spare { tails: memory * 6 / 10, dirty: allowance.dirty_bytes, files: descriptors / 4 };
        let (directories, recovered) = recovery::recover_all(directories, cluster, shards, spare)?;
        // Others make this node a leader as soon as it registers, so it recovers first.
        let losses = recovered.losses(&quorum.handle().image(), config.node_id);
        quorum.register(registration(&directories, &listeners, &settings)?, losses).await?;

        let commons = Arc::new(Commons {
            settings_at_start: settings.clone(),
            quorum: quorum.handle().clone(),
            directories: recovered.directories,
            throttles: Default::default(),
            max_open_files: usize::try_from(
                descriptors / 3 + JOURNAL_FILES * (shards * directories.len()) as u64,
            )
            .unwrap_or(usize::MAX),
            max_connections: usize::try_from((descriptors / 3 * 2).max(16)).unwrap_or(usize::MAX),
            mailboxes: (0..shards).map(|_| Default::default()).collect(),
            inquiries: Default::default(),
            connections: (0..shards).map(|_| Default::default()).collect(),
        });
        let (phase, (reports, events)) = (watch::Sender::new(Phase::Serving), mpsc::unbounded_channel());
        let mut listeners = Some(listeners);
        let mut threads = Vec::new();
        for (index, (shares, cpu)) in recovered.shares.into_iter().zip(cpus).enumerate() {
            let plan = Plan {
                index,
                commons: commons.clone(),
                shares,
                memory: Memory {
                    requests: (memory / 4) as usize,
                    huge_requests: (memory / 10) as usize,
                    replies: (memory * 15 / 100) as usize,
                },
                listeners: listeners.take().unwrap_or_default(),
                phase: phase.subscribe(),
                reports: Reports { shard: index, events: reports.clone() },
            };
            threads.push(runtime::start(format!("shard-{index}"), cpu, || plan.run())?);
        }
        drop(reports);
        let mirroring = Some(Mirroring::start(commons.clone())?);
        let mut node =
            Self { addresses, shards, http, threads, phase, events, mirroring, quorum, directories };
        node.all_shards_report().await?;
        node.http.serve(node.addresses.clone(), commons);
        Ok(node)
    }

    /// Waits until the node cannot go on or, with no failure, until its cluster has dropped it.
    pub async fn ended(&mut self) -> Result<(), Failure> {
        let quorum = self.quorum.ended();
        tokio::select! {
            ended = quorum => ended,
            Err(failure) = self.all_shards_report() => Err(failure),
        }
    }

    /// Hands over to other nodes, answers the requests that have begun, and leaves every record in its segment, synced.
    pub async fn stop(mut self) -> Result<(), Failure> {
        self.http.begin_stop();
        self.quorum.hand_over().await;
        self.mirroring.take();
        // No shard may take its last checkpoint while another can still send it appends.
        for phase in [Phase::Draining, Phase::Closing] {
            self.phase.send_replace(phase);
            self.all_shards_report().await?;
        }
        self.phase.send_replace(Phase::Ended);
        self.threads.into_iter().try_for_each(join)?;
        let epoch = self.quorum.handle().broker_epoch();
        if let Err(error) = self.directories[0].note_clean_stop(epoch) {
            tracing::warn!("the next start will take this stop for a crash: {error}");
        }
        self.quorum.stop()
    }

    async fn all_shards_report(&mut self) -> Result<(), Failure> {
        for _ in 0..self.shards {
            match self.events.recv().await {
                Some(Event::Done) => {}
                Some(Event::Failed(failure)) => return Err(failure),
                Some(Event::Gone(index)) => {
                    return join(self.threads.remove(index)).and(Err(Failure::new("a shard has ended")));
                }
                None => return Err(Failure::new("the shards have ended")),
            }
        }
        Ok(())
    }
}

fn join<T>(thread: JoinHandle<Result<T, Failure>>) -> Result<T, Failure> {
    thread.join().unwrap_or_else(|_| Err(Failure::new("a thread has panicked")))
}

fn peer_secret(settings: &Settings) -> Result<Secret, Failure> {
    Secret::load(settings.broker().cluster.secret_file.as_deref())?.with_tls(settings.security()?.peer_tls)
}

/// Listens before it touches a directory, so that a busy port changes nothing.
async fn open_quorum(settings: &Settings) -> Result<(Vec<DataDirectory>, Quorum), Failure> {
    let config = settings.broker();
    let secret = peer_secret(settings)?;
    let listener =
        config.cluster.listener.as_ref().map(|it| peer::Listener::bind(it, &secret)).transpose()?;
    let directories = directories::open(config)?;
    let (first, cluster) = (&directories[0], directories::cluster_of(&directories));
    let identity = quorum::Identity {
        cluster,
        node: config.node_id,
        directory: first.identity.directory,
        secret,
        listener,
    };
    let quorum = Quorum::open(&first.path, identity, settings.clone()).await?;
    Ok((directories, quorum))
}

fn registration(
    directories: &[DataDirectory],
    listeners: &[Bound],
    settings: &Settings,
) -> Result<Registration, Failure> {
    let endpoint = |bound: &Bound| {
        let Address { host, port } = bound.listener.advertised_to(bound.local);
        Endpoint { listener: bound.listener.name.clone(), host, port }
    };
    Ok(Registration {
        directories: directories.iter().map(|directory| directory.identity.directory).collect(),
        endpoints: listeners.iter().map(endpoint).collect(),
        rack: settings.broker().rack.clone(),
        clean_stop_of: directories[0]
            .take_clean_stop()
            .map_err(|error| cannot_open(&directories[0], error))?,
        // The quorum knows it.
        peer: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn further_directories_leave_room_for_their_stores() {
        assert_eq!(for_further_stores(24, 1), 0);
        for (shards, directories, rest) in [(2, 8, 832), (8, 4, 3424), (2, 64, 15_744)] {
            let descriptors = rest - for_further_stores(shards, directories);
            let limits = Limits::new(shards, 0, 0, 0, descriptors / 4 / directories as u64);
            let segments = (shards * directories * limits.open_segments) as u64;
            let journals = (shards * (directories - 1)) as u64 * JOURNAL_FILES;
            assert!(descriptors / 3 * 2 + segments + journals <= rest, "{shards} by {directories}");
        }
    }
}
