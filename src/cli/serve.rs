//! `penstock serve`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use super::output::{Stop, cell, counted, print, print_json, print_table};
use super::signals::StopSignals;
use crate::config::{Loaded, Settings, Source};
use crate::node::Node;
use crate::types::Failure;

const DEFAULT_BROKERS: &str = "127.0.0.1:9092";

#[derive(clap::Args)]
#[command(
    after_help = "Flags beat PENSTOCK_* variables, which beat the file. docs/settings.md lists the settings."
)]
pub struct Args {
    /// Where the data lives; made if it is missing. Separate several with commas [default: ./penstock-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// The address for Kafka clients [default: 127.0.0.1:9092]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// The address that clients are told to dial [default: the one that they connected to]
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<String>,
    /// The address for the console, metrics and health probes, or off [default: 127.0.0.1:9095]
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<String>,
    /// How many shards to run [default: one for each CPU that the process may use]
    #[arg(long, value_name = "N")]
    cores: Option<String>,
    /// This node's id [default: 1]
    #[arg(long, value_name = "N")]
    node_id: Option<String>,
    /// The address for other nodes [default: this node's in --peers, or else 127.0.0.1:9093]
    #[arg(long, value_name = "HOST:PORT")]
    peer_listen: Option<String>,
    /// The voters of the cluster to found or join; a node that is not listed joins as a plain broker
    #[arg(long, value_name = "ID@HOST:PORT,...")]
    peers: Option<String>,
    /// The rack or zone that this node is in
    #[arg(long, value_name = "NAME")]
    rack: Option<String>,
    /// A file of settings, such as Kafka's server.properties
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// One setting, under Kafka's name for it; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = super::options::key_value)]
    set: Vec<(String, String)>,
    /// Check the settings and the files that they name, print those that are given, and exit without starting
    #[arg(long)]
    check: bool,
    /// Print and log JSON, as logging.format=json does
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self) -> Result<(), Stop> {
        let (check, json) = (self.check, self.json);
        let loaded = self.settings();
        if check {
            let loaded = loaded?;
            Node::check(&loaded.settings)?;
            return print_given(loaded, json);
        }
        let json = json || loaded.as_ref().is_ok_and(|loaded| loaded.settings.broker().json_logs);
        super::logging::start(json);
        match async { serve(loaded?, json).await }.await {
            // The last line is the one that a collector must not drop.
            Err(Failure { cause, help, kind }) if json => {
                tracing::error!(help, "{cause}");
                std::process::exit(super::status::code(kind).into())
            }
            outcome => Ok(outcome?),
        }
    }

    fn settings(self) -> Result<Loaded, Failure> {
        let flags = [
            ("log.dirs", self.data_dir),
            ("listeners", self.listen),
            ("advertised.listeners", self.advertise),
            ("http.listen", self.http),
            ("cores", self.cores),
            ("node.id", self.node_id),
            ("peer.listen", self.peer_listen),
            ("controller.quorum.voters", self.peers),
            ("broker.rack", self.rack),
        ];
        let flags = flags.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        Settings::load(self.config.as_deref(), std::env::vars_os(), self.set.into_iter().chain(flags))
    }
}

async fn serve(Loaded { settings, notes }: Loaded, json: bool) -> Result<(), Failure> {
    let mut signals = StopSignals::catch()?;
    let mut node = tokio::select! {
        biased;
        started = Node::start(settings.clone()) => started?,
        () = signals.next() => return Ok(()),
    };
    notes.iter().for_each(|note| tracing::warn!("{note}"));
    if json {
        let (listeners, http) = (bound(&node).join(","), node.http.url());
        tracing::info!(version = env!("CARGO_PKG_VERSION"), listeners, http, shards = node.shards, "serving");
    } else {
        // A broker goes on even if nobody reads its output.
        writeln!(std::io::stdout(), "{}", greeting(&node, &settings)).ok();
    }

    tokio::select! {
        ended = node.ended() => ended?,
        () = signals.next() => tracing::info!("stopping"),
    }
    tokio::select! {
        stopped = node.stop() => stopped,
        () = signals.next() => Err(Failure::new("stopped early").help("nothing is lost: the next start replays the journal")),
    }
}

/// Each under the name that it was given, and secrets without their values.
fn print_given(Loaded { settings, notes }: Loaded, json: bool) -> Result<(), Stop> {
    let given = settings.describe_broker().into_iter().filter_map(|it| it.synonyms.into_iter().next());
    let given = given.filter(|it| it.source == Source::Static).map(|it| (it.name, it.value));
    let given = BTreeMap::from_iter(given);
    if json {
        return print_json(&serde_json::json!({ "settings": given, "notes": notes }));
    }
    print_table(["SETTING", "VALUE"], given.into_iter().map(|(name, value)| [name.to_owned(), cell(value)]))?;
    notes.iter().try_for_each(|note| print(format!("note: {note}")))
}

fn bound(node: &Node) -> Vec<String> {
    node.addresses.iter().map(|(local, _)| local.to_string()).collect()
}

fn greeting(node: &Node, settings: &Settings) -> String {
    let dial = match &node.addresses[0] {
        (local, advertised) if advertised.is_wildcard() => format!("127.0.0.1:{}", local.port()),
        (_, advertised) => advertised.to_string(),
    };
    let brokers = if dial == DEFAULT_BROKERS { String::new() } else { format!(" -b {dial}") };
    let is_open = settings.security().is_ok_and(|security| {
        let first = &security.listeners[&settings.broker().listeners[0].name];
        first.tls.is_none() && security.acls.is_none()
    });
    let options = if is_open { "" } else { ", with the options in docs/security.md" };
    let http =
        node.http.url().map(|url| format!("Its console and metrics are at {url}\n")).unwrap_or_default();
    let program = std::env::args_os().next().unwrap_or("penstock".into());
    let program = program.display();
    format!(
        "Penstock {} is listening on {}\n\
         It runs {}, and keeps its data in {}. Ctrl-C stops it.\n{http}\n\
         Point any Kafka client at {dial}, or try{options}:\n  \
         echo hello | {program} produce greetings{brokers}\n  \
         {program} consume greetings{brokers}",
        env!("CARGO_PKG_VERSION"),
        bound(node).join(" and "),
        counted(node.shards as u64, "shard"),
        Vec::from_iter(settings.broker().data_dirs.iter().map(|path| format!("{path:?}"))).join(" and "),
    )
}
