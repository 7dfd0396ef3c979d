#!/usr/bin/env python3
"""Installs real Kafka clients, and has each produce, consume in a group, rebalance, commit and administer."""

import argparse
import contextlib

from harness import Cluster, Penstock, penstock_binary, run_script
from harness.security import Authority, Issuer, secured
from interop.catalog import CLIENTS
from interop.checks import CHECKS
from interop.etl import etl_binary, run_etl
from interop.kgo import run_kgo
from interop.lint import run_linters
from interop.logins import Logins
from interop.matrix import FAIL, PASS, run_matrix

NAMES = [client.name for client in CLIENTS]
SUITES = ["etl", "txn-etl", "kgo"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "names",
        nargs="*",
        default=[],
        metavar="NAME",
        help=f"any of {', '.join(NAMES)} (by default all), or franz-go's own tests: {', '.join(SUITES)}",
    )
    what.add_argument("--quick", action="store_true", help="only the clients that install and run quickly")
    what.add_argument("--lint", action="store_true", help="lint the Go, JavaScript and Java drivers instead")
    parser.add_argument("--broker", choices=["penstock", "kafka"], default="penstock")
    parser.add_argument("--cluster", action="store_true", help="on three nodes")
    parser.add_argument("--check", action="append", choices=CHECKS, metavar="ROW", help="only this row")
    parser.add_argument("--run", default="", metavar="REGEX", help="only these tests of kgo, on Penstock")
    options = parser.parse_args()
    if unknown := set(options.names) - {*NAMES, *SUITES}:
        parser.error(f"no client is called {min(unknown)!r}: choose from {', '.join(NAMES + SUITES)}")
    return options


def run_clients(options: argparse.Namespace) -> list[str]:
    names = options.names or [client.name for client in CLIENTS if client.quick or not options.quick]
    clients = [client for client in CLIENTS if client.name in names]
    # All is installed first, so that no compiler competes with a check.
    penstock_binary()
    for client in clients:
        client.version()
        client.program()
    if set(SUITES) & set(names):
        etl_binary()
    with contextlib.ExitStack() as stack:
        authority = Authority()
        issuer = stack.enter_context(Issuer(authority))
        settings, flags = secured(authority, issuer), ("-Xmx512m", issuer.jvm_flag)
        size = 3 if options.cluster else 1
        if options.broker == "kafka":
            cluster = Cluster.of_kafka(settings, size=size, jvm_flags=flags)
        else:
            cluster = Cluster.of_penstock(settings) if options.cluster else Cluster([Penstock(settings)])
        stack.enter_context(cluster)
        checks = [check for check in CHECKS if check in (options.check or CHECKS)]
        results = run_matrix(cluster, Logins(authority, issuer), clients, checks) if clients else []
        results += run_etl("TestGroupETL", cluster.address, size) if "etl" in names else []
        for node in cluster.nodes if FAIL in results else []:
            print(f"The end of the output of {node.address}:\n{node.output()[-2000:]}")
    if "txn-etl" in names:
        with Cluster.of_kafka() if options.broker == "kafka" else Cluster.of_penstock() as cluster:
            results += run_etl("TestTxnEtl", cluster.address, 3)
    if "kgo" in names:
        results += run_kgo(size, options.run)
    return results


def main() -> int:
    options = parse()
    results = run_linters() if options.lint else run_clients(options)
    print(f"{results.count(PASS)} passed, {results.count(FAIL)} failed")
    return int(FAIL in results)


if __name__ == "__main__":
    run_script(main)
