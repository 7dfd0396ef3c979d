#!/usr/bin/env python3
"""Checks the client commands against a real broker. kcat and Kafka's Java producer are the second opinion."""

import argparse
import base64
import contextlib
import json
import random
import subprocess
import time
from collections.abc import Callable, Iterator
from typing import Any

from harness import Broker, Kafka, Penstock, free_port, penstock_binary, run, run_script, run_tool, wait_until

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]


class Shell:
    def __init__(self, broker: Broker) -> None:
        self.address = broker.address

    def command(self, words: str) -> list[str]:
        return [str(penstock_binary()), *words.split(), "--brokers", self.address]

    def ok(self, words: str, stdin: bytes = b"") -> bytes:
        done = subprocess.run(self.command(words), input=stdin, capture_output=True, timeout=120)
        assert done.returncode == 0 and not done.stderr, done
        return done.stdout

    def fails(self, words: str, cause: str, stdin: bytes = b"") -> None:
        done = subprocess.run(self.command(words), input=stdin, capture_output=True, timeout=120)
        assert done.returncode == 1 and cause in done.stderr.decode(), done.stderr

    def json(self, words: str) -> list[Any]:
        return [json.loads(line) for line in self.ok(f"{words} --json").splitlines()]

    @contextlib.contextmanager
    def spawned(self, words: str) -> Iterator[subprocess.Popen[bytes]]:
        pipe = subprocess.PIPE
        with subprocess.Popen(self.command(words), stdin=pipe, stdout=pipe, stderr=pipe) as process:
            try:
                yield process
            finally:
                process.kill()


CHECKS: list[Callable[[Shell], None]] = []
check = CHECKS.append


def numbers(count: int) -> bytes:
    return b"".join(b"%d\n" % number for number in range(count))


@check
def topics_are_created_described_listed_and_deleted(shell: Shell) -> None:
    shell.ok("topic create life -p 3 --set retention.ms=1234567")
    shell.fails("topic create life", "exists")
    shell.fails("topic create other --set no.such=1", "no.such")
    shell.fails("topic create a/b", "a/b")
    assert shell.json("topic create life --if-missing")[0]["partitions"] == 3
    shell.ok("produce life -p 2", b"a\nb\n")
    [described] = shell.json("topic describe life")
    assert described["settings"] == {"retention.ms": "1234567"}
    assert [partition["end"] for partition in described["partitions"]] == [0, 0, 2]
    shell.fails("topic delete life mistyped", "no topic")
    assert ["life", "3", "1"] in [line.split() for line in shell.ok("topic list").decode().splitlines()]
    shell.ok("topic delete life mistyped --if-exists")
    wait_until(lambda: b"life" not in shell.ok("topic list"), "the topic to leave the list")
    shell.fails("consume life", "no topic")


@check
def lines_come_back_as_they_went_in(shell: Shell) -> None:
    shell.ok("produce lines", b"\xef\xbb\xbfone\r\n\n\xff\x00\x1b two \nlast")
    assert shell.ok("consume lines") == b"one\n\n\xff\x00\x1b two \nlast\n"


@check
def json_keeps_keys_headers_nulls_and_binary(shell: Shell) -> None:
    shell.ok("produce nulls -K : --null NULL -H h=1 -H h=", b"k:a:b\n:\nNULL:NULL\n\n\xfe:\xff\n")
    records = shell.json("consume nulls")
    binary = tuple({"base64": base64.b64encode(byte).decode()} for byte in (b"\xfe", b"\xff"))
    assert [(r["key"], r["value"]) for r in records] == [("k", "a:b"), ("", ""), (None, None), binary]
    assert records[0]["headers"] == [{"key": "h", "value": "1"}, {"key": "h", "value": ""}]


@check
def kcat_reads_every_codec(shell: Shell) -> None:
    for codec in CODECS:
        shell.ok(f"produce to-kcat-{codec} -z {codec}", numbers(100_000))
        read = run(["kcat", "-b", shell.address, "-C", "-e", "-q", "-t", f"to-kcat-{codec}"])
        assert read.stdout.encode() == numbers(100_000), codec


@check
def keys_go_where_the_java_producer_puts_them_and_its_codecs_are_read(shell: Shell) -> None:
    rng = random.Random(1)
    lines = "".join(f"{rng.randbytes(rng.randrange(12)).hex()[1:]}x\t{number}\n" for number in range(500))
    shell.ok("topic create keys -p 7")
    shell.ok(r"produce keys -K \t", lines.encode())
    expected = sorted((r["key"], r["value"], r["partition"]) for r in shell.json("consume keys"))
    assert len(expected) == 500
    for codec in CODECS[1:]:
        shell.ok(f"topic create keys-{codec} -p 7")
        flags = [
            "--topic",
            f"keys-{codec}",
            "--compression-codec",
            codec,
            "--reader-property",
            "parse.key=true",
        ]
        run_tool("ConsoleProducer", "--bootstrap-server", shell.address, *flags, stdin=lines)
        assert (
            sorted((r["key"], r["value"], r["partition"]) for r in shell.json(f"consume keys-{codec}"))
            == expected
        )


