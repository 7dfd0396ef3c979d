//! The commands as scripts use them: formats, round trips, closed pipes and exit statuses.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use penstock::types::Timestamp;
use penstock::wire::{BatchBuilder, Codec, Scratch};
use rdkafka::Message;
use rdkafka::message::Headers;
use serde_json::{Value, json};

use crate::commands::{fails_with, json_of, ok, run};
use crate::harness::{Broker, librdkafka, wait_for};

/// Topic `t` has two partitions, and three awkward records in the second.
fn broker_with_awkward_records() -> Broker {
    let broker = Broker::with(&["group.initial.rebalance.delay.ms=0", "offsets.topic.num.partitions=2"]);
    ok(&broker, "topic create t -p 2 --set retention.ms=-1");
    let (mut batch, every_byte) = (BatchBuilder::new(), Vec::from_iter(0..=255));
    batch.push(
        Timestamp(1_769_850_000_120),
        Some(b""),
        Some(b"\xff\0"),
        &[(b"h", None), (b"h", Some("é\n".as_bytes()))],
    );
    batch.push(Timestamp(1_769_853_600_000), None, Some(b""), &[(b"", Some(b"")), (b"b", Some(&every_byte))]);
    batch.push(Timestamp(1_769_857_200_000), Some(&every_byte), None, &[]);
    broker.connect().produce("t", 1, batch.finish(Codec::None, None, &mut Scratch::new()).unwrap()).unwrap();
    broker
}

