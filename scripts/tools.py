#!/usr/bin/env python3
"""Runs kcat and Kafka's own tools against Penstock, and checks what they print."""

import argparse
import contextlib
import json
import re
import subprocess
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from harness import HarnessError, Penstock, run, run_script, run_tool, tool_command, wait_until
from harness.security import PASSWORD, Authority, java_scram, protocol_map

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
GROUPS = "consumer.group.ConsumerGroupCommand"
CONFIGS = "ConfigCommand"
CONSUMER = "consumer.ConsoleConsumer"
READ_ALL = "--from-beginning --timeout-ms 60000"


class Shell:
    """Runs the tools against one broker. Arguments are given as one text, and split at spaces."""

    def __init__(self, broker: Penstock) -> None:
        self.broker = broker

    def kcat(self, words: str, stdin: str = "") -> str:
        return run(["kcat", "-q", "-b", self.broker.address, *words.split()], stdin=stdin, timeout=60).stdout

    def read(self, topic: str, words: str = "") -> list[Any]:
        return [json.loads(line) for line in self.kcat(f"-C -e -J -t {topic} {words}").splitlines()]

    def arguments(self, words: str) -> list[str]:
        return ["--bootstrap-server", self.broker.address, *words.split()]

    def tool(self, name: str, words: str) -> str:
        return run_tool(name, *self.arguments(words)).stdout

    def refused(self, name: str, words: str, cause: str) -> None:
        done = run_tool(name, *self.arguments(words), check=False)
        assert cause in done.stdout + done.stderr, done

    def topic(self, name: str, *counts: int) -> None:
        """Makes a topic with a partition for each count, which holds the numbers below it."""
        create = ["topic", "create", name, "--partitions", str(len(counts)), "--brokers", self.broker.address]
        run([self.broker.binary, *create])
        for partition, count in enumerate(counts):
            self.kcat(f"-P -t {name} -p {partition}", numbers(count))

    def dump(self, topics: list[str]) -> dict[str, str]:
        """What DumpLogSegments prints of each topic's segments after a clean stop."""
        described = self.tool("TopicCommand", "--describe")
        ids = dict(re.findall(r"Topic: (\S+)\s+TopicId: (\S+)", described))
        assert self.broker.stop() == 0, self.broker.output()
        try:
            return {topic: self._dump(ids[topic]) for topic in topics}
        finally:
            self.broker.start()

    def _dump(self, topic_id: str) -> str:
        files = sorted(self.broker.data_dir.glob(f"partitions/{topic_id}-*/*.log"))
        assert files, f"no segments of {topic_id}"
        done = run_tool("DumpLogSegments", "--deep-iteration", "--files", ",".join(map(str, files)))
        # The tool counts from -1 in each file, so it reports every segment's base offset but 0 as a gap.
        base_offset = r"Non-consecutive offsets in \S+/0*(\d+)\.log\n  -1 is followed by \1\n"
        expect(re.sub(base_offset, "", done.stderr), "")
        expect(re.findall(".*(?:isvalid: false|invalid bytes).*", done.stdout), [])
        return done.stdout


def numbers(count: int) -> str:
    return "".join(f"{number}\n" for number in range(count))


def table(text: str) -> list[dict[str, str]]:
    """The rows of one of ConsumerGroupCommand's tables."""
    lines = [line.split() for line in text.splitlines() if line.strip()]
    start = next(index for index, line in enumerate(lines) if line[0] == "GROUP")
    return [dict(zip(lines[start], line, strict=False)) for line in lines[start + 1 :]]


def lags(shell: Shell, group: str) -> list[tuple[str, ...]]:
    rows = table(shell.tool(GROUPS, f"--describe --group {group}"))
    return sorted((row["PARTITION"], row["CURRENT-OFFSET"], row["LAG"]) for row in rows)


