//! `penstock produce`: each line of standard input becomes a record.

use std::io::{self, IsTerminal, Write};

use memchr::memmem::Finder;
use smallvec::SmallVec;
use tokio::io::AsyncReadExt;

use super::json_record::{self, JsonBytes};
use super::lines::Lines;
use super::options::{ClientOptions, key_value, separator};
use super::output::{Stop, counted, print_json};
use crate::client::{self, Acks, Outgoing, Producer};
use crate::types::{Failure, Timestamp};
use crate::wire::Codec;
use crate::wire::batch::RecordHeader;

#[derive(clap::Args)]
pub struct Args {
    /// The topic; the broker creates a missing one if its settings allow
    topic: String,
    /// Read whole records in this form [default: each line is a value]
    #[arg(short, long, value_name = "KIND", conflicts_with_all = ["key", "key_separator", "null"])]
    input: Option<Input>,
    /// Ignore the partitions that the input names, and place each record by its key
    #[arg(long, requires = "input", conflicts_with = "partition")]
    repartition: bool,
    /// Give every record this key
    #[arg(short, long, conflicts_with = "key_separator")]
    key: Option<String>,
    /// Take each line's key from before the first SEPARATOR; `\t` is a tab
    #[arg(short = 'K', long, value_name = "SEPARATOR", value_parser = separator)]
    key_separator: Option<String>,
    /// Write a key or value that equals TEXT as null; a null value is a tombstone
    #[arg(long, value_name = "TEXT")]
    null: Option<String>,
    /// Add a header to every record; may be repeated
    #[arg(short = 'H', long = "header", value_name = "KEY=VALUE", value_parser = key_value)]
    headers: Vec<(String, String)>,
    /// Write to this partition only [default: by key, or one batch for each in turn]
    #[arg(short, long)]
    partition: Option<i32>,
    /// none, gzip, snappy, lz4 or zstd
    #[arg(short = 'z', long, value_name = "CODEC", default_value = "none")]
    compression: Codec,
    /// Who must have a record before it counts as written
    #[arg(long, default_value = "all")]
    acks: Acks,
    #[command(flatten)]
    client: ClientOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Input {
    /// As `consume --json` prints them, with key, value, headers, timestamp and partition
    Json,
}

impl Args {
    pub async fn run(self) -> Result<(), Stop> {
        let client = self.client.connect().await?;
        let topic = client.topic_or_auto_create(&self.topic).await?;
        self.partition.map(|index| topic.partition(index)).transpose()?;
        let mut producer = Producer::new(&client, topic, self.acks, self.compression).await?;
        if io::stdin().is_terminal() {
            writeln!(io::stderr(), "Each line becomes a record. End with Ctrl-D.").ok();
        }
        let outcome = match self.feed(&mut producer).await {
            // The lines before a bad one are still written, so that the user can go on from there.
            Ok(input) => producer.flush().await.map(|()| input),
            Err(error) => Err(error),
        };
        let (records, written) = (producer.acknowledged(), counted(producer.acknowledged(), "record"));
        let (failure, fate) = match outcome {
            Ok(Ok(())) if self.client.json => return print_json(&serde_json::json!({ "records": records })),
            Ok(Ok(())) => return Ok(()),
            Ok(Err(failure)) => (failure, format!("wrote the {written} before it, and none after")),
            Err(error) => (error.into(), format!("{written} acknowledged; the others may be missing")),
        };
        Err(Failure { cause: format!("{} ({fate})", failure.cause), ..failure }.into())
    }

    /// The outer error is the producer's, and the inner one is the input's.
    async fn feed(&self, producer: &mut Producer) -> client::Result<Result<(), Failure>> {
        let (mut input, mut lines) = (tokio::io::stdin(), Lines::default());
        loop {
            let has_ended = match producer.work_until(input.read_buf(lines.buffer())).await? {
                Ok(bytes) => bytes == 0,
                Err(error) => return Ok(Err(Failure::new(format!("cannot read standard input: {error}")))),
            };
            let (pushed, expansion) = match self.input {
                None => (self.push_lines(&mut lines, has_ended, producer), 1),
                Some(Input::Json) => {
                    (self.push_json(&mut lines, has_ended, producer), json_record::EXPANSION)
                }
            };
            // Input without line ends must not fill the memory.
            let ((number, size), limit) = (lines.unfinished(), producer.max_batch_bytes());
            if pushed.is_ok() && size > limit * expansion {
                return Ok(Err(on_line(number, client::Error::RecordTooLarge { limit }.into())));
            }
            if has_ended || pushed.is_err() {
                return Ok(pushed);
            }
        }
    }

    fn push_lines(&self, lines: &mut Lines, has_ended: bool, producer: &mut Producer) -> Result<(), Failure> {
        let headers: Vec<_> = self.headers().collect();
        let separator = self.key_separator.as_ref().map(Finder::new);
        let is_present = |text: &&[u8]| self.null.as_ref().is_none_or(|null| null.as_bytes() != *text);
        let timestamp = Timestamp::now();
        while let Some((number, line)) = lines.next(has_ended) {
            let (key, value) = match &separator {
                None => (self.key.as_ref().map(String::as_bytes), line),
                Some(separator) => match separator.find(line) {
                    Some(at) => (Some(&line[..at]), &line[at + separator.needle().len()..]),
                    None if line.trim_ascii().is_empty() => continue,
                    None => {
                        let cause =
                            format!("there is no \"{}\" after a key", separator.needle().escape_ascii());
                        return Err(on_line(number, Failure::new(cause)));
                    }
                },
            };
            let (key, value) = (key.filter(is_present), Some(value).filter(is_present));
            let record = Outgoing { partition: self.partition, timestamp, key, value, headers: &headers };
            producer.push(record).map_err(|error| on_line(number, error.into()))?;
        }
        Ok(())
    }

    fn push_json(&self, lines: &mut Lines, has_ended: bool, producer: &mut Producer) -> Result<(), Failure> {
        let now = Timestamp::now();
        while let Some((number, line)) = lines.next(has_ended) {
            if line.trim_ascii().is_empty() {
                continue;
            }
            let record = json_record::read(line).map_err(|failure| on_line(number, failure))?;
            let own = record.headers.iter().map(|header| (&*header.key.0, bytes(&header.value)));
            let headers: SmallVec<[_; 8]> = own.chain(self.headers()).collect();
            let outgoing = Outgoing {
                partition: self.partition.or(record.partition.filter(|_| !self.repartition)),
                timestamp: record.timestamp.unwrap_or(now),
                key: bytes(&record.key),
                value: bytes(&record.value),
                headers: &headers,
            };
            producer.push(outgoing).map_err(|error| match error {
                client::Error::NoSuchPartition { .. } => on_line(number, error.into())
                    .help("give the topic as many partitions as the input has, or pass --repartition"),
                _ => on_line(number, error.into()),
            })?;
        }
        Ok(())
    }

    fn headers(&self) -> impl Iterator<Item = RecordHeader<'_>> {
        self.headers.iter().map(|(key, value)| (key.as_bytes(), Some(value.as_bytes())))
    }
}

fn bytes<'a>(field: &'a Option<JsonBytes>) -> Option<&'a [u8]> {
    field.as_ref().map(|bytes| &*bytes.0)
}

fn on_line(number: u64, failure: Failure) -> Failure {
    Failure { cause: format!("line {number}: {}", failure.cause), ..failure }
}
