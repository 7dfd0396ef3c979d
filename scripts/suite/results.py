"""Runs a test, and keeps what it measured."""

import os
import platform
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from comparison.setup import congestion_control
from harness import KAFKA_VERSION, kernel_bytes, run
from suite.loads import LOADS, with_bench
from suite.plan import Test
from suite.site import Site


@dataclass(frozen=True)
class Result:
    broker: str
    load: str
    test: Test
    step: int
    records: int
    seconds: float | None
    records_per_second: float | None
    megabytes_per_second: float | None
    """Of values alone, so that both loads count the same bytes."""
    cpu_ns_per_record: float | None
    latency_ms: dict[str, float] | None


@dataclass
class Report:
    machine: dict[str, str]
    settings: dict[str, str]
    results: list[Result] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    is_finished: bool = False


def measure(site: Site, load: str, test: Test) -> Iterator[Result]:
    with site.topic(test.replicas) as topic:
        if test.producers == 0:
            with_bench(site, topic, replace(test, producers=1, consumers=0, acks="all"))
        writes = test.step_bytes if test.producers else 0
        for step in range(1, test.steps + 1):
            outcome, cpu = site.timed(lambda: LOADS[load](site, topic, test), writes)
            rate = outcome.records / outcome.seconds if outcome.seconds else None
            yield Result(
                broker=site.name,
                load=load,
                test=test,
                step=step,
                records=outcome.records,
                seconds=outcome.seconds,
                records_per_second=rate,
                megabytes_per_second=rate and rate * test.record_bytes / 1e6,
                cpu_ns_per_record=cpu and cpu * 1e9 / outcome.records,
                latency_ms=outcome.latency_ms,
            )


def memory_bytes() -> int:
    return kernel_bytes(Path("/proc/meminfo"), "MemTotal")


def describe_machine(binary: Path) -> dict[str, str]:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    dirty = {f"vm.{file.name}": file.read_text().strip() for file in Path("/proc/sys/vm").glob("dirty_*")}
    return {
        "date": time.strftime("%Y-%m-%d %H:%M %Z"),
        "processor": f"{os.cpu_count()} CPUs, {model[1] if model else platform.machine()}",
        "memory": f"{memory_bytes() / 2**30:.1f} GiB",
        "Linux": platform.release(),
        "congestion control": congestion_control(),
        "dirty pages": ", ".join(f"{name}={value}" for name, value in sorted(dirty.items())),
        "versions": f"{run([binary, '--version']).stdout.strip()}, Kafka {KAFKA_VERSION}",
    }
