"""The two ways to run a test: `penstock bench`, and Kafka's own tools."""

import contextlib
import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import HarnessError
from harness.kafka import load_command
from suite.plan import PARTITIONS, RECORD_OVERHEAD, Test
from suite.site import Site, Topic

BENCH = "penstock bench"
TOOLS = "Kafka's tools"
# Slow enough that a record has usually arrived before the next one leaves.
LATENCY_RATE = 500


@dataclass(frozen=True)
class Outcome:
    records: int
    seconds: float | None = None
    latency_ms: dict[str, float] | None = None


def with_bench(site: Site, topic: Topic, test: Test) -> Outcome:
    def bench(workload: str, *switches: str, **flags: object) -> Outcome:
        words = (f"--{name.replace('_', '-')}={value}" for name, value in flags.items())
        report = site.penstock("bench", workload, f"--topic={topic.name}", *switches, *words)
        return Outcome(report["records"], report["seconds"], report["latency_ms"])

    if test.producers == 0:
        return bench("replay", "--shared", consumers=test.consumers)
    common = {"count": test.records, "acks": test.acks, "record_bytes": test.record_bytes}
    if test.section == "latency":
        return bench("latency", **common, batches=1, batch_records=1, rate=LATENCY_RATE)
    # As a stock producer does: a connection to each leader, and in a request a full batch for each partition.
    return bench(
        "seed",
        **common,
        connections=test.producers * topic.leaders,
        batches=PARTITIONS // topic.leaders,
        batch_records=max(1, test.batch_bytes // (test.record_bytes + RECORD_OVERHEAD)),
        consumers=test.consumers,
    )


def with_tools(site: Site, topic: Topic, test: Test) -> Outcome:
    def tool(name: str, records: int, *flags: str) -> list[str | Path]:
        target = ["--bootstrap-server", site.address, "--topic", topic.name, "--num-records", str(records)]
        return load_command(name, *target, *flags)

    size = ("--record-size", str(test.record_bytes))
    if test.section == "latency":
        [output] = _run_together([tool("EndToEndLatency", test.records, *size, "--producer-acks", test.acks)])
        times = _numbers(r"50th = (\d+), 99th = (\d+), 99\.9th = (\d+)", output)
        return Outcome(test.records, latency_ms=dict(zip(("p50", "p99", "p999"), times, strict=True)))

    share = -(-test.records // max(1, test.producers))
    settings = ("--command-property", f"acks={test.acks}", f"batch.size={test.batch_bytes}")
    commands = [tool("ProducerPerformance", share, *size, "--throughput", "-1", *settings)] * test.producers
    # Without commits a partition that moves is read again, so no member waits for records that another took.
    reading = ("--group", topic.name, "--timeout", "60000", "--command-property", "enable.auto.commit=false")
    each = test.records // max(1, test.consumers)
    commands += [tool("ConsumerPerformance", each, *reading)] * test.consumers
    outputs = _run_together(commands)
    written = [_produced(output, share) for output in outputs[: test.producers]]
    read = [_consumed(output, each) for output in outputs[test.producers :]]
    return Outcome(sum(count for count, _ in written or read), max(seconds for _, seconds in written + read))


LOADS: dict[str, Callable[[Site, Topic, Test], Outcome]] = {BENCH: with_bench, TOOLS: with_tools}


def _produced(output: str, expected: int) -> tuple[int, float]:
    count, rate = _numbers(r"^(\d+) records sent, ([\d.]+) records/sec.* 99\.9th", output)
    return _all_of(count, expected, output), count / rate


def _consumed(output: str, expected: int) -> tuple[int, float]:
    """The time leaves out joining the group."""
    count, millis = _numbers(r"^\d{4}-(?:[^,]+, ){4}(\d+), [^,]+, -?\d+, (\d+),", output)
    return _all_of(count, expected, output), max(millis, 1) / 1000


def _all_of(count: float, expected: int, output: str) -> int:
    if count < expected:
        raise HarnessError(f"the tool moved {count:.0f} of {expected} records:\n{output[-2000:]}")
    return int(count)


def _numbers(pattern: str, output: str) -> list[float]:
    if found := re.search(pattern, output, re.M):
        return [float(number) for number in found.groups()]
    raise HarnessError(f"the tool printed no result:\n{output[-2000:]}")


def _run_together(commands: Sequence[Sequence[str | Path]]) -> list[str]:
    """What each printed. None outlives the call."""
    with contextlib.ExitStack() as cleanup:
        running = []
        for command in commands:
            log = cleanup.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            cleanup.enter_context(process)
            cleanup.callback(process.kill)
            running.append((process, log))
        outputs = []
        for process, log in running:
            status = process.wait()
            log.seek(0)
            outputs.append(log.read())
            if status != 0:
                raise HarnessError(f"a tool exited with status {status}:\n{outputs[-1][-2000:]}")
        return outputs
