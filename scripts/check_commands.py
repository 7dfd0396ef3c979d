#!/usr/bin/env python3
"""Checks the client commands against a real broker. kcat and Kafka's Java producer are the second opinion."""

import argparse
import base64
import contextlib
import json
import random
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from harness import (
    Cluster,
    Kafka,
    Penstock,
    free_port,
    penstock_binary,
    run,
    run_script,
    run_tool,
    tool_command,
    wait_until,
)

MISSING = 4
CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]


class Shell:
    def __init__(self, cluster: Cluster) -> None:
        self.address = cluster.address
        self.nodes = cluster.nodes

    def command(self, words: str) -> list[str]:
        return [str(penstock_binary()), *words.split(), "--brokers", self.address]

    def ok(self, words: str, stdin: bytes = b"") -> bytes:
        done = subprocess.run(self.command(words), input=stdin, capture_output=True, timeout=120)
        assert done.returncode == 0 and not done.stderr, done
        return done.stdout

    def fails(self, words: str, cause: str, stdin: bytes = b"", status: int = 1) -> None:
        done = subprocess.run(self.command(words), input=stdin, capture_output=True, timeout=120)
        assert done.returncode == status and cause in done.stderr.decode(), done.stderr

    def json(self, words: str) -> list[Any]:
        return [json.loads(line) for line in self.ok(f"{words} --json").splitlines()]

    def spawned(self, words: str) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
        return spawned(self.command(words))


@contextlib.contextmanager
def spawned(command: Sequence[str | Path]) -> Iterator[subprocess.Popen[bytes]]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as process:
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
    shell.fails("topic delete life mistyped", "no topic", status=MISSING)
    assert ["life", "3", str(len(shell.nodes))] in [
        line.split() for line in shell.ok("topic list").decode().splitlines()
    ]
    shell.ok("topic delete life mistyped --if-exists")
    wait_until(lambda: b"life" not in shell.ok("topic list"), "the topic to leave the list")
    shell.fails("consume life", "no topic", status=MISSING)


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
def json_copies_what_kcat_wrote_and_formats_print_what_kcat_prints(shell: Shell) -> None:
    fields = r"%p|%o|%T|%K|%k|%S|%s|%h\n"
    kcat = ["kcat", "-b", shell.address, "-q"]

    def read(topic: str) -> bytes:
        return subprocess.check_output([*kcat, "-C", "-e", "-Z", "-t", topic, "-f", fields], timeout=120)

    shell.ok("topic create original -p 2")
    shell.ok("topic create copied -p 2 --set retention.ms=7d")
    lines = b"k:v\n\xfe\x01:\xff\x1b\ntombstone:\n:keyless\n"
    flags = ["-P", "-t", "original", "-p", "1", "-K", ":", "-Z", "-H", "h=1", "-H", "h", "-H", "e="]
    subprocess.run([*kcat, *flags], input=lines, check=True, timeout=120)
    shell.ok("produce copied --input json", shell.ok("consume original --json"))
    assert read("original").count(b"h=1,h=NULL,e=\n") == 4
    assert read("copied") == read("original") == shell.ok(f"consume copied --null NULL -F {fields}")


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
    shell.fails("produce small -p 1", "no partition 1", status=MISSING)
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
    shell.fails("consume places -p 2", "no partition 2", status=MISSING)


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


def column(output: Any, field: str) -> list[Any]:
    return [partition[field] for partition in output["partitions"]]


@check
def settings_change_together_or_not_at_all(shell: Shell) -> None:
    def comes_to(settings: dict[str, str]) -> None:
        wait_until(lambda: shell.json("topic describe tuned")[0]["settings"] == settings, str(settings))

    shell.ok("topic create tuned --set segment.ms=60000")
    shell.ok("topic alter tuned --set cleanup.policy=compact,delete --set retention.ms=5 --unset segment.ms")
    comes_to({"cleanup.policy": "compact,delete", "retention.ms": "5"})
    shell.fails("topic alter tuned --unset cleanup.policy --set retention.ms=soon", "retention.ms")
    shell.fails("topic alter tuned --set no.such=1", "no.such")
    shell.fails("topic alter tuned --unset no.such", "no.such")
    shell.fails("topic alter missing --set retention.ms=5", "no topic", status=MISSING)
    shell.ok("topic alter tuned --unset retention.ms")
    comes_to({"cleanup.policy": "compact,delete"})