#[test]
fn json_carries_records_from_consume_to_produce_unchanged() {
    let broker = broker_with_awkward_records();
    let lines = ok(&broker, "consume t --json");
    let first = r#"{"partition":1,"offset":0,"timestamp":1769850000120,"key":"","value":{"base64":"/wA="},"#
        .to_owned()
        + r#""headers":[{"key":"h","value":null},{"key":"h","value":"é\n"}]}"#;
    assert_eq!(lines.lines().next().unwrap(), first);

    ok(&broker, "topic create copy -p 2 --set retention.ms=-1");
    let saved_on_windows = format!("\u{feff}{}\r\n", lines.replace('\n', "\r\n"));
    assert!(run(&broker, "produce copy --input json -z zstd", &saved_on_windows).status.success());
    let seen_by_librdkafka = |topic| {
        let owned = |bytes: Option<&[u8]>| bytes.map(<[u8]>::to_vec);
        Vec::from_iter(librdkafka::consume(&broker, topic, 2, 3).iter().map(|it| {
            let headers = it.headers().into_iter().flat_map(Headers::iter);
            let headers = Vec::from_iter(headers.map(|header| (header.key.to_owned(), owned(header.value))));
            (it.partition(), it.timestamp(), owned(it.key()), owned(it.payload()), headers)
        }))
    };
    assert_eq!(seen_by_librdkafka("copy"), seen_by_librdkafka("t"));
    assert_eq!(ok(&broker, "consume copy --json"), lines);

    fails_with(&broker, "produce narrow --input json", &lines, 4, "--repartition");
    assert!(run(&broker, "produce narrow --input json --repartition", &lines).status.success());
    assert_eq!(ok(&broker, "consume narrow --json"), lines.replace(r#""partition":1"#, r#""partition":0"#));
}

#[test]
fn a_line_that_is_not_a_record_is_named_and_makes_no_tombstone() {
    let broker = Broker::new();
    let bad_lines = [
        (r#"{"key":"k"}"#, "missing field `value`"),
        (r#"{"key":"k","vaule":"v"}"#, "unknown field `vaule`"),
        (r#"{"value":{"base64":"!"}}"#, "bad base64"),
        (r#"{"value":7}"#, "invalid type"),
        ("plain text", "expected value"),
    ];
    for (bad, cause) in bad_lines {
        let input = format!("{{\"value\":\"good\"}}\n{bad}\n{{\"value\":\"later\"}}\n");
        fails_with(&broker, "produce t --input json", &input, 1, &format!("line 2: {cause}"));
    }
    assert_eq!(ok(&broker, "consume t"), "good\n".repeat(bad_lines.len()));
}

#[test]
fn a_format_prints_each_field() {
    let broker = broker_with_awkward_records();
    let first = |format: &str| ok(&broker, &format!("consume t -n 1 --null NULL -F {format}"));
    assert_eq!(first(r"%t/%p@%o,%T,%d{iso}\n"), "t/1@0,1769850000120,2026-01-31T09:00:00.120Z\n");
    assert_eq!(first(r"%v{hex}\t%s{base64}\x20%v{json}%k{json}"), "ff00\t/wA= {\"base64\":\"/wA=\"}\"\"");
    assert_eq!(first(r"%H:%h|%h{h}|%h{x}%%%k\{"), "2:h=NULL,h=é\n|é\n|NULL%{");
    assert_eq!(ok(&broker, "consume t -F %K,%V;"), "0,2;-1,0;256,-1;");
    for (format, cause) in
        [("%x", "is not one of"), ("%v{hax}", "takes {hex}"), (r"%v\q", "escapes"), ("json", "--json")]
    {
        fails_with(&broker, &format!("consume t -F {format}"), "", 2, cause);
    }
}

#[test]
fn times_and_sizes_are_taken_as_people_type_them() {
    let broker = broker_with_awkward_records();
    let offsets = |range: &str| ok(&broker, &format!("consume t -F %o {range}"));
    assert_eq!(offsets("--from 2026-01-31T11:00+01:00"), "12");
    assert_eq!(offsets("--from 2026-01-31 --until 2026-01-31T11:00"), "01");
    assert_eq!(offsets("--from -2 --until -1"), "1");
    assert_eq!(offsets("--from -1s"), "");
    fails_with(&broker, "consume t --from 01/02/2026", "", 2, "2026-01-31T09:00:00Z");

    ok(&broker, "topic alter t --set retention.ms=7d --set retention.bytes=1.5GiB");
    let settings = json!({ "retention.ms": "604800000", "retention.bytes": "1610612736" });
    assert_eq!(json_of(&broker, "topic describe t")["settings"], settings);
    assert!(ok(&broker, "topic describe t").contains("604800000 (7d)"));
}

#[test]
fn a_follower_of_a_quiet_topic_ends_when_its_reader_does() {
    let broker = Broker::with(&["group.initial.rebalance.delay.ms=0", "offsets.topic.num.partitions=2"]);
    assert!(run(&broker, "produce t", "only\n").status.success());
    for flags in [&[][..], &["--group", "g"]] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_penstock"));
        command
            .args(["consume", "t", "--follow"])
            .args(flags)
            .env("PENSTOCK_BROKERS", broker.address.to_string());
        let mut follower = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        assert_eq!(BufReader::new(follower.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "only");
        wait_for("the follower ends", || follower.try_wait().unwrap());
        let output = follower.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
    assert_eq!(json_of(&broker, "group describe g")["lag"], 0);
}

#[test]
fn the_status_tells_what_is_missing_from_what_is_wrong() {
    let broker = broker_with_awkward_records();
    fails_with(&broker, "topic create t", "", 1, "exists");
    fails_with(&broker, "topic list --timeout soon", "", 2, "such as 500ms");
    for words in
        ["consume u", "consume t -p 2", "group describe g", "user delete u", "transaction describe x"]
    {
        fails_with(&broker, words, "", 4, "error: ");
    }
}

#[test]
fn a_broker_that_refuses_or_is_silent_gives_one_line() {
    let (refusing, silent) = (Broker::unstarted(&[]), TcpListener::bind("127.0.0.1:0").unwrap());
    for (address, cause) in [(refusing.address, "refused"), (silent.local_addr().unwrap(), "no answer in 5s")]
    {
        let mut command = Command::new(env!("CARGO_BIN_EXE_penstock"));
        let output = command.args(["topic", "list", "-b", &address.to_string()]).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), said.lines().count()), (Some(3), 1), "{said}");
        assert!([cause, &address.to_string(), "--brokers"].iter().all(|part| said.contains(part)), "{said}");
    }
}

#[test]
fn serve_checks_its_settings_and_announces_itself_in_json() {
    let home = tempfile::tempdir().unwrap();
    let file = "\u{feff}# a comment\r\nlog.retention.ms = 7d\r\nlisteners=\\\r\n  127.0.0.1:0\r\ncores=1\r\n";
    std::fs::write(home.path().join("file"), file).unwrap();
    let serve = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_penstock"));
        command.args(["serve", "--config=file", "--json"]).current_dir(home.path()).env_clear();
        command
    };
    let checked: Value = serde_json::from_slice(&serve().arg("--check").output().unwrap().stdout).unwrap();
    assert_eq!(
        checked["settings"],
        json!({ "log.retention.ms": "604800000", "listeners": "127.0.0.1:0", "cores": "1" })
    );
    assert!(!home.path().join("penstock-data").exists());
    let tls = "--listen=SSL://127.0.0.1:0 --set=ssl.keystore.type=PEM --set=ssl.keystore.location=missing";
    for flags in [tls, "--set=peer.secret.file=missing"] {
        let refused = serve().arg("--check").args(flags.split(' ')).output().unwrap();
        assert!(!refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains("missing"));
    }

    let mut node = serve().arg("--http=off").stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(node.stderr.take().unwrap()).lines().map_while(Result::ok);
    let said = log.find(|line| line.contains("serving") || !line.starts_with('{')).unwrap_or_default();
    node.kill().and_then(|()| node.wait()).unwrap();
    assert!(serde_json::from_str::<Value>(&said).is_ok() && said.contains("127.0.0.1:"), "{said}");
}
