//! Follows moves, with a bar on a terminal and a line now and then elsewhere.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::time::sleep;

use crate::client::{self, Client, Sizes};
use crate::types::Failure;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const LINE_INTERVAL: Duration = Duration::from_secs(10);

/// Returns once nothing moves. `total` moves were under way.
pub async fn follow(client: &Client, total: usize) -> Result<(), Failure> {
    let style = ProgressStyle::with_template("{wide_bar} {elapsed} {msg}").expect("the template is valid");
    let bar = ProgressBar::no_length().with_style(style);
    let outcome = tokio::select! {
        outcome = poll(client, total, &bar) => outcome.map_err(Failure::from),
        Ok(()) = tokio::signal::ctrl_c() => Err(Failure::new("interrupted")),
    };
    bar.finish_and_clear();
    let cure =
        "the moves go on: `penstock cluster wait` follows them, and `penstock cluster cancel` stops them";
    outcome.map_err(|failure| failure.help(cure))
}

async fn poll(client: &Client, total: usize, bar: &ProgressBar) -> client::Result<()> {
    let (mut pause, mut last_line, mut most) = (FIRST_PAUSE, Instant::now(), 0);
    loop {
        let moving = client.moving().await?;
        if moving.is_empty() {
            return Ok(());
        }
        let line_is_due = bar.is_hidden() && last_line.elapsed() >= LINE_INTERVAL;
        if line_is_due || !bar.is_hidden() {
            let copies = Vec::from_iter(
                moving.iter().flat_map(|(name, adding)| adding.iter().map(move |&node| (name, node))),
            );
            let (up, down): (Vec<_>, Vec<_>) =
                client.describe_cluster().await?.1.into_iter().partition(|node| node.is_up);
            let left = Sizes::measure(client, &Vec::from_iter(up.iter().map(|node| node.id)), moving.keys())
                .await
                .left(&copies);
            let done = total.saturating_sub(moving.len());
            let mut text = format!("{done} of {total} moved, {} left", ByteSize(left).display().si());
            text.extend(down.iter().map(|node| format!(", node {} is down", node.id)));
            if line_is_due {
                writeln!(io::stderr(), "{text}").ok();
                last_line = Instant::now();
            }
            most = left.max(most);
            bar.set_length(most);
            bar.set_position(most - left);
            bar.set_message(text);
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
