//! What a shard runs on: an executor, one io_uring ring, timers and channels.
//!
//! glommio runs the tasks. Sockets, files and timers go through a ring of our own, which one task drives.
//! No other module names glommio or io_uring, and no other module is `unsafe`.
#![allow(unsafe_code)]

mod budget;
mod condition;
mod cpu;
mod executor;
mod file;
mod inbox;
mod intake;
mod loan;
mod mailbox;
mod net;
mod probe;
mod ring;
mod signal;
mod socket;
mod timer;
mod tls;
mod wake;

#[cfg(test)]
mod tests;

pub use budget::{Budget, Charge};
pub use condition::Condition;
pub use cpu::{compute, process_cpu_time, shard_cpus, thread_cpu_time, unblock};
pub use executor::{Pace, spawn, start, yield_now};
pub use file::File;
pub use intake::Intake;
pub use loan::Loans;
pub use mailbox::Mailbox;
pub use net::Listener;
pub use probe::probe;
pub use signal::Signal;
pub use socket::Socket;
pub use timer::{sleep, sleep_until, timeout, timeout_at};
