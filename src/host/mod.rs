//! What the machine allows this process: memory, dirty pages and open files.

use std::path::Path;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    pub memory: u64,
    /// The bytes that may await writeback before the kernel starts to throttle writers.
    pub dirty_bytes: u64,
    pub open_files: u64,
}

impl Allowance {
    /// Also raises the soft limit on open files to the hard one, as any process may.
    pub fn claim() -> Self {
        let system = rustix::system::sysinfo();
        let memory =
            cgroup_memory_limits().fold(system.totalram as u64 * u64::from(system.mem_unit), u64::min);
        let hard = getrlimit(Resource::Nofile).maximum;
        // If this is refused, the limit that is read next is simply lower.
        setrlimit(Resource::Nofile, Rlimit { current: hard, maximum: hard }).unwrap_or_default();
        let open_files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self {
            memory,
            dirty_bytes: dirty_threshold("dirty", memory)
                .midpoint(dirty_threshold("dirty_background", memory)),
            open_files,
        }
    }
}

fn number(path: impl AsRef<Path>) -> Option<u64> {
    std::fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// The limits of this process's cgroup and of those above it, in either version of the hierarchy.
fn cgroup_memory_limits() -> impl Iterator<Item = u64> {
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let mut limits = Vec::new();
    for line in groups.lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let ancestors = Path::new(group.trim_start_matches('/')).ancestors();
        limits.extend(ancestors.filter_map(|group| number(Path::new(root).join(group).join(file))));
    }
    limits.into_iter()
}

/// One of the kernel's two thresholds. Each is set either in bytes or as a share of memory.
fn dirty_threshold(name: &str, memory: u64) -> u64 {
    let bytes = number(format!("/proc/sys/vm/{name}_bytes")).filter(|&bytes| bytes > 0);
    bytes.unwrap_or_else(|| memory / 100 * number(format!("/proc/sys/vm/{name}_ratio")).unwrap_or(10))
}
