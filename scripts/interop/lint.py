"""Runs the usual linters on the drivers and the console's script. Python is linted with the other scripts."""

import sys
from collections.abc import Callable

from campaign.clients import java_clients
from harness import HarnessError, run
from interop.install import GO, JAVA_RELEASES, TIMEOUT, java, node_project
from interop.matrix import FAIL, PASS


def gofmt() -> None:
    if difference := run(["gofmt", "-d", GO]).stdout:
        raise HarnessError(difference)


def node_tool(name: str) -> None:
    project = node_project(linters=True)
    run(["env", "--chdir", project, project / "node_modules" / ".bin" / name])


LINTERS: dict[str, Callable[[], object]] = {
    "gofmt": gofmt,
    "go vet": lambda: run(["go", "-C", GO, "vet", "./..."], timeout=TIMEOUT),
    "eslint": lambda: node_tool("eslint"),
    "tsc": lambda: node_tool("tsc"),
    "javac": lambda: [java_clients(), *map(java, JAVA_RELEASES)],
}


def run_linters() -> list[str]:
    results = []
    for name, linter in LINTERS.items():
        try:
            linter()
            results.append(PASS)
        except HarnessError as error:
            print(error, file=sys.stderr)
            results.append(FAIL)
        print(f"{results[-1]}: {name}", flush=True)
    return results
