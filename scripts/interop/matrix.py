"""Runs every check with every chosen client, and prints the table."""

import sys
from concurrent.futures import ThreadPoolExecutor

from harness import Cluster, HarnessError
from interop.catalog import Client
from interop.checks import CHECKS, Trial
from interop.logins import Logins

PASS, FAIL, LACKING, UNTRIED = "pass", "FAIL", "not offered", "not tried"
# Checks mostly wait for heartbeats, so several fit on a core.
AT_ONCE = 4


def outcome(cluster: Cluster, logins: Logins, client: Client, check: str) -> str:
    if check in client.lacks:
        return LACKING
    if check in client.untried:
        return UNTRIED
    try:
        with Trial(cluster, logins, client, check) as trial:
            CHECKS[check](trial)
    except (HarnessError, OSError, ValueError) as error:
        print(f"FAIL {client.name}, {check}: {error}", file=sys.stderr)
        return FAIL
    return PASS


def print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")


def run_matrix(cluster: Cluster, logins: Logins, clients: list[Client], checks: list[str]) -> list[str]:
    """Returns the outcome of every cell."""
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        cells = [
            [pool.submit(outcome, cluster, logins, client, check) for client in clients] for check in checks
        ]
        results = [[cell.result() for cell in row] for row in cells]
    finally:
        pool.shutdown(cancel_futures=True)
    heading = [["", *(each.name for each in clients)], ["version", *(each.version() for each in clients)]]
    print_table(heading + [[check, *row] for check, row in zip(checks, results, strict=True)])
    return [result for row in results for result in row]
