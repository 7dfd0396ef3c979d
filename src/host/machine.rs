//! The kernel's files under /proc and /sys, or those of a directory that stands in for the root.

use std::path::{Path, PathBuf};

pub struct Machine {
    root: PathBuf,
}

impl Machine {
    pub fn under(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    pub(super) fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    pub(super) fn setting_path(&self, name: &str) -> PathBuf {
        self.path("proc/sys").join(name.replace('.', "/"))
    }

    /// A sysctl's value, with single spaces between its parts. A container lacks some of the network's.
    pub(super) fn setting(&self, name: &str) -> Option<String> {
        let text = std::fs::read_to_string(self.setting_path(name)).ok()?;
        Some(Vec::from_iter(text.split_whitespace()).join(" "))
    }

    pub(super) fn number(&self, name: &str) -> Option<u64> {
        self.setting(name)?.parse().ok()
    }

    /// The twin in bytes of a dirty ratio, and its value, if it is in force. Writing either one zeroes the other.
    pub(super) fn in_bytes(&self, ratio: &str) -> Option<(String, u64)> {
        let twin = twin_in_bytes(ratio)?;
        let bytes = self.number(&twin).filter(|&bytes| bytes > 0)?;
        Some((twin, bytes))
    }

    /// The dirty bytes at which background writing starts, and those at which writers stop.
    pub(super) fn dirty_thresholds(&self, memory: u64) -> (u64, u64) {
        let threshold = |ratio: &str| match self.in_bytes(ratio) {
            Some((_, bytes)) => bytes,
            None => (memory / 100).saturating_mul(self.number(ratio).unwrap_or(10)),
        };
        (threshold("vm.dirty_background_ratio"), threshold("vm.dirty_ratio"))
    }

    pub(super) fn has_swap(&self) -> bool {
        // The first line is a heading.
        text(&self.path("proc/swaps")).lines().count() > 1
    }

    pub(super) fn memory_limits(&self) -> impl Iterator<Item = u64> {
        let files = self.cgroups("memory").into_iter();
        let files = files.flat_map(|group| [group.join("memory.max"), group.join("memory.limit_in_bytes")]);
        files.filter_map(|file| text(&file).trim().parse().ok())
    }

    /// The tightest quota, in CPUs.
    pub(super) fn cpu_quota(&self) -> Option<f64> {
        let quota = |group: PathBuf| {
            let files = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"];
            let words = files.map(|file| text(&group.join(file))).join(" ");
            // No quota reads as "max" or "-1".
            let mut numbers = words.split_whitespace().map(|word| word.parse::<u64>().ok());
            Some(numbers.next()?? as f64 / numbers.next()?? as f64)
        };
        self.cgroups("cpu").into_iter().filter_map(quota).min_by(f64::total_cmp)
    }

    /// The folders of this process's cgroup and of those above it, in either version of the hierarchy.
    fn cgroups(&self, controller: &str) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        for line in text(&self.path("proc/self/cgroup")).lines() {
            let (mount, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
                [_, "", group] => ("", group),
                [_, names, group] if names.split(',').any(|name| name == controller) => (controller, group),
                _ => continue,
            };
            let ancestors = Path::new(group.trim_start_matches('/')).ancestors();
            folders.extend(ancestors.map(|group| self.path("sys/fs/cgroup").join(mount).join(group)));
        }
        folders
    }
}

pub(super) fn twin_in_bytes(ratio: &str) -> Option<String> {
    Some(format!("{}_bytes", ratio.strip_suffix("_ratio")?))
}

fn text(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}
