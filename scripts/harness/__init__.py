"""Runs real brokers for the scripts: Penstock, and Apache Kafka as the reference.

    with Kafka() as kafka, Penstock() as penstock:
        run_tool("TopicCommand", "--bootstrap-server", penstock.address, "--list")

Brokers listen on free loopback ports, and leave no process and no file behind. Wrap a script's entry point in
`run_script` so that this also holds when it is interrupted.

| Variable | Meaning |
| --- | --- |
| `HARNESS_CACHE` | where Kafka is installed and brokers keep their data; `target/harness` by default |
| `HARNESS_PENSTOCK` | a `penstock` binary to use instead of building one |
"""

from harness.broker import Broker, free_port
from harness.cluster import Cluster
from harness.kafka import KAFKA_VERSION, Kafka, kafka_classpath, newest_java, run_tool, tool_command
from harness.penstock import Penstock, penstock_binary
from harness.script import CACHE, ROOT, HarnessError, kernel_bytes, pinned, run, run_script, wait_until

__all__ = [
    "CACHE",
    "KAFKA_VERSION",
    "ROOT",
    "Broker",
    "Cluster",
    "HarnessError",
    "Kafka",
    "Penstock",
    "free_port",
    "kafka_classpath",
    "kernel_bytes",
    "newest_java",
    "penstock_binary",
    "pinned",
    "run",
    "run_script",
    "run_tool",
    "tool_command",
    "wait_until",
]
