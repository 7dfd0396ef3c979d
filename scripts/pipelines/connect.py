"""Kafka Connect on two workers: a file goes into a topic exactly once, and out to a file at least once."""

import json
import urllib.request
from typing import Any

from harness import free_port
from harness.broker import DIRECT, LOOPBACK
from pipelines.build import SIMPLE_LOG, classpath, java
from pipelines.job import Job
from pipelines.stage import Input, Stage, append_lines

COMPARED_WITH_KAFKA = False
MAIN = "org.apache.kafka.connect.cli.ConnectDistributed"
# The size of a burst of input.
PART = 5000
LINES = [f"line {number}" for number in range(5 * PART)]


def install() -> object:
    return classpath("connect")


def call(worker: str, path: str, body: bytes | None = None) -> Any:
    """Puts the body, or gets. Gives None while the workers start or rebalance, and refuse requests."""
    request = urllib.request.Request(f"http://{worker}/{path}", body, method="PUT" if body else "GET")
    request.add_header("Content-Type", "application/json")
    try:
        with DIRECT.open(request, timeout=100) as reply:
            return json.load(reply)
    except OSError:
        return None


def start_worker(stage: Stage) -> tuple[str, Job]:
    port = free_port()
    settings = stage.configure("connect/worker.properties", PORT=str(port))
    command = java("connect", MAIN, settings.rename(settings.with_stem(f"worker-{port}")), flags=SIMPLE_LOG)
    return f"{LOOPBACK}:{port}", stage.start(f"worker-{port}", command)


def run(stage: Stage) -> object:
    source = Input(LINES, lambda lines: append_lines(stage.folder / "input.txt", lines))
    sink, topic = stage.folder / "output.txt", f"{stage.prefix}lines"
    sink.touch()

    def copied() -> list[str]:
        return sink.read_text().splitlines()

    def await_copy(count: int) -> None:
        stage.wait(lambda: set(copied()) >= set(LINES[:count]), f"{count} lines in the sink's file")

    def create(connector: str) -> None:
        path = f"connectors/{stage.prefix}{connector}/config"
        body = stage.configure(f"connect/{connector}.json").read_bytes()
        stage.wait(lambda: call(first, path, body) is not None, f"the {connector} to be accepted")

    def worker_of(connector: str, asked: str) -> str | None:
        tasks = (call(asked, f"connectors/{stage.prefix}{connector}/status") or {}).get("tasks", [])
        return next((task["worker_id"] for task in tasks if task["state"] == "RUNNING"), None)

    def kill_worker_of(connector: str) -> Job:
        await_copy(source.fed + 1)
        stage.wait(lambda: all(call(each, "health") for each in workers), "both workers")
        stage.wait(lambda: worker_of(connector, first) is not None, f"the {connector} to run")
        job = workers[str(worker_of(connector, first))]
        fed = source.feed(PART)
        job.kill()
        stage.check_midway(len(set(copied())), fed, f"lines, for the {connector}'s worker")
        return job

    workers = dict(start_worker(stage) for _ in range(2))
    first = next(iter(workers))
    stage.wait(lambda: all(call(each, "health") for each in workers), "both workers")
    source.feed(PART)
    create("source")
    stage.wait(lambda: bool(stage.read(topic)), "the source to make its topic")
    create("sink")
    await_copy(PART)
    if stage.kills:
        with source.trickling():
            await_copy(PART + 1)
            with stage.killed(stage.coordinator(f"{stage.prefix}connect")):
                job = kill_worker_of("source")
                await_copy(source.fed + 1)
            job.start()
            kill_worker_of("sink")
    await_copy(source.feed())
    for job in workers.values():
        job.stop()

    in_topic = sorted(str(record.value) for record in stage.read(topic))
    stage.check(in_topic == sorted(LINES), f"each of {len(LINES)} lines is in the topic once")
    repeated = len(copied()) - len(LINES)
    is_right = set(copied()) == set(LINES) and (stage.kills or not repeated)
    stage.check(is_right, f"each is in the sink's file, with {repeated} repeats")
    return in_topic
