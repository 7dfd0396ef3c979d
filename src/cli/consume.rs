//! `penstock consume`: prints records.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::pin::pin;

use super::format::{self, Format, Scene};
use super::json_record;
use super::options::{ClientOptions, separator};
use super::output::{Stop, output_closed};
use super::signals::StopSignals;
use crate::client::{Client, Consumer, Fetched, GroupConsumer, Isolation, Place, Position, Topic};
use crate::types::Offset;
use crate::wire::Scratch;

const OUTPUT_BUFFER_BYTES: usize = 64 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// The topic
    topic: String,
    /// Where to begin in each partition: start, end, an offset, -COUNT before the end, an age (15m),
    /// a time (2026-01-31 09:00, yesterday; UTC unless it names a zone) or @MILLISECONDS
    #[arg(long, value_name = "PLACE", default_value = "start", allow_hyphen_values = true)]
    from: Place,
    /// Stop before this place in each partition [default: end]
    #[arg(long, value_name = "PLACE", allow_hyphen_values = true, conflicts_with_all = ["group", "follow"])]
    until: Option<Place>,
    /// Share the topic with this group's other members, resume at its offsets, and commit what is printed;
    /// `--from` then holds for partitions that it has no offset in
    #[arg(short, long, conflicts_with = "partitions", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    group: Option<String>,
    /// Which records of transactions to print
    #[arg(long, default_value = "committed")]
    isolation: Isolation,
    /// Wait for new records instead of exiting at the end; `--from end` implies it
    #[arg(short, long)]
    follow: bool,
    /// Exit after this many records
    #[arg(short = 'n', long)]
    count: Option<u64>,
    /// Read only these partitions
    #[arg(short, long = "partition", value_name = "PARTITION,...", value_delimiter = ',')]
    partitions: Vec<i32>,
    /// Print each record's key and SEPARATOR before its value; `\t` is a tab
    #[arg(short = 'K', long, value_name = "SEPARATOR", value_parser = separator, conflicts_with = "json")]
    key_separator: Option<String>,
    /// Print each record in this format, such as '%p/%o %k %v\n'; --help lists the fields
    #[arg(short = 'F', long, long_help = format::HELP, conflicts_with_all = ["json", "key_separator"])]
    format: Option<Format>,
    /// Print TEXT for a null key or value [default: nothing]
    #[arg(long, value_name = "TEXT", conflicts_with = "json")]
    null: Option<String>,
    #[command(flatten)]
    client: ClientOptions,
}

impl Args {
    pub async fn run(self) -> Result<(), Stop> {
        let client = self.client.connect().await?.with_isolation(self.isolation);
        let (topic, mut printer) = (client.topic(&self.topic).await?, Printer::new(&self)?);
        let follows = self.follow || self.from == Place::At(Position::End) && self.until.is_none();
        let Some(group) = &self.group else {
            let mut consumer = self.assigned_consumer(&client, topic, follows).await?;
            let mut closed = pin!(output_closed());
            while printer.wanted > 0 {
                let fetched = tokio::select! {
                    biased;
                    fetched = consumer.next() => fetched?,
                    () = &mut closed => None,
                };
                let Some(fetched) = fetched else { break };
                printer.print(&fetched)?;
            }
            return Ok(());
        };
        let mut consumer = GroupConsumer::new(&client, group, topic, self.from, follows).await?;
        let outcome = print_share(&mut consumer, &mut printer).await;
        match (outcome, consumer.close().await) {
            (Ok(()) | Err(Stop::Enough), Err(error)) => Err(error.into()),
            (outcome, _) => outcome,
        }
    }

    async fn assigned_consumer(
        &self,
        client: &Client,
        topic: Topic,
        follows: bool,
    ) -> Result<Consumer, Stop> {
        let indexes = topic.select(&self.partitions)?;
        let starts = client.locate(&topic, &indexes, self.from).await?;
        let until = self.until.unwrap_or(Place::At(Position::End));
        let ends = client.locate(&topic, if follows { &[] } else { &indexes }, until).await?;
        let mut consumer = Consumer::new(client, topic);
        for (index, start) in starts {
            consumer.assign(index, start, ends.get(&index).copied());
        }
        Ok(consumer)
    }
}

/// A signal ends it like the last record does, so that the member still commits and leaves.
async fn print_share(consumer: &mut GroupConsumer, printer: &mut Printer<'_>) -> Result<(), Stop> {
    let (mut signals, mut closed) = (StopSignals::catch()?, pin!(output_closed()));
    while printer.wanted > 0 {
        let fetched = tokio::select! {
            biased;
            () = signals.next() => None,
            () = &mut closed => None,
            fetched = consumer.next() => fetched?,
        };
        let Some(fetched) = fetched else { break };
        consumer.mark_done(fetched.partition, printer.print(&fetched)?);
    }
    Ok(())
}

struct Printer<'a> {
    /// None for JSON.
    format: Option<Format>,
    scene: Scene<'a>,
    out: BufWriter<File>,
    scratch: Scratch,
    /// How many more records to print.
    wanted: u64,
}

impl<'a> Printer<'a> {
    fn new(args: &'a Args) -> Result<Self, Stop> {
        // `Stdout` would search everything for line ends again.
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned().map_err(Stop::writing)?);
        let (is_terminal, wanted) = (stdout.is_terminal(), args.count.unwrap_or(u64::MAX));
        let out = BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, stdout);
        let lines = || Format::lines(args.key_separator.as_deref());
        let format = (!args.client.json).then(|| args.format.clone().unwrap_or_else(lines));
        let scene = Scene { topic: &args.topic, null: args.null.as_deref().unwrap_or_default(), is_terminal };
        Ok(Self { format, scene, out, scratch: Scratch::new(), wanted })
    }

    /// Returns the offset of the first record that it has not printed.
    fn print(&mut self, fetched: &Fetched) -> Result<Offset, Stop> {
        let mut next = fetched.next;
        let printed = fetched.try_for_each(&mut self.scratch, |record| {
            if self.wanted == 0 {
                next = next.min(record.offset);
                return Ok(());
            }
            self.wanted -= 1;
            let written = match &self.format {
                Some(format) => format.write(&mut self.out, &self.scene, fetched.partition, &record),
                None => json_record::write(&mut self.out, fetched.partition, record),
            };
            written.map_err(Stop::writing)
        });
        self.out.flush().map_err(Stop::writing).and(printed).map(|()| next)
    }
}
