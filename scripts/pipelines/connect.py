"""Kafka Connect on two workers: a file goes into a topic exactly once, and out to a file at least once."""

import json
import urllib.request
from typing import Any

from harness import free_port
from harness.broker import LOOPBACK
from pipelines.build import SIMPLE_LOG, classpath, java
from pipelines.job import Job
from pipelines.stage import Stage

COMPARED_WITH_KAFKA = False
MAIN = "org.apache.kafka.connect.cli.ConnectDistributed"
# The input comes in five parts of this size.
PART = 5000
LINES = [f"line {number}" for number in range(5 * PART)]


def install() -> object:
    return classpath("connect")


def call(worker: str, path: str, body: bytes | None = None) -> Any:
    """Puts the body, or gets. Gives None while the workers start or rebalance, and refuse requests."""
    request = urllib.request.Request(f"http://{worker}/{path}", body, method="PUT" if body else "GET")
    request.add_header("Content-Type", "application/json")
    try:
        with urllib.request.urlopen(request, timeout=100) as reply:
            return json.load(reply)
    except OSError:
        return None


def start_worker(stage: Stage) -> tuple[str, Job]:
    port = free_port()
    settings = stage.configure("connect/worker.properties", PORT=str(port))
    command = java("connect", MAIN, settings.rename(settings.with_stem(f"worker-{port}")), flags=SIMPLE_LOG)
    return f"{LOOPBACK}:{port}", stage.start(f"worker-{port}", command)


def run(stage: Stage) -> object:
    source, sink, topic = stage.folder / "input.txt", stage.folder / "output.txt", f"{stage.prefix}lines"
    sink.touch()

    def feed(part: int) -> None:
        with source.open("a") as file:
            file.writelines(f"{line}\n" for line in LINES[(part - 1) * PART : part * PART])

    def copied() -> list[str]:
        return sink.read_text().splitlines()

    def await_copy(parts: int) -> None:
        stage.wait(
            lambda: set(copied()) >= set(LINES[: parts * PART]), f"{parts * PART} lines in the sink's file"
        )

    def create(connector: str) -> None:
        path = f"connectors/{stage.prefix}{connector}/config"
        body = stage.configure(f"connect/{connector}.json").read_bytes()
        stage.wait(lambda: call(first, path, body) is not None, f"the {connector} to be accepted")

    def worker_of(connector: str, asked: str) -> str | None:
        tasks = (call(asked, f"connectors/{stage.prefix}{connector}/status") or {}).get("tasks", [])
        return next((task["worker_id"] for task in tasks if task["state"] == "RUNNING"), None)

    def kill_worker_of(connector: str, part: int) -> Job:
        """Kills it as soon as the part starts to arrive."""
        stage.wait(lambda: all(call(each, "health") for each in workers), "both workers")
        stage.wait(lambda: worker_of(connector, first) is not None, f"the {connector} to run")
        job, before = workers[str(worker_of(connector, first))], sink.stat().st_size
        feed(part)
        stage.wait(lambda: sink.stat().st_size > before, "the copy to go on", interval=0.002)
        job.kill()
        stage.check_midway(len(set(copied())), len(LINES), f"lines, for the {connector}'s worker")
        return job

    workers = dict(start_worker(stage) for _ in range(2))
    first = next(iter(workers))
    stage.wait(lambda: all(call(each, "health") for each in workers), "both workers")
    feed(1)
    create("source")
    stage.wait(lambda: bool(stage.read(topic)), "the source to make its topic")
    create("sink")
    await_copy(1)
    if stage.kills:
        with stage.killed(stage.coordinator(f"{stage.prefix}connect")):
            job = kill_worker_of("source", 2)
            feed(3)
            await_copy(3)
        job.start()
        kill_worker_of("sink", 4)
    else:
        for part in (2, 3, 4):
            feed(part)
    feed(5)
    await_copy(5)
    for job in workers.values():
        job.stop()

    in_topic = sorted(str(record.value) for record in stage.read(topic))
    stage.check(in_topic == sorted(LINES), f"each of {len(LINES)} lines is in the topic once")
    repeated = len(copied()) - len(LINES)
    is_right = set(copied()) == set(LINES) and (stage.kills or not repeated)
    stage.check(is_right, f"each is in the sink's file, with {repeated} repeats")
    return in_topic