@check
def topics_grow_and_are_trimmed(shell: Shell) -> None:
    shell.ok("topic create grown")
    assert shell.json("topic add-partitions grown --total 3")[0]["partitions"] == 3
    shell.fails("topic add-partitions grown --total 2", "can only grow")
    shell.ok("produce grown -p 2", numbers(10))
    assert column(shell.json("topic trim grown --before end --dry-run")[0], "to") == [0, 0, 10]
    shell.fails("topic trim grown --before 11 -p 2", "ends at 10")
    assert shell.ok("topic trim grown --before 4 -p 2").split()[-4:] == [b"grown", b"2", b"0", b"4"]
    shell.ok("topic trim grown --before 1h")
    assert shell.ok("consume grown") == b"4\n5\n6\n7\n8\n9\n"
    shell.ok("topic create untrimmed --set cleanup.policy=compact")
    shell.fails("topic trim untrimmed --before end", "cleanup.policy")


@check
def a_group_resumes_and_is_reset_listed_and_deleted(shell: Shell) -> None:
    def reset(flags: str) -> list[int]:
        return column(shell.json(f"group reset reader {flags}")[0], "to")

    shell.ok("topic create resumed -p 2")
    shell.ok("produce resumed -p 0", numbers(10))
    shell.fails("group describe reader", "no group", status=MISSING)
    shell.fails("group reset reader --to start", "no group", status=MISSING)
    assert shell.ok("consume resumed -g reader -n 3") == b"0\n1\n2\n"
    assert reset("--to end --dry-run") == [10, 0]
    lines = [line.split() for line in shell.ok("group describe reader").decode().splitlines()]
    assert ["resumed", "0", "3", "10", "7", "-"] in lines and ["lag", "7"] in lines
    assert reset("--shift 100") == [10, 0] and reset("--shift -4") == [6, 0] and reset("--to start") == [0, 0]
    assert reset("--to 2200-01-01T00:00:00Z") == [10, 0] and reset("--to 1h") == [0, 0]
    shell.fails("group reset reader --to 8", "ends at 0")
    shell.fails("group reset reader --to end -t missing", "no topic", status=MISSING)
    assert reset("--to 8 -t resumed -p 0") == [8]
    assert shell.ok("consume resumed -g reader") == b"8\n9\n"
    [listed] = [group for group in shell.json("group list")[0] if group["name"] == "reader"]
    assert (listed["protocol"], listed["state"]) == ("classic", "Empty")
    shell.fails("group delete reader mistyped", "no group", status=MISSING)
    assert shell.json("group delete reader mistyped --if-exists") == [{"deleted": ["reader"]}]
    assert b"reader" not in shell.ok("group list")


def await_shares(shell: Shell, group: str, sizes: list[int]) -> Any:
    """The group's description, once its members own so many partitions each."""
    described: Any = None

    def is_shared() -> bool:
        nonlocal described
        [described] = shell.json(f"group describe {group}")
        owned = [sum(map(len, member["partitions"].values())) for member in described["members"]]
        return sorted(owned) == sizes and described["state"] == "Stable"

    wait_until(is_shared, f"shares of {sizes} in {group}", timeout=120, interval=0.2)
    return described


@check
def a_member_shares_with_other_clients_and_leaves_on_a_signal(shell: Shell) -> None:
    shell.ok("topic create shared -p 4")
    shell.ok("group reset team -t shared --to start")
    with shell.spawned("consume shared -g team -f") as ours:
        await_shares(shell, "team", [4])
        with spawned(["kcat", "-b", shell.address, "-q", "-G", "team", "shared"]) as theirs:
            members = await_shares(shell, "team", [2, 2])["members"]
            for member in members:
                shell.fails("group reset team --to end --dry-run", member["id"])
            shell.ok("topic add-partitions shared --total 6")
            await_shares(shell, "team", [3, 3])
            theirs.terminate()
            await_shares(shell, "team", [6])
        shell.ok("produce shared -p 5", b"hello\n")
        assert ours.stdout is not None and ours.stdout.readline() == b"hello\n"
        ours.terminate()
        assert ours.communicate(timeout=60) == (b"", b"") and ours.returncode == 0
    [described] = shell.json("group describe team")
    assert described["members"] == [] and column(described, "offset") == [0, 0, 0, 0, 0, 1]


