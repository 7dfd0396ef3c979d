"""Installs the clients and builds their drivers, in the harness's cache."""

import functools
import shutil
import sys
from pathlib import Path

from harness import ROOT, newest_java, run
from harness.cache import cached
from harness.kafka import COMMON_FLAGS, TOOL_FLAGS

DRIVERS = Path(__file__).parent / "drivers"
GO = DRIVERS / "go"
JAVA_RELEASES = ("4.4.0", "2.8.2")
TIMEOUT = 900

Program = list[str | Path]


def python_script(name: str, *packages: Path) -> Program:
    path = ":".join(map(str, [ROOT / "scripts", *packages]))
    return ["env", f"PYTHONPATH={path}", sys.executable, "-m", f"interop.drivers.python.{name}_driver"]


@functools.cache
def python(name: str) -> Program:
    requirements = DRIVERS / "python" / "requirements.txt"
    pip: Program = [sys.executable, "-m", "pip", "install", "--requirement", requirements, "--target"]
    packages = cached(
        f"python-{sys.version_info.minor}",
        [requirements],
        lambda folder: run([*pip, folder], timeout=TIMEOUT),
    )
    return python_script(name, packages)


def node_project(*, linters: bool) -> Path:
    sources = [path for path in (DRIVERS / "node").iterdir() if path.is_file()]
    sources += [ROOT / "src" / "console" / "assets" / "console.js"] if linters else []

    def build(folder: Path) -> None:
        for source in sources:
            shutil.copy(source, folder)
        flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--include=dev" if linters else "--omit=dev"]
        run(["npm", "install", "--prefix", folder, *flags], timeout=TIMEOUT)

    return cached("node-linters" if linters else "node", sources, build)


@functools.cache
def node() -> Program:
    return ["node", node_project(linters=False) / "driver.js"]


def go_binary(name: str, verb: list[str], package: str) -> Path:
    def build(folder: Path) -> None:
        run(["go", "-C", GO, *verb, "-o", folder / name, package], timeout=TIMEOUT)

    return cached(name, [GO / "go.mod", *GO.rglob("*.go")], build) / name


@functools.cache
def go(name: str) -> Program:
    return [go_binary(name, ["build"], f"./{name}")]


@functools.cache
def java(release: str) -> Program:
    """Compiling treats every warning as an error, so it is the Java linter too."""
    pom = DRIVERS / "java" / "pom.xml"
    sources = [pom.parent / "Driver.java", pom.parent / release.rpartition(".")[0] / "Dialect.java"]
    # The logins of old releases use a call that Java 23 has turned off.
    runtime = newest_java() if release == JAVA_RELEASES[0] else newest_java(below=23)

    def build(folder: Path) -> None:
        goal = ["dependency:copy-dependencies", f"-Dkafka.version={release}", f"-DoutputDirectory={folder}"]
        run(["mvn", "--batch-mode", "--quiet", "--file", shutil.copy(pom, folder), *goal], timeout=TIMEOUT)
        javac = runtime.with_name("javac")
        run([javac, "-Xlint:all", "-Werror", "-cp", f"{folder}/*", "-d", folder, *sources])

    folder = cached(f"java-{release}", [pom, *sources], build)
    flags = [*TOOL_FLAGS, *COMMON_FLAGS, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    # The codecs unpack native libraries, which a killed JVM leaves behind.
    return [runtime, *flags, f"-Djava.io.tmpdir={folder}", "-cp", f"{folder}:{folder}/*", "Driver"]