def expect(got: object, wanted: object) -> None:
    assert got == wanted, f"wanted {wanted!r:.500}, got {got!r:.500}"


def holds(text: str, *patterns: str) -> None:
    for pattern in patterns:
        assert re.search(pattern, text, re.M), f"nothing matches {pattern!r} in:\n{text[-2000:]}"


Check = Callable[[Shell], None]
CHECKS: list[tuple[str, Check]] = []


def check(tool: str) -> Callable[[Check], None]:
    return lambda function: CHECKS.append((tool, function))


@check("kcat")
def lists_the_broker_and_its_topics(shell: Shell) -> None:
    shell.topic("listed", 0, 0, 0)
    listing = json.loads(shell.kcat("-L -J"))
    expect(listing["brokers"], [{"id": 1, "name": shell.broker.address}])
    [topic] = [each for each in listing["topics"] if each["topic"] == "listed"]
    expect([(each["partition"], each["leader"]) for each in topic["partitions"]], [(0, 1), (1, 1), (2, 1)])


@check("kcat")
def keeps_keys_headers_and_nulls(shell: Shell) -> None:
    shell.kcat("-P -t made-on-use -K : -Z -H a=1 -H a=2 -H b", "k:é\n:no key\ntombstone:\n")
    records = shell.read("made-on-use")
    expect([(r["key"], r["payload"]) for r in records], [("k", "é"), (None, "no key"), ("tombstone", None)])
    expect(records[0]["headers"], ["a", "1", "a", "2", "b", None])


@check("kcat")
def writes_with_each_acks_and_with_idempotence(shell: Shell) -> None:
    for number, setting in enumerate(["acks=0", "acks=1", "acks=all", "enable.idempotence=true"]):
        shell.topic(f"acks-{number}", 0)
        shell.kcat(f"-P -t acks-{number} -X {setting} -X batch.num.messages=50", numbers(2000))
        expect(shell.kcat(f"-C -t acks-{number} -c 2000"), numbers(2000))


@check("kcat")
def reads_from_an_offset_or_a_time(shell: Shell) -> None:
    shell.topic("seek", 10)
    between = shell.read("seek")[-1]["ts"] + 1
    wait_until(lambda: time.time() * 1000 > between, "the clock to move on")
    shell.kcat("-P -t seek", numbers(5))
    for start, first in [("beginning", 0), ("7", 7), ("-2", 13), ("end", 15), (f"s@{between}", 10)]:
        expect([record["offset"] for record in shell.read("seek", f"-o {start}")], list(range(first, 15)))
    holds(shell.kcat(f"-Q -t seek:0:{between}"), r"^seek \[0\] offset 10$")


@check("kcat, DumpLogSegments")
def stores_each_codec_of_librdkafka(shell: Shell) -> None:
    text = "".join(f"{number} {'compressible ' * 20}\n" for number in range(3000))
    for codec in CODECS:
        shell.kcat(f"-P -t kcat-{codec} -X compression.codec={codec}", text)
        expect(shell.kcat(f"-C -e -t kcat-{codec}"), text)
    expect_stored(shell, "kcat", 3000)


def expect_stored(shell: Shell, prefix: str, count: int) -> None:
    for topic, dump in shell.dump([f"{prefix}-{codec}" for codec in CODECS]).items():
        expect(set(re.findall(r"compresscodec: (\w+)", dump)), {topic.removeprefix(f"{prefix}-")})
        expect(sum(map(int, re.findall(r" count: (\d+)", dump))), count)
        expect(len(re.findall(r"^\| offset: ", dump, re.M)), count)


@check("ProducerPerformance, DumpLogSegments")
def stores_each_codec_of_the_java_client(shell: Shell) -> None:
    for codec in CODECS:
        topic = f"java-{codec}"
        shell.tool("TopicCommand", f"--create --topic {topic} --partitions 3 --config segment.bytes=1048576")
        load = "--num-records 8000 --record-size 1000 --throughput -1"
        load += f" --command-property compression.type={codec}"
        holds(shell.tool("ProducerPerformance", f"--topic {topic} {load}"), "^8000 records sent")
        expect(shell.kcat(f"-C -e -t {topic} -f %S,"), "1000," * 8000)
    expect_stored(shell, "java", 8000)


