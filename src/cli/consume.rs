//! `penstock consume`: prints records, one on each line.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;

use super::options::{ClientOptions, separator};
use super::output::{Stop, printable};
use super::start::Start;
use crate::client::{Consumer, Position};
use crate::types::{Offset, Timestamp};
use crate::wire::{Record, Scratch};

const OUTPUT_BUFFER_BYTES: usize = 64 << 10;

#[derive(clap::Args)]
pub struct Args {
    topic: String,
    /// Where to begin in each partition: start, end, an offset, -COUNT before the end, an age (15m),
    /// a UTC time (2026-01-31T09:00:00Z) or @MILLISECONDS
    #[arg(long, value_name = "PLACE", default_value = "start", allow_negative_numbers = true)]
    from: Start,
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
        let mut consumer = self.assigned_consumer().await?;
        // `Stdout` would search everything for line ends again.
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned().map_err(Stop::writing)?);
        let is_terminal = stdout.is_terminal();
        let mut out = BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, stdout);
        let (mut scratch, mut wanted) = (Scratch::new(), self.count.unwrap_or(u64::MAX));
        while wanted > 0
            && let Some(fetched) = consumer.next().await?
        {
            let printed = fetched.try_for_each(&mut scratch, |record| {
                wanted = wanted.checked_sub(1).ok_or(Stop::Enough)?;
                let written = if self.client.json {
                    write_json(&mut out, fetched.partition, record)
                } else {
                    self.write_text(&mut out, &record, is_terminal)
                };
                written.map_err(Stop::writing)
            });
            out.flush().map_err(Stop::writing).and(printed)?;
        }
        Ok(())
    }

    async fn assigned_consumer(&self) -> Result<Consumer, Stop> {
        let client = self.client.connect().await?;
        let topic = client.topic(&self.topic).await?;
        let mut indexes = if self.partitions.is_empty() { topic.indexes() } else { self.partitions.clone() };
        indexes.sort_unstable();
        indexes.dedup();
        let starts = self.from.resolve(&client, &topic, &indexes).await?;
        let follows = self.follow || self.from == Start::At(Position::End);
        let ends = client.offsets(&topic, if follows { &[] } else { &indexes }, Position::End).await?;
        let mut consumer = Consumer::new(&client, topic);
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
