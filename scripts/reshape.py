#!/usr/bin/env python3
"""Reshapes three nodes of either broker with our commands and Kafka's tools, and reads the records back.

The steps build on each other.
"""

import argparse
import json
import signal
import subprocess
from collections.abc import Callable
from typing import Any

from check_commands import Shell
from harness import Cluster, run_script, run_tool, wait_until
from tools import expect, holds

SETTINGS = {"auto.leader.rebalance.enable": "false", "offsets.topic.num.partitions": "3"}
REASSIGN = "reassign.ReassignPartitionsCommand"
# Enough that a move of it outlasts the step that watches it under a throttle.
BULK = b"".join(b"%0999d\n" % number for number in range(20_000))
SMALL = b"".join(b"%d\n" % number for number in range(600))

Step = Callable[[Shell], None]
STEPS: list[Step] = []


def tool(shell: Shell, name: str, words: str) -> str:
    return run_tool(name, "--bootstrap-server", shell.address, *words.split()).stdout


def status(shell: Shell) -> Any:
    done = subprocess.run(shell.command("cluster status --json"), capture_output=True, timeout=120)
    shown = json.loads(done.stdout)
    expect(done.returncode, 1 if shown["problems"] else 0)
    return shown


def await_problems(shell: Shell, *wanted: str) -> None:
    wait_until(lambda: tuple(status(shell)["problems"]) == wanted, f"the problems {wanted}", interval=0.3)


def column(shell: Shell, topic: str, field: str) -> list[Any]:
    return [partition[field] for partition in shell.json(f"topic describe {topic}")[0]["partitions"]]


def await_column(shell: Shell, topic: str, field: str, wanted: list[Any]) -> None:
    wait_until(lambda: column(shell, topic, field) == wanted, f"{field} to be {wanted}", interval=0.3)


def await_throttles(shell: Shell, topic: str, count: int) -> None:
    def throttles() -> int:
        return sum("throttled" in name for name in shell.json(f"topic describe {topic}")[0]["settings"])

    wait_until(lambda: throttles() == count, f"{count} throttle settings", interval=0.3)


def plan_file(shell: Shell, topic: str, replicas: list[int]) -> str:
    path = shell.nodes[0].folder / "plan.json"
    partition = {"topic": topic, "partition": 0, "replicas": replicas}
    path.write_text(json.dumps({"version": 1, "partitions": [partition]}))
    return f"--reassignment-json-file {path}"


@STEPS.append
def a_new_cluster_is_healthy(shell: Shell) -> None:
    await_problems(shell)
    expect([node["id"] for node in status(shell)["nodes"]], [1, 2, 3])
    described = tool(shell, "MetadataQuorumCommand", "describe --status")
    holds(described, rf"^LeaderId:\s+{status(shell)['controller']}$", r'^CurrentVoters:.*"id": 3')


@STEPS.append
def balance_spreads_a_topic_and_raises_its_replication_factor(shell: Shell) -> None:
    tool(shell, "TopicCommand", "--create --topic skewed --replica-assignment 1,1,1,1,1,1")
    shell.ok("produce skewed", SMALL)
    expect(shell.json("cluster balance --dry-run")[0]["copies"], 4)
    expect(column(shell, "skewed", "replicas"), [[1]] * 6)
    holds(shell.ok("cluster balance -t skewed -r 2 --throttle 10MB").decode(), "^Moved 6 partitions")
    even = [(2, 4)] * 3
    wait_until(lambda: [(it["leaders"], it["replicas"]) for it in status(shell)["nodes"]] == even, "balance")
    await_throttles(shell, "skewed", 0)
    holds(shell.ok("cluster balance").decode(), "^No partition needs to move")
    shell.fails("cluster balance -t skewed -r 4", "the cluster has 3 nodes")