@check("TopicCommand")
def creates_lists_describes_and_deletes(shell: Shell) -> None:
    create = "--create --topic life --partitions 2 --config retention.ms=1234567"
    holds(shell.tool("TopicCommand", create), "Created topic life")
    shell.refused("TopicCommand", create, "already exists")
    holds(shell.tool("TopicCommand", "--list"), "^life$")
    described = shell.tool("TopicCommand", "--describe --topic life")
    holds(
        described,
        r"PartitionCount: 2\s",
        "retention.ms=1234567",
        r"Partition: 1\s+Leader: 1\s+Replicas: 1\s+Isr: 1",
    )
    shell.tool("TopicCommand", "--delete --topic life")
    assert "life" not in shell.tool("TopicCommand", "--list").split()


@check("TopicCommand")
def adds_partitions(shell: Shell) -> None:
    shell.topic("grown", 1)
    shell.tool("TopicCommand", "--alter --topic grown --partitions 4")
    shell.kcat("-P -t grown -p 3", "last\n")
    expect([record["payload"] for record in shell.read("grown", "-p 3")], ["last"])
    shell.refused("TopicCommand", "--alter --topic grown --partitions 2", "already has 4 partitions")


@check("ConfigCommand")
def describes_and_alters_a_topic(shell: Shell) -> None:
    shell.topic("tuned", 0)
    shell.tool(
        CONFIGS, "--topic tuned --alter --add-config retention.ms=7000000,cleanup.policy=[compact,delete]"
    )
    holds(
        shell.tool(CONFIGS, "--topic tuned --describe"),
        "retention.ms=7000000 ",
        "cleanup.policy=compact,delete ",
    )
    shell.tool(CONFIGS, "--topic tuned --alter --delete-config retention.ms")
    holds(shell.tool(CONFIGS, "--topic tuned --describe --all"), "^  retention.ms=604800000 ")
    shell.refused(CONFIGS, "--topic tuned --alter --add-config no.such=1", "InvalidConfigurationException")


@check("ConfigCommand")
def describes_and_alters_the_broker(shell: Shell) -> None:
    shell.tool(CONFIGS, "--broker-defaults --alter --add-config message.max.bytes=2000000")
    shell.tool(CONFIGS, "--broker 1 --alter --add-config message.max.bytes=3000000")
    holds(shell.tool(CONFIGS, "--broker-defaults --describe"), "^  message.max.bytes=2000000 ")
    described = shell.tool(CONFIGS, "--broker 1 --describe --all")
    holds(
        described,
        "^  message.max.bytes=3000000 .*DEFAULT_BROKER_CONFIG:message.max.bytes=2000000",
        "^  node.id=1 ",
    )
    shell.kcat("-P -t large -X message.max.bytes=3000000", "x" * 2_500_000)
    expect(shell.kcat("-C -e -t large -f %S"), "2500000")


@check("GetOffsetShell")
def finds_the_ends_of_partitions(shell: Shell) -> None:
    shell.topic("ends", 3, 0, 5)
    expect(shell.tool("GetOffsetShell", "--topic ends").split(), ["ends:0:3", "ends:1:0", "ends:2:5"])
    expect(shell.tool("GetOffsetShell", "--topic ends --time 1").split(), ["ends:0:0", "ends:2:0"])