@check
def every_acks_level_delivers(shell: Shell) -> None:
    shell.ok("topic create acks -p 3")
    for acks in ["0", "1", "all"]:
        assert json.loads(shell.ok(f"produce acks --acks {acks} --json", numbers(200_000))) == {
            "records": 200_000
        }
    assert sorted(shell.ok("consume acks").split()) == sorted(numbers(200_000).split() * 3)


@check
def a_bad_line_is_named_and_those_before_it_are_kept(shell: Shell) -> None:
    shell.ok("topic create small --set max.message.bytes=2000")
    shell.fails(
        "produce small", "line 3001: the record does not fit", numbers(3000) + b"x" * 2000 + b"\nlater\n"
    )
    shell.fails("produce small", "line 1: the record does not fit", b"x" * 5_000_000)
    shell.fails("produce small -K =", "line 1: there is no", b"no key\n")
    shell.fails("produce small -p 1", "no partition 1")
    assert shell.ok("consume small") == numbers(3000)


@check
def a_refused_record_fails_the_command(shell: Shell) -> None:
    shell.ok("topic create table --set cleanup.policy=compact")
    shell.fails("produce table", "0 records acknowledged", b"no key\n")


@check
def reading_starts_and_stops_where_it_is_asked_to(shell: Shell) -> None:
    shell.ok("topic create places -p 2")
    shell.ok("produce places -p 0", numbers(10))
    later = shell.json("consume places --from -1")[0]["timestamp"] + 1
    wait_until(lambda: time.time() * 1000 > later, "the clock to move on")
    shell.ok("produce places -p 0", b"late\n")
    assert shell.ok("consume places -p 0 --from 7 -n 2") == b"7\n8\n"
    assert shell.ok("consume places --from -2") == b"9\nlate\n"
    assert shell.ok(f"consume places --from @{later}") == b"late\n"
    assert shell.ok("consume places --from 1h") == numbers(10) + b"late\n"
    assert shell.ok("consume places --from 2200-01-01T00:00:00Z") == shell.ok("consume places -p 1") == b""
    shell.fails("consume places -p 0 --from 12", "ends at 11")
    shell.fails("consume places -p 2", "no partition 2")


@check
def a_typed_line_reaches_a_follower_at_once(shell: Shell) -> None:
    shell.ok("topic create live")
    with shell.spawned("consume live -f -n 1") as follower, shell.spawned("produce live") as producer:
        assert producer.stdin is not None
        producer.stdin.write(b"hello\n")
        producer.stdin.flush()
        assert follower.communicate(timeout=60) == (b"hello\n", b"")


@check
def a_closed_pipe_ends_quietly(shell: Shell) -> None:
    shell.ok("produce piped", numbers(100_000))
    with shell.spawned("consume piped -f") as consumer:
        assert consumer.stdout is not None and consumer.stderr is not None
        assert consumer.stdout.readline() == b"0\n"
        consumer.stdout.close()
        assert consumer.wait(60) == 0 and consumer.stderr.read() == b""


@check
def a_missing_broker_is_explained(_: Shell) -> None:
    done = run([penstock_binary(), "topic", "list", "-b", f"127.0.0.1:{free_port()}"], check=False)
    assert done.returncode == 1 and "cannot connect" in done.stderr and "help:" in done.stderr, done


@check
def benchmarks_count_what_is_stored_and_leave_no_topic(shell: Shell) -> None:
    for workload in ["seed", "bulk", "single", "keyed", "synced", "lz4", "zstd", "fanout"]:
        [report] = shell.json(f"bench produce -w {workload} -p 60 -n 3000")
        assert (
            report["records"] >= 3000
            and report["consumed"] == report["records"] * report["shape"]["consumers"]
        )
    [written] = shell.json("bench produce -t kept --acks 0 -n 5000")
    assert len(shell.ok("consume kept").splitlines()) == written["records"]
    assert shell.json("bench consume -t kept")[0]["records"] == 3 * written["records"]
    shell.fails("bench produce -t kept -w keyed", "has 6 partitions, not 1000")
    [timed] = shell.json("bench latency -n 2400")
    assert timed["consumed"] == 2400 and 0 < timed["latency_ms"]["p50"] <= timed["latency_ms"]["max"]
    wait_until(lambda: b"penstock-bench" not in shell.ok("topic list"), "the benchmarks' topics to go")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("broker", choices=["penstock", "kafka"], nargs="?", default="penstock")
    with Kafka() if parser.parse_args().broker == "kafka" else Penstock() as broker:
        for each in CHECKS:
            each(Shell(broker))
            print("ok:", each.__name__.replace("_", " "), flush=True)
    return 0


if __name__ == "__main__":
    run_script(main)
