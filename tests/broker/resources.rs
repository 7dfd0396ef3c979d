//! What the broker needs of its machine.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;
use std::time::Duration;

use rustix::process::{Signal, geteuid};

use crate::harness::requests::{batch, fetch, fetched, long_poll, offsets, produce};
use crate::harness::{Broker, Connection, wait_until};

/// A broker without privileges, with 8 MiB of lockable memory and these `SOFT:HARD` limits on open files.
fn as_ordinary_user(open_files: &str, cores: usize) -> Broker {
    let mut broker = Broker::unstarted(&[]);
    broker.cores = cores;
    let mut wrappers = format!("prlimit --memlock=8388608 --nofile={open_files}");
    if geteuid().is_root() {
        // The build directory may be closed to others. A copy made by this process could be busy at `exec`.
        let copy = broker.home.path().join("penstock");
        assert!(Command::new("cp").arg(&broker.program[0]).arg(&copy).status().unwrap().success());
        fs::set_permissions(broker.home.path(), fs::Permissions::from_mode(0o777)).unwrap();
        broker.program = vec![copy.into()];
        wrappers += " setpriv --reuid=65534 --regid=65534 --clear-groups";
    }
    broker.program.splice(..0, wrappers.split(' ').map(Into::into));
    broker.start();
    broker
}

fn serves_more_partitions_than_descriptors(mut broker: Broker) {
    const PARTITIONS: i32 = 1200;
    let mut connection = broker.connect();
    connection.create_topic("t", PARTITIONS, &[]);
    let value = |index: i32| index.to_be_bytes().repeat(10_000);
    // A broker that is short of descriptors may spread its answer over several replies.
    let read_all = |broker: &Broker| {
        let mut unread = Vec::from_iter(0..PARTITIONS);
        wait_until("every partition is read", || {
            let request = fetch("t", unread.iter().map(|&index| (index, 0)));
            let mut reply = fetched(broker.connect().call(&request)).into_iter().map(Result::unwrap);
            unread.retain(|&index| {
                let records = reply.next().unwrap();
                assert!(records.is_empty() || memchr::memmem::find(&records, &value(index)).is_some());
                records.is_empty()
            });
            unread.is_empty()
        });
    };
    let reply = connection.call(&produce("t", -1, (0..PARTITIONS).map(|index| (index, batch(value(index))))));
    assert_eq!(offsets(&reply), [Ok(0); PARTITIONS as usize]);
    read_all(&broker);
    broker.kill_and_restart();
    read_all(&broker);
    broker.stop(Signal::TERM);
    assert!(!broker.log().contains("open files"));
}

#[test]
fn default_limits_are_enough() {
    serves_more_partitions_than_descriptors(as_ordinary_user("1024:", 2));
}

#[test]
fn default_limits_are_enough_for_many_shards() {
    let mut broker = as_ordinary_user("1024:", 24);
    broker.connect().create_topic("t", 24, &[]);
    let reply = broker.connect().call(&produce("t", -1, (0..24).map(|index| (index, batch("x")))));
    assert_eq!(offsets(&reply), [Ok(0); 24]);
    broker.kill_and_restart();
    assert_eq!(broker.log().lines().find(|line| !line.contains("INFO")), None);
}

#[test]
fn a_hard_limit_of_1024_files_is_enough() {
    serves_more_partitions_than_descriptors(as_ordinary_user("1024:1024", 2));
}

#[test]
fn connections_cannot_take_the_descriptors_that_storage_needs() {
    let mut broker = as_ordinary_user("256:256", 2);
    let mut first = broker.connect();
    first.create_topic("t", 100, &[]);
    let mut flood: Vec<Connection> = (0..300).map(|_| broker.connect()).collect();
    assert!(flood.last_mut().unwrap().is_closed_unanswered());
    let reply = first.call(&produce("t", -1, (0..100).map(|index| (index, batch(vec![0; 300_000])))));
    assert_eq!(offsets(&reply), [Ok(0); 100]);
    broker.stop(Signal::TERM);
    assert!(broker.log().contains("ulimit -n") && !broker.log().contains("open files"));
}

#[test]
fn an_idle_broker_never_wakes() {
    let broker = Broker::new();
    let mut connection = broker.connect();
    connection.create_topic("t", 4, &[]);
    connection.call(&produce("t", -1, (0..4).map(|index| (index, batch("x")))));
    connection.send(&long_poll("t", (0..4).map(|index| (index, 1)))).unwrap();

    // A thread that spins is switched out too, or is found running.
    let threads = || -> Vec<String> {
        let tasks = fs::read_dir(broker.proc_folder().join("task")).unwrap().flatten();
        let statuses: String =
            tasks.filter_map(|task| fs::read_to_string(task.path().join("status")).ok()).collect();
        let telling =
            |line: &&str| ["Name:", "State:", "ctxt_switches:"].iter().any(|field| line.contains(field));
        statuses.lines().filter(telling).map(str::to_owned).collect()
    };
    wait_until("no thread runs for two seconds", || {
        let before = threads();
        std::thread::sleep(Duration::from_secs(2));
        let after = threads();
        before == after && !after.iter().any(|line| line.contains("running"))
    });
}

#[test]
fn a_busy_segment_gives_its_spare_blocks_back_at_a_stop() {
    let mut broker = Broker::new();
    let mut connection = broker.connect();
    let topic = connection.create_topic("t", 1, &[]);
    for offset in 0..20 {
        let reply = connection.call(&produce("t", 1, [(0, batch(vec![0; 900_000]))]));
        assert_eq!(offsets(&reply), [Ok(offset)]);
    }
    let [segment] = &broker.segments(topic, 0)[..] else { panic!("there is one segment") };
    let spare =
        || fs::metadata(segment).map(|file| (file.blocks() * 512).saturating_sub(file.len())).unwrap();
    wait_until("blocks are taken ahead", || spare() > 1 << 20);
    broker.stop(Signal::TERM);
    assert!(spare() < 1 << 20);
}