@check("LogDirsCommand")
def shows_the_sizes_of_partitions(shell: Shell) -> None:
    shell.topic("sized", 1000, 0)
    output = shell.tool("LogDirsCommand", "--describe --topic-list sized")
    [directory] = json.loads(output.splitlines()[-1])["brokers"][0]["logDirs"]
    expect((directory["logDir"], directory["error"]), (str(shell.broker.data_dir), None))
    sizes = {each["partition"]: each["size"] for each in directory["partitions"]}
    assert sizes.keys() == {"sized-0", "sized-1"} and sizes["sized-0"] > 9000 and sizes["sized-1"] == 0, sizes


@check("DeleteRecordsCommand")
def moves_the_start_of_a_partition(shell: Shell) -> None:
    shell.topic("trimmed", 10)
    plan = shell.broker.folder / "offsets.json"
    plan.write_text(
        json.dumps({"version": 1, "partitions": [{"topic": "trimmed", "partition": 0, "offset": 7}]})
    )
    holds(shell.tool("DeleteRecordsCommand", f"--offset-json-file {plan}"), r"trimmed-0\s+low_watermark: 7")
    expect([record["offset"] for record in shell.read("trimmed")], [7, 8, 9])


def consume(shell: Shell, topic: str, group: str, protocol: str, count: int) -> list[str]:
    words = f"--topic {topic} --group {group} --command-property group.protocol={protocol}"
    return shell.tool(CONSUMER, f"{words} {READ_ALL} --max-messages {count}").split()


@check("ConsoleConsumer")
def resumes_where_its_group_stopped_with_both_protocols(shell: Shell) -> None:
    shell.topic("resumed", 100)
    for protocol in ["classic", "consumer"]:
        parts = [consume(shell, "resumed", f"resumed-{protocol}", protocol, count) for count in [40, 60]]
        expect([*parts[0], *parts[1]], numbers(100).split())


@check("ConsoleConsumer")
def formats_the_offsets_topic(shell: Shell) -> None:
    shell.topic("watched", 5)
    for protocol in ["classic", "consumer"]:
        consume(shell, "watched", f"watched-{protocol}", protocol, 5)
    keys = re.findall(r"<(\d+)>([^<]*)", shell.kcat("-C -e -t __consumer_offsets -f <%p>%k"))

    def formatted(formatter: str, group: str) -> list[Any]:
        # A reader of the whole topic would join a group, whose records would count towards its limit.
        [home] = {partition for partition, key in keys if group in key}
        count = sum(partition == home for partition, _ in keys)
        words = f"--topic __consumer_offsets --formatter org.apache.kafka.tools.consumer.{formatter}"
        output = shell.tool(CONSUMER, f"{words} {READ_ALL} --partition {home} --max-messages {count}")
        records = json.loads("[" + re.sub(r'\}\s*\{"key"', '},{"key"', output) + "]")
        return [r["value"]["data"] for r in records if r["key"]["data"]["group"] == group and r["value"]]

    expect(formatted("OffsetsMessageFormatter", "watched-consumer")[-1]["offset"], 5)
    generations = formatted("GroupMetadataMessageFormatter", "watched-classic")
    expect(
        [(each["protocolType"], len(each["members"])) for each in generations],
        [("consumer", 1), ("consumer", 0)],
    )


@check("ConsumerGroupCommand")
def lists_describes_resets_and_deletes(shell: Shell) -> None:
    shell.topic("lagging", 10, 0)
    consume(shell, "lagging", "laggard", "classic", 4)
    holds(shell.tool(GROUPS, "--list --state --type"), r"^laggard\s+Classic\s+Empty")
    expect(lags(shell, "laggard"), [("0", "4", "6"), ("1", "0", "0")])
    shell.tool(GROUPS, "--reset-offsets --group laggard --topic lagging:0 --shift-by 3 --execute")
    shell.tool(GROUPS, "--delete-offsets --group laggard --topic lagging:1")
    expect(lags(shell, "laggard"), [("0", "7", "3")])
    holds(shell.tool(GROUPS, "--delete --group laggard"), "successful")
    assert "laggard" not in shell.tool(GROUPS, "--list").split()


