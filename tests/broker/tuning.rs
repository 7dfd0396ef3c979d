//! `tune` and `doctor`, on a directory that stands in for the kernel's settings.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Output};

use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::files_below;

const SAVED: &str = "var/lib/penstock-tune/before.conf";
const PERSISTED: &str = "etc/sysctl.d/90-penstock.conf";
/// As in a container, net.core.netdev_max_backlog is absent.
const STOCK: [(&str, &str); 13] = [
    ("vm/dirty_ratio", "20"),
    ("vm/dirty_bytes", "0"),
    ("vm/dirty_background_ratio", "10"),
    ("vm/dirty_background_bytes", "0"),
    ("vm/dirty_expire_centisecs", "3000"),
    ("vm/dirty_writeback_centisecs", "500"),
    ("vm/swappiness", "60"),
    ("net/core/rmem_max", "212992"),
    ("net/core/wmem_max", "212992"),
    ("net/core/somaxconn", "4096"),
    ("net/ipv4/tcp_rmem", "4096\t131072\t6291456"),
    ("net/ipv4/tcp_wmem", "4096\t16384\t4194304"),
    ("net/ipv4/tcp_max_syn_backlog", "1024"),
];

struct StandIn(TempDir);

impl StandIn {
    fn new() -> Self {
        let host = Self(tempfile::Builder::new().prefix("stand in ").tempdir().unwrap());
        STOCK.iter().for_each(|(name, value)| host.set(name, value));
        host
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn put(&self, file: &str, text: &str) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), format!("{text}\n")).unwrap();
    }

    fn set(&self, name: &str, value: &str) {
        self.put(&format!("proc/sys/{name}"), value);
    }

    fn get(&self, name: &str) -> String {
        fs::read_to_string(self.path("proc/sys").join(name)).unwrap().trim().to_owned()
    }

    fn files(&self) -> BTreeMap<PathBuf, String> {
        let read = |path: &PathBuf| (path.clone(), fs::read_to_string(path).unwrap().replace('\t', " "));
        files_below(self.0.path()).iter().map(read).collect()
    }

    fn run(&self, words: &str) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_penstock"));
        command.args(words.split(' ')).arg("--root").arg(self.0.path()).current_dir(self.0.path());
        command.output().unwrap()
    }

    #[track_caller]
    fn ok(&self, words: &str) -> String {
        let output = self.run(words);
        assert!(output.status.success(), "{words}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn error(&self, words: &str) -> String {
        let output = self.run(words);
        assert_eq!(output.status.code(), Some(1), "{words}: {output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    /// The entry of a command's JSON whose `field` is `name`.
    fn entry(&self, words: &str, field: &str, name: &str) -> Value {
        let entries: Vec<Value> = serde_json::from_str(&self.ok(&format!("{words} --json"))).unwrap();
        entries.into_iter().find(|entry| entry[field] == name).unwrap()
    }
}

#[test]
fn revert_restores_the_values_from_before_the_first_profile() {
    let host = StandIn::new();
    let before = host.files();
    let shown = host.entry("tune show latency", "setting", "vm.dirty_ratio");
    assert!(shown["current"] == "20" && shown["wanted"] == "50", "{shown}");
    assert!(host.ok("tune revert").contains("No saved values"));
    assert_eq!(host.files(), before);

    for profile in ["throughput", "balanced", "latency"] {
        assert_eq!(host.entry("tune list", "name", profile)["active"], false);
        assert!(host.ok(&format!("tune apply {profile}")).contains("skipped"));
        assert_eq!(host.entry("tune list", "name", profile)["active"], true);
    }
    assert_eq!([host.get("vm/dirty_ratio"), host.get("net/ipv4/tcp_rmem")], ["50", "4096 131072 33554432"]);
    assert!(!host.path(PERSISTED).exists());
    host.ok("tune apply balanced --persist");
    assert_eq!(fs::read_to_string(host.path(PERSISTED)).unwrap(), host.ok("tune show balanced --file"));

    host.ok("tune revert");
    assert_eq!(host.files(), before);
}

#[test]
fn a_host_that_counts_dirty_bytes_gets_them_back() {
    let host = StandIn::new();
    host.set("vm/dirty_ratio", "0");
    host.set("vm/dirty_bytes", "500000000");
    assert!(host.ok("tune apply latency").contains("500000000 bytes"));
    // As the kernel does when the ratio is written.
    host.set("vm/dirty_bytes", "0");
    host.ok("tune apply throughput");
    host.ok("tune revert");
    assert_eq!(host.get("vm/dirty_bytes"), "500000000");
    assert_eq!(host.get("vm/dirty_ratio"), "10", "the kernel zeroes it, and a write would zero the bytes");
}

#[test]
fn without_the_right_to_write_nothing_changes_and_the_command_is_printed() {
    let host = StandIn::new();
    let before = host.files();
    fs::set_permissions(host.path("proc/sys/net/core/somaxconn"), fs::Permissions::from_mode(0o444)).unwrap();
    let as_ordinary_user = || {
        // This binds only the thread's children. It fails for all but root, who alone needs it.
        remove_capability_from_bounding_set(CapabilitySet::DAC_OVERRIDE).ok();
        host.error("tune apply latency --persist")
    };
    let error = std::thread::scope(|scope| scope.spawn(as_ordinary_user).join().unwrap());
    let command = format!("tune apply latency --persist --root '{}'`", host.0.path().display());
    assert!(error.contains("run `sudo ") && error.contains(&command), "{error}");
    assert_eq!(host.files(), before);
}

#[test]
fn a_damaged_file_of_saved_values_changes_nothing() {
    let host = StandIn::new();
    host.put(SAVED, "\u{feff}vm.swappiness = 30\r\nkernel.hostname = other");
    let before = host.files();
    assert!(host.error("tune revert").contains("kernel.hostname"));
    assert!(host.error("tune apply latency").contains("kernel.hostname"));
    assert_eq!(host.files(), before);
}

#[test]
fn doctor_says_what_to_do_and_leaves_nothing_behind() {
    let host = StandIn::new();
    let finding = |check: &str| host.entry("doctor", "check", check);
    host.put("proc/self/cgroup", "1:cpu,cpuacct:/old\n0::/pod/broker");
    host.put("sys/fs/cgroup/pod/broker/cpu.max", "max 100000");
    host.put("sys/fs/cgroup/cpu/old/cpu.cfs_quota_us", "-1");
    host.put("sys/fs/cgroup/cpu/old/cpu.cfs_period_us", "100000");
    for check in ["io_uring", "CPU quota", "swap"] {
        assert_eq!(finding(check)["verdict"], "ok", "{check}");
    }

    host.put("sys/fs/cgroup/pod/cpu.max", "150000 100000");
    assert_eq!(finding("CPU quota")["found"], "1.50 CPUs");
    host.put("sys/fs/cgroup/cpu/old/cpu.cfs_quota_us", "50000");
    assert_eq!(finding("CPU quota")["found"], "0.50 CPUs");
    host.put("sys/fs/cgroup/pod/memory.max", "268435456");
    host.put("proc/swaps", "Filename Type Size Used Priority\n/swap file 1024 0 -2");
    let before = host.files();
    for check in ["CPU quota", "memory", "dirty pages", "swap"] {
        let finding = finding(check);
        assert!(finding["verdict"] == "warn" && finding["advice"].is_string(), "{finding}");
    }
    assert!(host.error("doctor --data-dir proc/swaps/data").contains("1 check failed"));
    assert_eq!(host.files(), before);

    host.ok("tune apply balanced");
    assert_eq!(finding("swap")["verdict"], "ok");
}
