//! A start that cannot succeed says why, and what to do, and changes nothing.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::Signal;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::harness::requests::batch;
use crate::harness::{Broker, files_below};

fn contents(folder: &Path) -> Vec<(Vec<u8>, PathBuf)> {
    files_below(folder).into_iter().map(|path| (fs::read(&path).unwrap(), path)).collect()
}

#[track_caller]
pub fn assert_refuses_untouched(broker: &mut Broker, cause: &str, cure: &str) {
    let entries = |broker: &Broker| fs::read_dir(&broker.data_dir).unwrap().count();
    let before = (entries(broker), contents(&broker.data_dir));
    broker.assert_refuses(cause, cure);
    assert!(before == (entries(broker), contents(&broker.data_dir)), "the directory has changed");
}

fn stopped_with_a_record() -> Broker {
    let mut broker = Broker::new();
    broker.connect().create_topic("t", 1, &[]);
    broker.connect().produce("t", 0, batch("kept")).unwrap();
    broker.stop(Signal::TERM);
    broker
}

#[test]
fn port_0_is_any_free_port() {
    let mut broker = Broker::unstarted(&[]);
    broker.address.set_port(0);
    broker.start();
    assert_eq!(broker.connect().metadata().brokers[0].port, i32::from(broker.address.port()));
}

#[test]
fn a_busy_port_is_named() {
    let (first, mut second) = (Broker::new(), Broker::unstarted(&[]));
    second.address = first.address;
    second.assert_refuses(&format!("{}: the address is in use", first.address), "--listen");
    assert!(!second.data_dir.exists());
}

#[test]
fn a_data_directory_serves_one_broker_at_a_time() {
    let (first, mut second) = (Broker::new(), Broker::unstarted(&[]));
    second.data_dir = first.data_dir.clone();
    second.assert_refuses("in use by another broker", "--data-dir");
    first.connect().create_topic("unharmed", 1, &[]);
}

#[test]
fn a_foreign_directory_is_left_alone() {
    for (file, cause) in
        [("meta.properties", "holds Kafka's data"), ("thesis.txt", "it holds \"thesis.txt\"")]
    {
        let mut broker = Broker::unstarted(&[]);
        fs::create_dir(&broker.data_dir).unwrap();
        fs::write(broker.data_dir.join(file), "precious").unwrap();
        assert_refuses_untouched(&mut broker, cause, "--data-dir");
    }
}

#[test]
fn a_newer_format_is_left_alone() {
    let mut broker = stopped_with_a_record();
    fs::write(broker.data_dir.join("penstock.json"), r#"{"format": 999, "novel": true}"#).unwrap();
    assert_refuses_untouched(&mut broker, "format 999", "the release that wrote it");
}

#[test]
fn lost_metadata_does_not_cost_the_records() {
    let mut broker = stopped_with_a_record();
    let (metadata, backup) = (broker.data_dir.join("metadata"), broker.home.path().join("backup"));
    fs::rename(&metadata, &backup).unwrap();
    assert_refuses_untouched(&mut broker, "lost its metadata", "backup");
    fs::rename(&backup, &metadata).unwrap();
    broker.start();
    assert_eq!(broker.connect().values("t", 0), ["kept"]);
}

#[test]
fn a_misspelt_setting_gets_the_nearest_name() {
    let mut broker = Broker::unstarted(&["num.partitons=3"]);
    broker.assert_refuses("num.partitons", "num.partitions");
    assert!(!broker.data_dir.exists());
}

#[test]
fn a_refusal_of_io_uring_is_explained() {
    for errno in [libc::EPERM, libc::ENOSYS] {
        // A filter binds the thread that applies it, and that thread's children.
        let filtered = std::thread::spawn(move || {
            let (calls, refuse) = ([(libc::SYS_io_uring_setup, vec![])], SeccompAction::Errno(errno as u32));
            let architecture = std::env::consts::ARCH.try_into().unwrap();
            let filter =
                SeccompFilter::new(calls.into(), SeccompAction::Allow, refuse, architecture).unwrap();
            seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
            let mut broker = Broker::unstarted(&[]);
            broker.assert_refuses("seccomp", "allow io_uring_setup");
            assert!(!broker.data_dir.exists());
        });
        filtered.join().unwrap();
    }
}