@STEPS.append
def a_throttled_move_outlives_its_command_and_is_cancelled(shell: Shell) -> None:
    tool(shell, "TopicCommand", "--create --topic bulk --replica-assignment 1")
    shell.ok("produce bulk", BULK)
    with shell.spawned("cluster balance -t bulk -r 2 --throttle 10kB") as command:
        assert command.stderr
        holds(command.stderr.readline().decode(), r"^0 of 1 moved, \d+\.\d MB left")
        command.send_signal(signal.SIGINT)
        holds(command.communicate(timeout=60)[1].decode(), "the moves go on")
    expect((status(shell)["moving"], status(shell)["problems"]), (1, []))
    shell.fails("cluster balance", "1 move still under way")
    expect(shell.json("cluster cancel"), [{"cancelled": 1}])
    await_column(shell, "bulk", "replicas", [[1]])
    await_throttles(shell, "bulk", 0)


@STEPS.append
def kafkas_tool_moves_under_a_throttle_and_lifts_it(shell: Shell) -> None:
    plan = plan_file(shell, "bulk", [2, 3])
    holds(tool(shell, REASSIGN, f"{plan} --execute --throttle 10000"), "Successfully started")
    holds(tool(shell, REASSIGN, "--list"), "bulk-0: replicas: 2,3,1. adding: 2,3. removing: 1.")
    holds(tool(shell, REASSIGN, f"{plan} --verify"), "still in progress")
    await_throttles(shell, "bulk", 2)
    tool(shell, REASSIGN, f"{plan} --execute --additional --throttle 100000000")
    await_column(shell, "bulk", "replicas", [[2, 3]])
    holds(tool(shell, REASSIGN, f"{plan} --verify"), "is completed", "Clearing broker-level throttles")
    await_throttles(shell, "bulk", 0)


@STEPS.append
def a_stopped_node_shows_and_gets_its_leadership_back_on_request(shell: Shell) -> None:
    shell.nodes[1].stop()
    await_problems(shell, "node 2 is down", "5 under-replicated partitions")
    shell.fails("cluster balance", "node 2 is down")
    shell.nodes[1].start()
    await_problems(shell)
    expect(column(shell, "bulk", "leader"), [3])
    elect = "--election-type preferred --all-topic-partitions"
    holds(tool(shell, "LeaderElectionCommand", elect), "Successfully completed.*bulk-0")
    await_column(shell, "bulk", "leader", [2])


@STEPS.append
def an_offline_partition_is_elected_uncleanly_on_request(shell: Shell) -> None:
    shell.nodes[2].stop()
    await_column(shell, "bulk", "in_sync", [[2]])
    shell.nodes[1].kill()
    shell.nodes[2].start()
    wait_until(lambda: any(it["topic"] == "bulk" for it in status(shell)["offline"]), "an offline partition")
    shell.fails("cluster retire 2", "is offline")
    elect = "--election-type unclean --topic bulk --partition 0"
    holds(tool(shell, "LeaderElectionCommand", elect), "Successfully completed.*bulk-0")
    await_column(shell, "bulk", "leader", [3])
    shell.nodes[1].start()
    await_problems(shell)


@STEPS.append
def a_node_is_retired(shell: Shell) -> None:
    shell.ok("topic create wide -p 3 -r 3")
    shell.fails("cluster retire 3", "--shrink")
    shell.fails("cluster retire 9", "there is no node 9")
    holds(shell.ok("cluster retire 3 --shrink").decode(), "^Retired node 3")
    wait_until(lambda: [node["id"] for node in status(shell)["nodes"]] == [1, 2], "node 3 to be gone")
    await_problems(shell)


@STEPS.append
def every_record_is_still_there(shell: Shell) -> None:
    expect(sorted(shell.ok("consume skewed").split()), sorted(SMALL.split()))
    assert shell.ok("consume bulk") == BULK


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("broker", choices=["penstock", "kafka"], nargs="?", default="penstock")
    is_kafka = parser.parse_args().broker == "kafka"
    with Cluster.of_kafka(SETTINGS) if is_kafka else Cluster.of_penstock(SETTINGS) as cluster:
        for step in STEPS:
            step(Shell(cluster))
            print("ok:", step.__name__.replace("_", " "), flush=True)
    return 0


if __name__ == "__main__":
    run_script(main)
