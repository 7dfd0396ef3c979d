"""Runs all tests of franz-go's `kgo` package against both brokers, and prints where they differ."""

import re
import sys
from collections import Counter

from harness import Cluster, penstock_binary, run
from harness.kafka import KAFKA_VERSION
from harness.security import ACLS, KAFKA, PASSWORD, protocol_map
from interop.etl import etl_binary, run_tests
from interop.matrix import FAIL, PASS, print_table

# For each ETL test. `etl` and `txn-etl` run those with all of their 500,000.
RECORDS = 20_000
USER = "kgo"
SETTINGS = {
    **ACLS,
    **protocol_map(SCRAM="SASL_PLAINTEXT"),
    "listener.name.scram.sasl.enabled.mechanisms": "SCRAM-SHA-256",
    "listener.name.scram.scram-sha-256.sasl.jaas.config": f"{KAFKA}.scram.ScramLoginModule required;",
    # As in franz-go's own CI.
    "group.share.delivery.count.limit": "10",
    "share.coordinator.state.topic.num.partitions": "5",
}
# These skip themselves where a broker does not advertise share groups.
NOT_BUILT = re.compile("Share")
ABSENT = "did not end"


def output_on(cluster: Cluster, pattern: str) -> str:
    with cluster:
        create = ["user", "create", USER, "--new-password-file=/dev/stdin", f"--brokers={cluster.address}"]
        run([penstock_binary(), *create], stdin=PASSWORD)
        done = run_tests(
            pattern,
            cluster.address,
            len(cluster.nodes),
            # So many tests run at once, most of which wait.
            GOMAXPROCS="4",
            KGO_TEST_RECORDS=str(RECORDS),
            KGO_TEST_SCRAM=f"{USER}:{PASSWORD}",
            KGO_TEST_SCRAM_SEEDS=cluster.nodes[0].addresses["SCRAM"],
        )
    return done.stdout + done.stderr


def verdicts(output: str) -> dict[str, str]:
    """Of each test and subtest that began."""
    ended = {name: verdict for verdict, name in re.findall(r"^ *--- (PASS|FAIL|SKIP): (\S+)", output, re.M)}
    return {name: ended.get(name, ABSENT) for name in re.findall(r"^=== RUN +(\S+)", output, re.M)}


def run_kgo(size: int, pattern: str) -> list[str]:
    """Returns an outcome for each test. The reference is one Kafka node, whose output is kept."""
    kept, latest = (etl_binary().with_name(name) for name in (f"kafka-{KAFKA_VERSION}.log", "penstock.log"))
    if not kept.exists():
        kept.write_text(output_on(Cluster.of_kafka(SETTINGS, size=1), ""))
    latest.write_text(output_on(Cluster.of_penstock(SETTINGS, size=size), pattern))
    print(f"The outputs are in {kept} and {latest}", file=sys.stderr)
    kafka, penstock = verdicts(kept.read_text()), verdicts(latest.read_text())
    rows, results = [], []
    for name in sorted(penstock if pattern else kafka | penstock):
        theirs, ours = kafka.get(name, ABSENT), penstock.get(name, ABSENT)
        is_unbuilt = bool(NOT_BUILT.search(name)) and penstock.get(name.partition("/")[0]) == "SKIP"
        is_good = ours == "PASS" or theirs == ours == "SKIP" or is_unbuilt
        results.append(PASS if is_good else FAIL)
        if theirs != ours or not is_good:
            rows.append([name, theirs, "not built" if is_unbuilt else ours])
    print_table([["", "Kafka", "Penstock"], *rows])
    for broker, each in {"Kafka": kafka, "Penstock": penstock}.items():
        print(
            f"{broker}:", ", ".join(f"{count} {verdict}" for verdict, count in Counter(each.values()).items())
        )
    return results or [FAIL]
