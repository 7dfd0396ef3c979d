//! The machine under the broker: what it allows this process, whether it suits a broker, and its kernel's settings.

mod disk;
mod doctor;
mod finding;
mod machine;
mod profile;
mod tune;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub use self::doctor::examine;
pub use self::finding::Verdict;
pub use self::machine::Machine;
pub use self::profile::Profile;
pub use self::tune::{Change, Tuner};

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
        Self::claim_on(&Machine::under("/"))
    }

    fn claim_on(machine: &Machine) -> Self {
        let system = rustix::system::sysinfo();
        let installed = system.totalram as u64 * u64::from(system.mem_unit);
        let memory = machine.memory_limits().fold(installed, u64::min);
        let hard = getrlimit(Resource::Nofile).maximum;
        // If this is refused, the limit that is read next is simply lower.
        setrlimit(Resource::Nofile, Rlimit { current: hard, maximum: hard }).unwrap_or_default();
        let open_files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let (background, ceiling) = machine.dirty_thresholds(memory);
        Self { memory, dirty_bytes: background.midpoint(ceiling), open_files }
    }
}