@check
def a_group_of_the_consumer_protocol_is_described_and_joined(shell: Shell) -> None:
    shell.ok("topic create modern -p 2")
    shell.ok("group reset modern -t modern --to start")
    flags = ["--topic", "modern", "--group", "modern", "--command-property", "group.protocol=consumer"]
    with spawned(tool_command("consumer.ConsoleConsumer", "--bootstrap-server", shell.address, *flags)):
        described = await_shares(shell, "modern", [2])
        [member] = described["members"]
        assert described["protocol"] == "consumer" and column(described, "owner") == [member["id"]] * 2
        assert ["modern", "consumer", "Stable"] in [
            line.split()[:3] for line in shell.ok("group list").decode().splitlines()
        ]
        shell.fails("group delete modern", member["id"])
        with shell.spawned("consume modern -g modern -f"):
            await_shares(shell, "modern", [1, 1])


@check
def a_missing_broker_is_explained(_: Shell) -> None:
    done = run([penstock_binary(), "topic", "list", "-b", f"127.0.0.1:{free_port()}"], check=False)
    [line] = done.stderr.splitlines()
    assert done.returncode == 3 and "cannot connect" in line and "--brokers" in line, done


@check
def benchmarks_count_what_is_stored_and_leave_no_topic(shell: Shell) -> None:
    for workload in ["seed", "bulk", "single", "keyed", "synced", "lz4", "zstd", "fanout"]:
        [report] = shell.json(f"bench {workload} -p 60 -n 3000")
        assert (
            report["records"] >= 3000
            and report["consumed"] == report["records"] * report["shape"]["consumers"]
        )
    [written] = shell.json("bench produce -t kept --acks 0 -n 5000")
    assert len(shell.ok("consume kept").splitlines()) == written["records"]
    assert shell.json("bench consume -t kept")[0]["records"] == 3 * written["records"]
    shell.fails("bench keyed -t kept", "has 6 partitions, not 1000")
    [timed] = shell.json("bench latency -n 2400")
    assert timed["consumed"] == 2400 and 0 < timed["latency_ms"]["p50"] <= timed["latency_ms"]["max"]
    assert shell.json("bench commits -n 500")[0]["records"] == 500
    assert shell.json("bench probe -p 20")[0]["records"] == 20
    assert shell.json("bench rebalance -p 20 -c 6 -n 2")[0]["records"] == 2
    assert b"penstock-bench" not in shell.ok("group list")
    wait_until(lambda: b"penstock-bench" not in shell.ok("topic list"), "the benchmarks' topics to go")


@check
def commands_outlast_the_death_of_a_coordinator(shell: Shell) -> None:
    shell.ok("topic create outlasting -p 6")
    shell.ok("group reset survivor -t outlasting --to start")
    with shell.spawned("consume outlasting -g survivor -f -n 6") as member:
        await_shares(shell, "survivor", [6])
        [listed] = [group for group in shell.json("group list")[0] if group["name"] == "survivor"]
        coordinator = shell.nodes[listed["coordinator"] - 1] if len(shell.nodes) > 1 else shell.nodes[0]
        coordinator.kill()
        if len(shell.nodes) == 1:
            coordinator.start()
        with shell.spawned("group describe survivor") as asked, shell.spawned("group list") as listing:
            for index in range(6):
                shell.ok(f"produce outlasting -p {index}", b"%d\n" % index)
            assert (asked.wait(60), listing.wait(60)) == (0, 0)
        output, errors = member.communicate(timeout=120)
        assert sorted(output.split()) == numbers(6).split() and not errors, errors
    assert shell.json("group describe survivor")[0]["lag"] == 0
    assert column(shell.json("group reset survivor --shift -1")[0], "to") == [0] * 6
    assert column(shell.json("topic trim outlasting --before end")[0], "to") == [1] * 6
    shell.ok("group delete survivor")
    if len(shell.nodes) > 1:
        coordinator.start()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("broker", choices=["penstock", "kafka"], nargs="?", default="penstock")
    parser.add_argument("--cluster", action="store_true", help="run three nodes")
    parser.add_argument(
        "--only", action="append", metavar="TEXT", help="run the checks whose names hold this"
    )
    arguments = parser.parse_args()
    chosen = [each for each in CHECKS if any(text in each.__name__ for text in arguments.only or [""])]
    if not chosen:
        parser.error(f"no check is named for {' or '.join(arguments.only)}")
    settings = {"group.initial.rebalance.delay.ms": "0"}
    is_kafka = arguments.broker == "kafka"
    if arguments.cluster:
        cluster = Cluster.of_kafka(settings) if is_kafka else Cluster.of_penstock(settings)
    else:
        cluster = Cluster([Kafka(settings) if is_kafka else Penstock(settings)])
    with cluster:
        for each in chosen:
            each(Shell(cluster))
            print("ok:", each.__name__.replace("_", " "), flush=True)
    return 0


if __name__ == "__main__":
    run_script(main)
