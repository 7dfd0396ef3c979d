//! `penstock mirror`.

mod start;
mod status;

use std::time::{Duration, Instant};

use serde_json::json;
use tokio::time::sleep;

use self::start::Start;
use self::status::{describe, list};
use super::options::ClientCommand;
use super::output::{Stop, print, print_json};
use crate::client::{Client, MirrorOrder};
use crate::metadata::MirrorPhase;
use crate::types::{ErrorCode, Failure};

const POLL: Duration = Duration::from_millis(100);

pub type Args = ClientCommand<Command>;

#[derive(clap::Subcommand)]
pub enum Command {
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
pub struct Named {
    /// The mirror
    name: String,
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
