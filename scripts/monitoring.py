#!/usr/bin/env python3
"""Checks the alert rules with promtool, and has a real Prometheus watch three nodes, of which one is killed.

It needs `prometheus` and `promtool`, which are in Debian's package `prometheus`.
"""

import contextlib
import http.client
import json
import shutil
import subprocess
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import (
    ROOT,
    Cluster,
    HarnessError,
    Penstock,
    free_port,
    penstock_binary,
    run,
    run_script,
    wait_until,
)

MONITORING = ROOT / "monitoring"
GROUP = 'bill"ing\\ {é}'
RECORDS, READ = 600, 150


def get(address: str, path: str) -> str:
    with contextlib.closing(http.client.HTTPConnection(address, timeout=30)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        if response.status != 200:
            raise ConnectionError(f"status {response.status} for {path}")
        return response.read().decode()


class Prometheus:
    def __init__(self, address: str) -> None:
        self.address = address

    def query(self, expression: str) -> list[Any]:
        """No series while Prometheus starts."""
        try:
            answer = get(self.address, "/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
        except ConnectionError:
            return []
        return list(json.loads(answer)["data"]["result"])

    def expect(self, expression: str, value: float) -> None:
        def values() -> list[float]:
            return [float(series["value"][1]) for series in self.query(expression)]

        try:
            wait_until(lambda: values() == [value], f"{expression} to be {value:g}", interval=0.2)
        except HarnessError as error:
            raise HarnessError(f"{error}; it is {values()}") from None
        print(f"ok: {expression} is {value:g}")


@contextlib.contextmanager
def watching(nodes: list[Penstock], folder: Path) -> Iterator[Prometheus]:
    """Runs the shipped configuration, with these nodes' ports and a quicker pace."""
    config = (MONITORING / "prometheus.yml").read_text().replace("15s", "1s")
    for node_id, node in enumerate(nodes, start=1):
        config = config.replace(f'"127.0.0.1:{node_id}9095"', f'"{node.http}"')
    (folder / "prometheus.yml").write_text(config)
    shutil.copy(MONITORING / "alerts.yml", folder)
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", f"--web.listen-address={address}"]
    with subprocess.Popen(["prometheus", *flags, "--log.level=error"], cwd=folder) as process:
        try:
            yield Prometheus(address)
        finally:
            process.kill()


def check_rules() -> None:
    run(["promtool", "check", "config", MONITORING / "prometheus.yml"])
    run(["promtool", "test", "rules", MONITORING / "alerts.test.yml"])
    print("ok: the rules are sound, and pass their tests")


def check_page(node: Penstock) -> None:
    """Two of kafka_exporter's names end in _sum, which promtool keeps for histograms."""
    linted = run(["promtool", "check", "metrics"], stdin=get(node.http, "/metrics"), check=False)
    known = ("kafka_consumergroup_lag_sum ", "kafka_consumergroup_current_offset_sum ")
    if faults := [line for line in linted.stderr.splitlines() if not line.startswith(known)]:
        raise HarnessError("promtool finds fault with the metrics:\n" + "\n".join(faults))


def fill(cluster: Cluster) -> None:
    def penstock(*words: str, stdin: str = "") -> None:
        run([penstock_binary(), *words, "--brokers", cluster.address], stdin=stdin)

    penstock("topic", "create", "orders", "--partitions", "3")
    penstock("group", "reset", GROUP, "--topic", "orders", "--to", "start")
    penstock("produce", "orders", stdin="order\n" * RECORDS)
    penstock("consume", "orders", "--group", GROUP, "--count", str(READ))


def expect_cluster(prometheus: Prometheus, nodes: int) -> None:
    of_group = f"consumergroup={json.dumps(GROUP, ensure_ascii=False)}"
    prometheus.expect("sum(up)", nodes)
    prometheus.expect('kafka_brokers{instance="penstock"}', nodes)
    prometheus.expect('sum(kafka_topic_partition_current_offset{topic="orders"})', RECORDS)
    prometheus.expect('sum(kafka_topic_partition_in_sync_replica{topic="orders"})', 3 * nodes)
    prometheus.expect(f"sum(kafka_consumergroup_lag{{{of_group}}})", RECORDS - READ)
    prometheus.expect(f"kafka_consumergroup_lag_sum{{{of_group}}}", RECORDS - READ)


def main() -> int:
    check_rules()
    with Cluster.of_penstock({"offsets.topic.num.partitions": "3"}, cores=1) as cluster:
        nodes = [node for node in cluster.nodes if isinstance(node, Penstock)]
        with watching(nodes, nodes[0].folder) as prometheus:
            fill(cluster)
            expect_cluster(prometheus, 3)
            prometheus.expect('sum(penstock_topic_received_records_total{topic="orders"})', RECORDS)
            latencies = 'sum by (le) (penstock_request_duration_seconds_bucket{request="Produce"})'
            prometheus.expect(f"histogram_quantile(0.99, {latencies}) > bool 0", 1)
            prometheus.expect('absent(ALERTS{severity="critical"})', 1)
            for node in nodes:
                check_page(node)

            [controller] = prometheus.query("penstock_controller == 1")
            next(node for node in nodes if node.http == controller["metric"]["instance"]).kill()
            expect_cluster(prometheus, 2)
            for alert in ("NodeUnreachable", "NodeDown", "PartitionsUnderReplicated"):
                prometheus.expect(f'ALERTS{{alertname="Penstock{alert}"}}', 1)
            prometheus.expect('absent(ALERTS{severity="critical"})', 1)
    return 0


if __name__ == "__main__":
    run_script(main)
