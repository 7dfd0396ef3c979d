//! Runs the commands of docs/security.md, which take an open node to a secured cluster.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process_group};

use super::*;
use crate::harness::requests::batch;
use crate::harness::wait_for;

/// The nodes are children of the shell, in its process group.
struct Shell(Child);

impl Drop for Shell {
    fn drop(&mut self) {
        kill_process_group(Pid::from_child(&self.0), Signal::KILL).ok();
        self.0.wait().ok();
    }
}

#[test]
fn the_guide_leads_from_an_open_node_to_a_secured_cluster() {
    let mut open = Broker::unstarted(&[]);
    open.data_dir = open.home.path().join("data-1");
    open.start();
    open.connect().create_topic("old", 1, &[]);
    open.connect().produce("old", 0, batch("kept")).unwrap();
    open.stop(Signal::TERM);

    // The guide's ports are fixed, so each run has a loopback address of its own.
    let host = format!("127.{}.{}.{}", fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
    let page = include_str!("../../../docs/security.md").replace("127.0.0.1", &host);
    let blocks = Vec::from_iter(page.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0));
    let [files, nodes, users] = blocks[..] else { panic!("the guide has other steps") };
    let pause = "until [ $(grep -c 'is listening on' output) = 3 ]; do sleep 0.05; done";
    let then = "penstock consume old\npenstock topic describe orders --json\necho done; wait";

    let (home, binary) = (open.home.path(), Path::new(env!("CARGO_BIN_EXE_penstock")));
    let path = format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut bash = Command::new("bash");
    bash.args(["-ec", &format!("trap 'echo failed' ERR\n{files}{nodes}{pause}\n{users}{then}")]);
    bash.current_dir(home).env_clear().env("PATH", path).env("PENSTOCK_CORES", "1").process_group(0);
    bash.env("PENSTOCK_HTTP_LISTEN", format!("{host}:0"));
    let output = File::create(home.join("output")).unwrap();
    let _shell = Shell(bash.stderr(output.try_clone().unwrap()).stdout(output).spawn().unwrap());
    let said = wait_for("the commands end", || {
        let said = std::fs::read_to_string(home.join("output")).unwrap();
        said.lines()
            .any(|line| ["done", "failed"].contains(&line) || line.starts_with("error: "))
            .then_some(said)
    });
    assert!(
        ["hello", "kept", "done"].iter().all(|&wanted| said.lines().any(|line| line == wanted)),
        "{said}"
    );
    let described: serde_json::Value =
        serde_json::from_str(said.lines().rfind(|line| line.starts_with('{')).unwrap()).unwrap();
    assert_eq!(described["partitions"][0]["in_sync"].as_array().unwrap().len(), 3, "{described}");

    let plain = run(&open, &format!("topic list -b {host}:19093"), b"");
    assert!(String::from_utf8_lossy(&plain.stderr).contains("it speaks TLS"), "nodes use TLS: {plain:?}");
}
