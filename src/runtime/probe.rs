//! Finds out, before anything else starts, whether the kernel gives us io_uring, and why not.

use std::io;

use super::ring::Ring;
use crate::types::Failure;

/// Makes a ring like a shard's and drops it again.
pub fn probe() -> Result<(), Failure> {
    Ring::new().map(drop).map_err(|error| {
        let disabled = std::fs::read_to_string("/proc/sys/kernel/io_uring_disabled").unwrap_or_default();
        explain(&error, matches!(disabled.trim(), "1" | "2"))
    })
}

pub(super) fn explain(error: &io::Error, disabled_by_sysctl: bool) -> Failure {
    let (cause, cure) = match error.raw_os_error() {
        Some(libc::EPERM) if disabled_by_sysctl => (
            "kernel.io_uring_disabled turns it off",
            "run `sysctl kernel.io_uring_disabled=0`, or set it to 1 and add this user to kernel.io_uring_group",
        ),
        Some(libc::EPERM | libc::EACCES) => (
            "a security policy forbids it, as Docker's default seccomp profile does",
            "allow io_uring_setup, io_uring_enter and io_uring_register, as packaging/docker/seccomp.json does",
        ),
        Some(libc::ENOSYS) => (
            "the kernel lacks it, or a seccomp profile hides it",
            "use Linux 6.1 or later; in a container, allow io_uring_setup, io_uring_enter and io_uring_register",
        ),
        Some(libc::ENOMEM) => {
            ("too little memory may be locked", "raise `ulimit -l`, or pass a smaller --cores")
        }
        Some(libc::EMFILE | libc::ENFILE) => ("too many files are open", "raise `ulimit -n`"),
        _ => ("the kernel lacks a feature that Penstock needs", "use Linux 6.1 or later"),
    };
    Failure::new(format!("cannot use io_uring: {cause} ({error})")).help(cure)
}
