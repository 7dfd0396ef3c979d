//! `penstock consume`: prints records, one on each line.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};

use super::options::{ClientOptions, separator};
use super::output::{Stop, printable};
use crate::client::{Client, Consumer, Fetched, GroupConsumer, Isolation, Place, Position, Topic};
use crate::types::{Failure, Offset, Timestamp};
use crate::wire::{Record, Scratch};

const OUTPUT_BUFFER_BYTES: usize = 64 << 10;

#[derive(clap::Args)]
pub struct Args {
    topic: String,
    /// Where to begin in each partition: start, end, an offset, -COUNT before the end, an age (15m),
    /// a UTC time (2026-01-31T09:00:00Z) or @MILLISECONDS
    #[arg(long, value_name = "PLACE", default_value = "start", allow_negative_numbers = true)]
    from: Place,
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
        let follows = self.follow || self.from == Place::At(Position::End);
        let Some(group) = &self.group else {
            let mut consumer = self.assigned_consumer(&client, topic, follows).await?;
            while printer.wanted > 0
                && let Some(fetched) = consumer.next().await?
            {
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
        let ends = client.offsets(&topic, if follows { &[] } else { &indexes }, Position::End).await?;
        let mut consumer = Consumer::new(client, topic);
        for (index, start) in starts {
            consumer.assign(index, start, ends.get(&index).copied());
        }
        Ok(consumer)
    }

    fn write_text(&self, out: &mut impl Write, record: &Record<'_>, is_terminal: bool) -> io::Result<()> {
        let null = self.null.as_deref().unwrap_or_default().as_bytes();
        let mut write = |bytes: &[u8]| {
            if is_terminal { out.write_all(printable(bytes).as_bytes()) } else { out.write_all(bytes) }
        };
        if let Some(separator) = &self.key_separator {
            write(record.key.unwrap_or(null))?;
            write(separator.as_bytes())?;
        }
        write(record.value.unwrap_or(null))?;
        out.write_all(b"\n")
    }
}

/// A signal ends it like the last record does, so that the member still commits and leaves.
async fn print_share(consumer: &mut GroupConsumer, printer: &mut Printer<'_>) -> Result<(), Stop> {
    let listen = |kind| signal(kind).map_err(|error| Failure::new(format!("cannot catch signals: {error}")));
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    while printer.wanted > 0 {
        let fetched = tokio::select! {
            biased;
            _ = interrupt.recv() => None,
            _ = terminate.recv() => None,
            fetched = consumer.next() => fetched?,
        };
        let Some(fetched) = fetched else { break };
        consumer.mark_done(fetched.partition, printer.print(&fetched)?);
    }
    Ok(())
}

struct Printer<'a> {
    args: &'a Args,
    out: BufWriter<File>,
    is_terminal: bool,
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
        Ok(Self { args, out, is_terminal, scratch: Scratch::new(), wanted })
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
            let written = if self.args.client.json {
                write_json(&mut self.out, fetched.partition, record)
            } else {
                self.args.write_text(&mut self.out, &record, self.is_terminal)
            };
            written.map_err(Stop::writing)
        });
        self.out.flush().map_err(Stop::writing).and(printed).map(|()| next)
    }
}

#[derive(Serialize)]
struct JsonRecord<'a> {
    partition: i32,
    offset: Offset,
    timestamp: Timestamp,
    key: Option<JsonBytes<'a>>,
    value: Option<JsonBytes<'a>>,
    headers: Vec<JsonHeader<'a>>,
}

#[derive(Serialize)]
struct JsonHeader<'a> {
    key: JsonBytes<'a>,
    value: Option<JsonBytes<'a>>,
}

/// Text is a string, and other bytes are an object, so that neither can be taken for the other.
#[derive(Serialize)]
#[serde(untagged)]
enum JsonBytes<'a> {
    Text(&'a str),
    Binary { base64: String },
}

impl<'a> From<&'a [u8]> for JsonBytes<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        str::from_utf8(bytes)
            .map_or_else(|_| Self::Binary { base64: BASE64_STANDARD.encode(bytes) }, Self::Text)
    }
}

fn write_json(out: &mut impl Write, partition: i32, record: Record<'_>) -> io::Result<()> {
    let Record { offset, timestamp, key, value, headers } = record;
    let headers =
        headers.map(|(key, value)| JsonHeader { key: key.into(), value: value.map(Into::into) }).collect();
    let (key, value) = (key.map(Into::into), value.map(Into::into));
    serde_json::to_writer(&mut *out, &JsonRecord { partition, offset, timestamp, key, value, headers })?;
    out.write_all(b"\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::{Batch, BatchBuilder, Codec};

    #[test]
    fn json_keeps_null_empty_and_binary_apart() {
        let (mut builder, mut scratch, mut out) = (BatchBuilder::new(), Scratch::new(), Vec::new());
        builder.push(
            Timestamp(7),
            Some(b""),
            Some(b"\xff\0"),
            &[(b"h", None), (b"h", Some("é\n".as_bytes()))],
        );
        let batch = builder.finish(Codec::None, None, &mut scratch).unwrap();
        let record = Batch::parse(&batch).unwrap().records(&mut scratch).unwrap().next().unwrap().unwrap();
        write_json(&mut out, 2, record).unwrap();
        let expected = r#"{"partition":2,"offset":0,"timestamp":7,"key":"","value":{"base64":"/wA="},"#
            .to_owned()
            + r#""headers":[{"key":"h","value":null},{"key":"h","value":"é\n"}]}"#;
        assert_eq!(String::from_utf8(out).unwrap(), expected + "\n");
    }
}