@check("ConsumerGroupCommand")
def shows_and_protects_live_groups_of_both_protocols(shell: Shell) -> None:
    shell.topic("live", 1, 1)
    for protocol in ["classic", "consumer"]:
        group = f"--group live-{protocol}"
        words = f"--topic live {group} --command-property group.protocol={protocol} {READ_ALL}"
        command = tool_command(CONSUMER, *shell.arguments(words))
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as member:
            try:
                expect(member.stdout and member.stdout.readline(), "0\n")
                [row] = table(shell.tool(GROUPS, f"--describe --members {group}"))
                expect(
                    (row["HOST"], row["CLIENT-ID"], row["#PARTITIONS"]),
                    ("/127.0.0.1", "console-consumer", "2"),
                )
                shell.refused(GROUPS, f"--delete {group}", "GroupNotEmptyException")
            finally:
                member.kill()


@contextlib.contextmanager
def as_administrator() -> Iterator[Callable[[str, str], str]]:
    """Runs tools over TLS and SCRAM, against a broker of their own."""
    authority = Authority()
    settings = protocol_map(SCRAM="SASL_SSL") | authority.broker_settings() | {"admin.password": PASSWORD}
    properties = authority.folder / "client.properties"
    properties.write_text("\n".join(map("=".join, java_scram(authority, "admin").items())))
    with Penstock(settings | {"quota.window.num": "2"}) as broker:
        flags = ["--bootstrap-server", broker.addresses["SCRAM"], "--command-config", str(properties)]
        yield lambda name, words: run_tool(name, *flags, *words.split()).stdout


@check("AclCommand")
def adds_lists_and_removes_acls(_: Shell) -> None:
    with as_administrator() as tool:
        rule = "--allow-principal User:al --topic pay --resource-pattern-type prefixed"
        tool("AclCommand", f"--add {rule} --producer")
        tool("AclCommand", f"--remove --force {rule} --operation Create")
        listed = tool("AclCommand", "--list --topic payments --resource-pattern-type match")
        found = re.findall(r"principal=User:al, host=\*, operation=(\w+), permissionType=ALLOW", listed)
        expect(sorted(found), ["DESCRIBE", "WRITE"])


@check("ConfigCommand")
def sets_users_and_quotas_that_hold_a_producer_back(_: Shell) -> None:
    with as_administrator() as tool:
        users = "--entity-type users --entity-name"
        tool(CONFIGS, f"--alter {users} al --add-config SCRAM-SHA-256=[iterations=8192,password=secret]")
        tool(CONFIGS, f"--alter {users} admin --add-config producer_byte_rate=500000")
        described = tool(CONFIGS, "--describe --entity-type users")
        assert "SCRAM-SHA-256=iterations=8192" in described and "producer_byte_rate=500000" in described, (
            described
        )
        said = tool("ProducerPerformance", "--topic t --num-records 4000 --record-size 1000 --throughput -1")
        # 4 MB, less a burst of one second and the last requests.
        assert float(re.findall(r"4000 records sent, ([\d.]+) records/sec", said)[0]) < 4000 / 6, said


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the checks whose tool or name holds one of these")
    parts = parser.parse_args().names or [""]
    chosen = [
        (tool, each) for tool, each in CHECKS if any(part in f"{tool} {each.__name__}" for part in parts)
    ]
    if not chosen:
        raise HarnessError("no check has such a name")
    width, failed = max(len(tool) for tool, _ in chosen), 0
    with Penstock() as broker:
        for tool, each in chosen:
            problem = ""
            try:
                each(Shell(broker))
            except Exception:
                problem = f"\n{traceback.format_exc()}"
                failed += 1
            promise = each.__name__.replace("_", " ")
            print(f"{'FAILED' if problem else 'ok':6}  {tool:{width}}  {promise}{problem}", flush=True)
    print(f"{len(chosen) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    run_script(main)
