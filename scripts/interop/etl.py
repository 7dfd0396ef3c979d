"""Runs franz-go's own ETL tests: chains of groups whose members come and go, under each balancer."""

import os
import re
import subprocess
import sys
from pathlib import Path

from harness import run
from interop.install import GO, Program, go_binary
from interop.matrix import FAIL, PASS, print_table

PACKAGE = "github.com/twmb/franz-go/pkg/kgo"
SUBTESTS = (
    "range",
    "cooperative-sticky",
    "range/848",
    "sticky/848",
    "cooperative-sticky/static",
    "sticky/848/static",
)
# After a commit is refused for a stale member epoch, a subtest logs this, checks nothing, and passes.
HIDDEN_SKIP = "skipping validation"
TIMEOUT = 1200


def etl_binary() -> Path:
    return go_binary("franz-go-tests", ["test", "-c", "-vet=off"], PACKAGE)


def run_tests(pattern: str, address: str, replicas: int, **more: str) -> subprocess.CompletedProcess[str]:
    """Runs the tests of `kgo` that match. `more` are further variables."""
    # Other variables would shrink the test, or send it to other brokers.
    unset = [f"--unset={name}" for name in os.environ if name.startswith("KGO_")]
    variables = {"KGO_SEEDS": address, "KGO_TEST_RF": str(replicas), "KGO_LOG_LEVEL": "none"} | more
    flags = [f"-test.run={pattern}", "-test.v", f"-test.timeout={TIMEOUT}s"]
    # As under `go test`: one test reads the package's source.
    folder = run(["go", "-C", GO, "list", "-f", "{{.Dir}}", PACKAGE]).stdout.strip()
    command: Program = ["env", "-C", folder, *unset, *map("=".join, variables.items()), etl_binary(), *flags]
    return run(command, timeout=TIMEOUT + 60, check=False)


def run_etl(test: str, address: str, replicas: int) -> list[str]:
    """Returns the outcome of each subtest, of the whole, and of the search for a hidden skip."""
    done = run_tests(f"^{test}$", address, replicas)
    passed = set(re.findall(r"--- PASS: (\S+)", done.stdout))
    verdicts = {f"{test}/{name}": f"{test}/{name}" in passed for name in SUBTESTS}
    verdicts[test] = test in passed and done.returncode == 0
    verdicts["nothing skipped"] = "--- SKIP" not in done.stdout and HIDDEN_SKIP not in done.stdout
    if not all(verdicts.values()):
        print(done.stdout[-10_000:], done.stderr[:5000], file=sys.stderr)
    results = {name: PASS if good else FAIL for name, good in verdicts.items()}
    print_table([["", "franz-go"], *map(list, results.items())])
    return list(results.values())
