//! `penstock mirror`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use serde_json::json;
use tokio::time::sleep;

use super::options::ClientOptions;
use super::output::{Stop, cell, print, print_json, print_table, table};
use super::security::SecurityOptions;
use crate::client::{Address, Client, Login, MirrorOrder, MirrorStatus, TokenSource};
use crate::config::{Pem, Secret, TlsConfig};
use crate::metadata::{Hidden, MirrorPhase, MirrorPlan, SourceLogin, SourceTls};
use crate::types::{ErrorCode, Failure};

const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    client: ClientOptions,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Have this cluster copy another's topics and commits, at the same offsets
    Start(Start),
    /// Show a mirror's topics and their lag, or list the mirrors
    Status {
        /// The mirror [default: all]
        name: Option<String>,
    },
    /// Stop copying for now; the topics still take no writes
    Pause(Named),
    /// Go on copying, and try stopped topics again
    Resume(Named),
    /// Wait until the copy has everything, end it, and open its topics to writers
    Promote {
        #[command(flatten)]
        mirror: Named,
        /// Do not wait for the source, and give up what has not been copied
        #[arg(long)]
        force: bool,
    },
    /// Forget a mirror that has been promoted; its topics stay
    Delete {
        #[command(flatten)]
        mirror: Named,
        /// Promote it by force first, if it is not promoted
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Args)]
struct Named {
    /// The mirror
    name: String,
}

#[derive(clap::Args)]
struct Start {
    /// A name for the mirror
    name: String,
    /// The source's brokers, as this cluster's nodes reach them
    #[arg(long, required = true, value_name = "HOST:PORT,...", value_delimiter = ',')]
    from: Vec<Address>,
    /// Names or regular expressions, with commas between them [default: all topics]
    #[arg(long, value_name = "PATTERN")]
    topics: Option<String>,
    /// A client.properties with the source's TLS settings and login, which the cluster then stores
    #[arg(long, value_name = "FILE")]
    from_config: Option<PathBuf>,
    /// The most bytes a second that each node fetches, such as 50MB [default: no limit]
    #[arg(long, value_name = "BYTES")]
    rate: Option<ByteSize>,
    /// Give a mirror that exists these settings, in place of all that it had
    #[arg(long)]
    replace: bool,
}

impl Args {
    pub async fn run(self) -> Result<(), Stop> {
        let (client, json) = (self.client.connect().await?, self.client.json);
        let (name, done) = match self.command {
            Command::Status { name: Some(name) } => return describe(&client.mirror(&name).await?, json),
            Command::Status { name: None } => return list(&client.mirrors().await?, json),
            Command::Start(start) => {
                let order = MirrorOrder::Start { plan: start.plan()?.into(), replace: start.replace };
                client.order_mirror(&start.name, &order).await?;
                (start.name, "started")
            }
            Command::Pause(Named { name }) => {
                client.order_mirror(&name, &MirrorOrder::Pause).await?;
                (name, "paused")
            }
            Command::Resume(Named { name }) => {
                client.order_mirror(&name, &MirrorOrder::Resume).await?;
                (name, "resumed")
            }
            Command::Promote { mirror: Named { name }, force } => {
                let groups = client.mirror(&name).await?.groups_in_use;
                promote(&client, &name, force).await?;
                if json {
                    return print_json(&json!({ "promoted": name, "groups_in_use": groups }));
                }
                if !groups.is_empty() {
                    print(format!("These groups were in use here, and keep their own offsets: {groups:?}"))?;
                }
                (name, "promoted")
            }
            Command::Delete { mirror: Named { name }, force } => {
                if force {
                    promote(&client, &name, true).await?;
                }
                client.order_mirror(&name, &MirrorOrder::Delete).await?;
                (name, "deleted")
            }
        };
        if json {
            print_json(&json!({ done: name }))
        } else {
            print(format!("The mirror {name:?} is {done}."))
        }
    }
}

async fn promote(client: &Client, name: &str, force: bool) -> Result<(), Failure> {
    let mut least_lag = i64::MAX;
    while let Err(error) = client.order_mirror(name, &MirrorOrder::Promote { force }).await {
        if error.code() != Some(ErrorCode::OffsetNotAvailable) {
            return Err(error.into());
        }
        // It is waited for as long as it gains on the source.
        match client.mirror(name).await?.lag.filter(|lag| (1..least_lag).contains(lag)) {
            Some(lag) => least_lag = lag,
            None => {
                let cure = "nothing was changed: stop the source's applications and try again, or pass --force \
                            to give up what is not copied";
                return Err(Failure::from(error).help(cure));
            }
        }
    }
    let began = Instant::now();
    loop {
        let status = client.mirror(name).await?;
        if status.state == MirrorPhase::Promoted {
            return Ok(());
        }
        if let Some(topic) = status.topics.first().filter(|_| began.elapsed() > client.timeout()) {
            let reason = topic.reason.as_deref().unwrap_or("its markers are being written");
            return Err(Failure::new(format!("the topic {} is not open yet: {reason}", topic.name))
                .help("the promotion goes on by itself; `penstock mirror status` shows it"));
        }
        sleep(POLL).await;
    }
}

