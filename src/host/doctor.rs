//! Whether this machine suits a broker. It changes no setting.

use std::path::Path;

use bytesize::ByteSize;

use super::finding::Finding;
use super::{Allowance, Machine, disk};
use crate::runtime;

/// A quarter of the limit goes to segments, and this leaves the rest room for 10,000 connections.
const AMPLE_OPEN_FILES: u64 = 16_384;
/// Leaves a busy shard its full buffers, and half of the memory to the page cache.
const AMPLE_MEMORY_PER_SHARD: u64 = 512 << 20;
/// Half of it is for unsynced segments, and a checkpoint starts at half of that: with less, one follows another.
const AMPLE_DIRTY_PER_SHARD: u64 = 64 << 20;
const HIGH_SWAPPINESS: u64 = 10;
const TUNE: &str = "run `sudo penstock tune apply balanced --persist`";

pub fn examine(machine: &Machine, data_dir: &Path) -> Vec<Finding> {
    let Allowance { memory, dirty_bytes, open_files } = Allowance::claim_on(machine);
    let shards = runtime::shard_cpus(None).len() as u64;
    let mut findings = vec![
        io_uring(),
        Finding::new("open files", format!("up to {open_files}")).warn_if(
            open_files < AMPLE_OPEN_FILES,
            "raise the hard limit to 100000: `ulimit -Hn`, systemd's LimitNOFILE or Docker's --ulimit nofile",
        ),
        Finding::new("memory", format!("{}, {} a shard", ByteSize(memory), ByteSize(memory / shards.max(1))))
            .warn_if(
                memory < shards * AMPLE_MEMORY_PER_SHARD,
                "allow 512 MiB a shard, or pass a smaller --cores",
            ),
        cpu_quota(machine),
        dirty_pages(machine, memory, dirty_bytes, shards),
        swap(machine),
    ];
    findings.extend(disk::examine(data_dir));
    findings
}

fn io_uring() -> Finding {
    match runtime::probe() {
        Ok(()) => Finding::new("io_uring", "available"),
        Err(failure) => Finding::new("io_uring", failure.cause).fail(failure.help.unwrap_or_default()),
    }
}

fn cpu_quota(machine: &Machine) -> Finding {
    let quota = machine.cpu_quota();
    Finding::new("CPU quota", quota.map_or("none".to_owned(), |cpus| format!("{cpus:.2} CPUs"))).warn_if(
        quota.is_some(),
        "a spent quota stops every shard until the next period: give whole CPUs instead, as --cpuset-cpus does",
    )
}

fn dirty_pages(machine: &Machine, memory: u64, allowed: u64, shards: u64) -> Finding {
    let (background, _) = machine.dirty_thresholds(memory);
    let found = format!("written from {}, writers slowed from {}", ByteSize(background), ByteSize(allowed));
    Finding::new("dirty pages", found)
        .warn_if(allowed < shards * AMPLE_DIRTY_PER_SHARD, &format!("producers will pause often: {TUNE}"))
        .warn_if(background > memory / 5, &format!("syncs will wait behind large flushes: {TUNE}"))
}

fn swap(machine: &Machine) -> Finding {
    if !machine.has_swap() {
        return Finding::new("swap", "off");
    }
    let swappiness = machine.number("vm.swappiness").unwrap_or(60);
    Finding::new("swap", format!("on, with vm.swappiness at {swappiness}"))
        .warn_if(swappiness > HIGH_SWAPPINESS, &format!("a shard that is swapped out stalls: {TUNE}"))
}
