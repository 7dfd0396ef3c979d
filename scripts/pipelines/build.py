"""Builds the examples with Maven, in the harness's cache, and runs them on a small JVM."""

import functools
import shutil
from collections.abc import Sequence
from pathlib import Path

from harness import ROOT, newest_java, run
from harness.cache import cached
from harness.kafka import COMMON_FLAGS, TOOL_FLAGS

EXAMPLES = ROOT / "examples"
INSTALL_TIMEOUT = 1800
SIMPLE_LOG = ["-Dorg.slf4j.simpleLogger.showDateTime=true"]


@functools.cache
def classpath(example: str) -> str:
    """The example's classes and their dependencies. A warning fails the build: it is the linter too."""
    parent, source = EXAMPLES / "pom.xml", EXAMPLES / example

    def build(folder: Path) -> None:
        shutil.copy(parent, folder)
        project = shutil.copytree(source, folder / example, ignore=shutil.ignore_patterns("target"))
        run(["mvn", "--batch-mode", "--quiet", "--file", project, "compile"], timeout=INSTALL_TIMEOUT)

    files = [parent, source / "pom.xml", *(path for path in source.glob("src/**/*") if path.is_file())]
    target = cached(f"example-{example}", files, build) / example / "target"
    return f"{target}/classes:{target}/dependency/*"


def java(example: str, main: str, *arguments: str | Path, flags: Sequence[str] = ()) -> list[str | Path]:
    """The command for a `Job`."""
    # Engines unpack native libraries, which a killed JVM leaves behind. A job runs in the stage's folder.
    shared = [*TOOL_FLAGS, *COMMON_FLAGS, "-Djava.io.tmpdir=."]
    return [newest_java(), *shared, *flags, "-cp", classpath(example), main, *arguments]
