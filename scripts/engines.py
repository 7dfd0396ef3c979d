#!/usr/bin/env python3
"""Runs the examples of docs/engines.md on three nodes: plain, and with a broker and the job killed midway.

Each checks its own result. With no names it runs them all, and then the migration from Kafka.
"""

import argparse
import contextlib
import shutil
import sys
import time
from pathlib import Path

from confluent_kafka import KafkaException

import migration
import pipelines
from harness import Cluster, HarnessError, penstock_binary, run_script
from pipelines.stage import Stage


def perform(name: str, cluster: Cluster | str, kills: bool, logs: Path | None) -> tuple[object, float]:
    """One run's output, and its seconds without those for installing and for starting the cluster."""
    broker = cluster if isinstance(cluster, str) else cluster.nodes[0].name
    title = f"{name} on {broker}" + (" with kills" if kills else "")
    print(title, flush=True)
    with contextlib.ExitStack() as stack:
        if isinstance(cluster, Cluster):
            stack.enter_context(cluster)
        stage = stack.enter_context(Stage(cluster, kills=kills))
        if logs:
            stack.callback(keep_logs, stage, logs / title.replace(" ", "-"))
        began = time.monotonic()
        try:
            output = pipelines.load(name).run(stage)
        except (HarnessError, KafkaException) as error:
            tails = "".join(f"\n--- {job.name}\n{job.output()[-4000:]}" for job in stage.jobs)
            raise HarnessError(f"{title}: {error}{tails}") from None
        seconds = time.monotonic() - began
    print(f"  passed in {seconds:.1f} s", flush=True)
    return output, seconds


def keep_logs(stage: Stage, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for job in stage.jobs:
        shutil.copy(job.log_file, folder)
    for node_id, node in enumerate(stage.nodes, 1):
        shutil.copy(node.log_file, folder / f"node-{node_id}.log")


def run_example(name: str, options: argparse.Namespace) -> None:
    example = pipelines.load(name)
    example.install()
    if options.build:
        return
    for kills in [options.kills] if options.plain or options.kills or options.brokers else [False, True]:
        cluster = options.brokers or Cluster.of_penstock(binary=penstock_binary(release=options.kafka))
        output, seconds = perform(name, cluster, kills, options.logs)
        if options.kafka and example.COMPARED_WITH_KAFKA:
            kafka = Cluster.of_kafka({"min.insync.replicas": "2"})
            expected, kafka_seconds = perform(name, kafka, kills, options.logs)
            if not output or output != expected:
                raise HarnessError(f"{name} gave another output than on Kafka")
            print(f"{name}: the same output in {seconds:.1f} s, and on Kafka in {kafka_seconds:.1f} s")


def main() -> int:
    known = pipelines.names()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)}")
    runs = parser.add_mutually_exclusive_group()
    runs.add_argument("--plain", action="store_true", help="only the run without faults")
    runs.add_argument("--kills", action="store_true", help="only the run with kills")
    runs.add_argument("--build", action="store_true", help="no run: only fetch and compile, which lints")
    runs.add_argument("--brokers", metavar="HOST:PORT", help="the plain run, on a cluster of your own")
    parser.add_argument(
        "--kafka", action="store_true", help="run Flink and Streams on Kafka too, and compare"
    )
    parser.add_argument("--logs", type=Path, metavar="FOLDER", help="keep the jobs' and the nodes' logs here")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no example {unknown[0]}: choose from {', '.join(known)}")

    failed = []
    for name in options.names or known:
        try:
            run_example(name, options)
        except HarnessError as error:
            print(f"error: {error}", file=sys.stderr, flush=True)
            failed.append(name)
    if not (options.names or options.plain or options.build or options.brokers):
        print("the migration from Kafka", flush=True)
        migration.main()
    if failed:
        raise HarnessError(f"failed: {', '.join(failed)}")
    return 0


if __name__ == "__main__":
    run_script(main)