impl Start {
    fn plan(&self) -> Result<MirrorPlan, Failure> {
        let (tls, login) =
            self.from_config.clone().map(SecurityOptions::of_file).transpose()?.unwrap_or_default();
        Ok(MirrorPlan {
            brokers: self.from.iter().map(Address::to_string).collect(),
            pattern: self.topics.as_deref().map_or(".*".into(), alternatives),
            rate: self.rate.map(|rate| rate.as_u64()),
            tls: tls.map(stored_tls).transpose()?,
            login: login.map(stored_login).transpose()?,
        })
    }
}

/// No name holds a comma or a space. A comma in a repetition such as `{1,3}` stays.
fn alternatives(list: &str) -> String {
    let mut in_braces = false;
    let letters = list.chars().filter(|letter| !letter.is_whitespace()).map(|letter| {
        in_braces = letter == '{' || (in_braces && letter != '}');
        if letter == ',' && !in_braces { '|' } else { letter }
    });
    letters.collect()
}

fn hidden(secret: &Secret) -> Hidden {
    Hidden(secret.expose().into())
}

/// The files are read here, since the nodes do not have them.
fn stored_tls(config: TlsConfig) -> Result<SourceTls, Failure> {
    // Its errors name the files, and say how to convert them.
    crate::security::tls::client_config(&config, &crate::security::Stores::read(&config)?)?;
    let text = |pem: Pem| pem.read().map(|bytes| Hidden(String::from_utf8_lossy(&bytes).into_owned()));
    Ok(SourceTls {
        authorities: config.authorities.map(text).transpose()?,
        identity: config
            .identity
            .map(|(chain, key)| Ok::<_, Failure>((text(chain)?, text(key)?)))
            .transpose()?,
        key_password: config.key_password.as_ref().map(hidden),
        any_host: config.any_host,
    })
}

fn stored_login(login: Login) -> Result<SourceLogin, Failure> {
    match login {
        Login::Password { scram, user, password } => {
            Ok(SourceLogin::Password { scram, user, password: hidden(&password) })
        }
        Login::Token(TokenSource::Issuer { url, client, secret, scope }) => {
            Ok(SourceLogin::Issuer { url: Hidden(url), client, secret: hidden(&secret), scope })
        }
        Login::Token(_) => {
            Err(Failure::new("a mirror cannot log in with a token from a file, which would expire")
                .help("name the token endpoint, a client id and its secret in --from-config"))
        }
    }
}

fn list(mirrors: &[MirrorStatus], json: bool) -> Result<(), Stop> {
    if json {
        return print_json(&mirrors);
    }
    let row = |it: &MirrorStatus| {
        let troubled = it.topics.iter().filter(|topic| topic.reason.is_some()).count();
        let [topics, troubled] = [it.topics.len(), troubled].map(|count| count.to_string());
        [
            it.name.clone(),
            it.state.to_string(),
            topics,
            troubled,
            cell(it.lag),
            cell(&it.from),
            cell(&it.trouble),
        ]
    };
    print_table(["NAME", "STATE", "TOPICS", "TROUBLED", "LAG", "FROM", "TROUBLE"], mirrors.iter().map(row))
}

fn describe(mirror: &MirrorStatus, json: bool) -> Result<(), Stop> {
    if json {
        return print_json(mirror);
    }
    let facts = [
        ("Mirror", Some(mirror.name.clone())),
        ("State", Some(mirror.state.to_string())),
        ("From", Some(cell(&mirror.from))),
        ("Topics", Some(mirror.pattern.clone())),
        ("Rate", mirror.rate.map(|rate| format!("{}/s on each node", ByteSize(rate).display().si()))),
        ("Lag", mirror.lag.map(|lag| lag.to_string())),
        ("Source seen", mirror.source_seen_ago()),
        ("Trouble", mirror.trouble.clone()),
        ("Groups in use here", (!mirror.groups_in_use.is_empty()).then(|| cell(&mirror.groups_in_use))),
    ];
    print(table(facts.into_iter().filter_map(|(label, value)| Some([label.to_owned(), value?]))))?;
    if mirror.topics.is_empty() {
        return Ok(());
    }
    let rows = mirror.topics.iter().map(|it| {
        [
            it.name.clone(),
            mirror.state_of(it),
            it.partitions.len().to_string(),
            cell(it.lag),
            cell(&it.reason),
        ]
    });
    print("")?;
    print_table(["TOPIC", "STATE", "PARTITIONS", "LAG", "REASON"], rows)
}
