//! One `penstock serve` process, with a data directory and a port that outlive its restarts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use penstock::host::Allowance;
use penstock::types::{PartitionId, TopicId};
use rustix::process::{Pid, Signal, kill_process};
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

use super::{Connection, files_below, wait_for};

pub struct Broker {
    pub address: SocketAddr,
    /// Listeners beside the one on `address`, each as `NAME://HOST:PORT`.
    pub more_listeners: Vec<String>,
    pub data_dir: PathBuf,
    pub cores: usize,
    /// More flags of `serve`, by their long names.
    pub flags: BTreeMap<&'static str, String>,
    /// The binary, after any programs that set the scene and then `exec` it.
    pub program: Vec<OsString>,
    pub home: TempDir,
    settings: Vec<String>,
    process: Option<Child>,
    _reservation: Socket,
}

/// The socket is bound but not listening, so that nobody else is given the port while the broker is down.
pub fn reserve_port() -> (SocketAddr, Socket) {
    let reservation = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    reservation.set_reuse_address(true).unwrap();
    reservation.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
    (reservation.local_addr().unwrap().as_socket().unwrap(), reservation)
}

impl Broker {
    /// Two shards, so that requests cross cores.
    pub fn unstarted(settings: &[&str]) -> Self {
        // Raises the limit on open files: some tests hold hundreds of connections, and many run at once.
        Allowance::claim();
        let (address, reservation) = reserve_port();
        let home = TempDir::with_prefix("penstock-test-").unwrap();
        Self {
            address,
            more_listeners: Vec::new(),
            data_dir: home.path().join("data"),
            cores: 2,
            flags: BTreeMap::new(),
            program: vec![env!("CARGO_BIN_EXE_penstock").into()],
            home,
            settings: settings.iter().map(|setting| format!("--set={setting}")).collect(),
            process: None,
            _reservation: reservation,
        }
    }

    /// Each setting is `KEY=VALUE`.
    pub fn with(settings: &[&str]) -> Self {
        let mut broker = Self::unstarted(settings);
        broker.start();
        broker
    }

    pub fn new() -> Self {
        Self::with(&[])
    }

    pub fn spawn(&mut self) {
        assert!(self.process.is_none(), "the broker is running");
        let output = |name| File::create(self.home.path().join(name)).unwrap();
        let mut command = Command::new(&self.program[0]);
        command.args(&self.program[1..]).args(["serve", "--data-dir"]).arg(&self.data_dir);
        let listeners = [&[self.address.to_string()], &self.more_listeners[..]].concat().join(",");
        command.args([format!("--listen={listeners}"), format!("--cores={}", self.cores)]);
        command.args(self.flags.iter().map(|(flag, value)| format!("--{flag}={value}")));
        command.args(&self.settings).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        // As a variable, which a flag or a setting beats and an older release passes over.
        command.env("PENSTOCK_HTTP_LISTEN", "127.0.0.1:0");
        command.stdin(Stdio::null()).stdout(output("stdout")).stderr(output("stderr"));
        self.process = Some(command.spawn().unwrap());
    }

    /// Returns once the broker says where it listens, or else how it ended.
    pub fn await_start(&mut self) -> Result<(), ExitStatus> {
        self.address = wait_for("the broker listens or ends", || {
            self.addresses().first().copied().map(Ok).or_else(|| self.ended().map(Err))
        })?;
        Ok(())
    }

    /// Where the latest start has said that it listens, in the order of the listeners.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        let output = self.output("stdout");
        let line = output.split_once("listening on ").and_then(|(_, rest)| rest.split_once('\n'));
        line.iter().flat_map(|(list, _)| list.split(" and ")).map(|it| it.parse().unwrap()).collect()
    }

    /// Where the latest start has said that it serves HTTP.
    pub fn http(&self) -> SocketAddr {
        let output = self.output("stdout");
        let url = output.lines().find_map(|line| line.strip_prefix("Its console and metrics are at "));
        url.and_then(|url| url.split_once("://")).expect("the broker serves HTTP").1.parse().unwrap()
    }

    /// Adds a `KEY=VALUE` for later starts.
    pub fn set(&mut self, setting: &str) {
        self.settings.push(format!("--set={setting}"));
    }

    pub fn start(&mut self) {
        self.spawn();
        self.await_start().expect("the broker starts");
    }

    /// The broker must refuse to start, with one message whose two lines hold these words.
    #[track_caller]
    pub fn assert_refuses(&mut self, cause: &str, cure: &str) {
        self.spawn();
        assert_eq!(self.await_start().expect_err("the broker refuses to start").code(), Some(1));
        let log = self.log();
        let [error, help] = log.lines().collect::<Vec<_>>()[..] else { panic!("not one message: {log}") };
        assert!(error.starts_with("error: ") && error.contains(cause), "{error}");
        assert!(help.starts_with("help: ") && help.contains(cure), "{help}");
    }

    fn ended(&mut self) -> Option<ExitStatus> {
        let status = self.process.as_mut().unwrap().try_wait().unwrap()?;
        self.process = None;
        Some(status)
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        assert_eq!(self.ended(), None, "the broker has ended by itself");
        let mut process = self.process.take().unwrap();
        process.kill().unwrap();
        process.wait().unwrap();
    }

    pub fn kill_and_restart(&mut self) {
        self.kill();
        self.start();
    }

    /// The broker must take the signal as a request to stop, and exit with 0.
    #[track_caller]
    pub fn stop(&mut self, signal: Signal) {
        self.signal(signal);
        assert_eq!(self.await_end().code(), Some(0));
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), signal).unwrap();
    }

    #[track_caller]
    pub fn await_end(&mut self) -> ExitStatus {
        wait_for("the broker ends", || self.ended())
    }

    pub fn connect(&self) -> Connection {
        Connection::open(self.address).unwrap()
    }

    pub fn output(&self, name: &str) -> String {
        fs::read_to_string(self.home.path().join(name)).unwrap_or_default()
    }

    /// What the latest start has logged.
    pub fn log(&self) -> String {
        self.output("stderr")
    }

    pub fn proc_folder(&self) -> PathBuf {
        format!("/proc/{}", self.process.as_ref().unwrap().id()).into()
    }

    #[track_caller]
    pub fn peak_memory(&self) -> usize {
        let status = fs::read_to_string(self.proc_folder().join("status")).unwrap();
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        kib.unwrap().trim().parse::<usize>().unwrap() << 10
    }

    #[track_caller]
    pub fn assert_peak_memory_below(&self, bytes: usize) {
        let peak = self.peak_memory();
        assert!(peak < bytes, "the broker has had {} MiB resident", peak >> 20);
    }

    /// A partition's segment files, oldest first.
    pub fn segments(&self, topic: TopicId, index: i32) -> Vec<PathBuf> {
        let folder = self.data_dir.join("partitions").join(PartitionId { topic, index }.to_string());
        files_below(&folder)
            .into_iter()
            .filter(|path| path.extension().is_some_and(|it| it == "log"))
            .collect()
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            drop(process.kill().and_then(|()| process.wait()));
        }
        let log = self.log();
        if std::thread::panicking() {
            eprintln!("The log of the broker at {}:\n{log}", self.address);
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}
