//! A full disk refuses produces, and nothing else.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rdkafka::Offset;
use rustix::process::{Signal, geteuid};

use crate::harness::librdkafka::{commit, committed};
use crate::harness::requests::batch;
use crate::harness::scrape::Scraped;
use crate::harness::{Broker, ErrorCode, MIB, wait_until};

const DISK_MIB: usize = 128;
const RECORD_BYTES: usize = 500_000;

/// A small tmpfs as a broker's data directory. It is mounted in a private namespace, which lasts as long as this.
struct SmallDisk {
    holder: Child,
    /// The data directory, from outside the namespace.
    path: PathBuf,
}

impl SmallDisk {
    fn mount(broker: &mut Broker) -> Option<Self> {
        let (unshare, enter) = match geteuid().is_root() {
            true => ("-m", "--mount"),
            false => ("-Urm", "--mount --user --preserve-credentials"),
        };
        fs::create_dir(&broker.data_dir).unwrap();
        let script = format!("mount -t tmpfs -o size={DISK_MIB}m tmpfs \"$0\" && echo mounted && exec cat");
        let mut command = Command::new("unshare");
        command.args([unshare, "sh", "-c", &script]).arg(&broker.data_dir);
        let mut holder = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mounted = BufReader::new(holder.stdout.take().unwrap()).lines().next().is_some();
        let (id, inside) = (holder.id(), broker.data_dir.display());
        let disk = Self { holder, path: format!("/proc/{id}/root{inside}").into() };
        if !mounted {
            let why = "a test of a full disk cannot run: mounting a tmpfs needs root or user namespaces";
            assert!(std::env::var_os("CI").is_none(), "{why}");
            // Unlike `eprintln`, this is shown for a test that passes.
            io::stderr().write_all(format!("SKIPPED: {why}\n").as_bytes()).unwrap();
            return None;
        }
        broker.program.splice(..0, format!("nsenter --target {id} {enter}").split(' ').map(Into::into));
        Some(disk)
    }

    /// As another program would. Gives the file.
    fn take_all_space(&self) -> PathBuf {
        let ballast = self.path.join("ballast");
        let filled = io::copy(&mut io::repeat(1), &mut fs::File::create(&ballast).unwrap());
        assert_eq!(filled.unwrap_err().kind(), io::ErrorKind::StorageFull);
        ballast
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        drop(self.holder.wait());
    }
}

/// Writes to both partitions of `topic` until that is refused, and returns how many records were taken.
fn fill(broker: &Broker, topic: &str) -> usize {
    let mut connection = broker.connect();
    let refusal = (0..2 * DISK_MIB * MIB / RECORD_BYTES).find_map(|count| {
        Some((count, connection.produce(topic, count as i32 % 2, batch(vec![1; RECORD_BYTES])).err()?))
    });
    let (count, code) = refusal.expect("the disk fills");
    assert!(code == ErrorCode::KafkaStorageError && code.is_retriable(), "{code}");
    count
}

fn wait_for_room(broker: &Broker) {
    for index in 0..2 {
        wait_until("produces are taken again", || {
            broker.connect().produce("kept", index, batch("again")).is_ok()
        });
    }
}

fn with_topics(broker: &mut Broker) {
    broker.start();
    broker.connect().create_topic("bulk", 2, &["segment.bytes=4194304"]);
    broker.connect().create_topic("kept", 2, &[]);
    broker.connect().produce("kept", 0, batch("first")).unwrap();
}

#[test]
fn a_disk_that_producers_fill_still_serves_reads_commits_and_deletions() {
    let mut broker = Broker::unstarted(&[]);
    let Some(_disk) = SmallDisk::mount(&mut broker) else { return };
    with_topics(&mut broker);
    let taken = fill(&broker, "bulk");
    assert!(taken * RECORD_BYTES > DISK_MIB * MIB / 2, "only {taken} records fit");
    commit(&broker, "g", "kept", 1);

    broker.kill_and_restart();
    assert_eq!(committed(&broker, "g", "kept"), Offset::Offset(1));
    assert_eq!((0..2).map(|index| broker.connect().records("bulk", index).len()).sum::<usize>(), taken);
    fill(&broker, "bulk");
    broker.connect().delete_records("bulk", 0, -1).unwrap();
    wait_for_room(&broker);

    fill(&broker, "bulk");
    broker.stop(Signal::TERM);
    broker.start();
    broker.connect().delete_topic("bulk");
    wait_for_room(&broker);
    assert_eq!(broker.connect().values("kept", 0), ["first", "again", "again"]);
}

#[test]
fn a_disk_that_another_program_fills_to_the_last_byte_loses_nothing() {
    let mut broker = Broker::unstarted(&[]);
    let Some(disk) = SmallDisk::mount(&mut broker) else { return };
    with_topics(&mut broker);
    let ballast = disk.take_all_space();
    let taken = fill(&broker, "bulk");
    assert_eq!(broker.connect().values("kept", 0), ["first"]);
    assert_eq!(Scraped::of(&broker).all("penstock_disk_full"), [1.0]);
    fs::remove_file(&ballast).unwrap();
    wait_for_room(&broker);
    assert_eq!(Scraped::of(&broker).all("penstock_disk_full"), [0.0]);

    broker.kill();
    disk.take_all_space();
    broker.assert_refuses("cannot open the data directory", "free some space");
    fs::remove_file(&ballast).unwrap();
    broker.start();
    assert_eq!((0..2).map(|index| broker.connect().records("bulk", index).len()).sum::<usize>(), taken);
    assert_eq!(broker.connect().values("kept", 0), ["first", "again"]);
}

#[test]
fn commits_are_refused_before_the_journal_outgrows_a_disk_that_is_full_to_the_last_byte() {
    let mut broker = Broker::unstarted(&[]);
    let Some(disk) = SmallDisk::mount(&mut broker) else { return };
    broker.start();
    let mut connection = broker.connect();
    connection.create_topic("wide", 100, &[]);
    let mut commit = |offset| connection.commit("g", "wide", &[offset; 100]);
    wait_until("the coordinator is ready", || commit(0));
    let ballast = disk.take_all_space();
    assert!(!(1..5000).all(&mut commit));
    fs::remove_file(ballast).unwrap();
    wait_until("commits are taken again", || commit(5000));
}
