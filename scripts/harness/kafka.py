"""Apache Kafka from Maven Central: a broker of one node, and the command-line tools."""

import base64
import fcntl
import functools
import os
import re
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.broker import LOOPBACK, Broker, free_port
from harness.script import CACHE, HarnessError, run

KAFKA_VERSION = "4.4.0"
MIRROR_MAKER_VERSION = "4.3.0"
OLDEST_JAVA = 17

Artifact = tuple[str, str, str]
# Without a logging back end, a broker that cannot start does not say why.
LOGGING = ("org.apache.logging.log4j", "log4j-slf4j-impl", "2.25.5")
ARTIFACTS = [
    ("org.apache.kafka", "kafka_2.13", KAFKA_VERSION),
    ("org.apache.kafka", "kafka-tools", KAFKA_VERSION),
    LOGGING,
]

# The flags of Kafka's own start script.
BROKER_FLAGS = [
    "-server",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
    "-Djava.awt.headless=true",
]
# Tools are short-lived, so they start faster without the optimising compiler.
TOOL_FLAGS = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
# The codecs load native libraries, which new JDKs warn about.
COMMON_FLAGS = ["--enable-native-access=ALL-UNNAMED"]


@functools.cache
def newest_java(below: int = 1000) -> Path:
    """The `java` of the newest JDK in JAVA_HOME, on the PATH or under /usr/lib/jvm.

    One from release `below` on is taken only if there is no other.
    """
    homes = list(Path("/usr/lib/jvm").glob("*"))
    if home := os.environ.get("JAVA_HOME"):
        homes.append(Path(home))
    if on_path := shutil.which("java"):
        homes.append(Path(on_path).resolve().parents[1])
    found = ((_java_version(home), home) for home in homes)
    version, newest = max(found, key=lambda each: (OLDEST_JAVA <= each[0] < below, each), default=(0, Path()))
    if version < OLDEST_JAVA:
        raise HarnessError(f"Kafka needs Java {OLDEST_JAVA} or later: install a JDK, or set JAVA_HOME")
    return newest / "bin" / "java"


def _java_version(home: Path) -> int:
    release = home / "release"
    found = re.search(r'^JAVA_VERSION="(\d+)', release.read_text(), re.M) if release.is_file() else None
    return int(found[1]) if found else 0


@functools.cache
def kafka_classpath() -> str:
    """The class path of Kafka's broker, clients and tools. The first call on a machine downloads them."""
    return _classpath(f"kafka-{KAFKA_VERSION}", ARTIFACTS)


@functools.cache
def client_classpath() -> str:
    """Only the client and a plain logger, which start in a fraction of the time."""
    artifacts = [
        ("org.apache.kafka", "kafka-clients", KAFKA_VERSION),
        ("org.slf4j", "slf4j-simple", "1.7.36"),
    ]
    return _classpath(f"kafka-client-{KAFKA_VERSION}", artifacts)


@functools.cache
def mirror_maker_classpath() -> str:
    return _classpath(
        f"mirror-maker-{MIRROR_MAKER_VERSION}",
        [("org.apache.kafka", "connect-mirror", MIRROR_MAKER_VERSION), LOGGING],
    )


def _classpath(name: str, artifacts: list[Artifact]) -> str:
    libs = CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not libs.is_dir():
            _install(libs, artifacts)
    return f"{libs}/*"


def _install(libs: Path, artifacts: list[Artifact]) -> None:
    dependencies = "".join(
        f"<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId>"
        f"<version>{version}</version></dependency>"
        for group, name, version in artifacts
    )
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        pom, jars = Path(scratch, "pom.xml"), Path(scratch, "jars")
        pom.write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>penstock</groupId>"
            "<artifactId>harness</artifactId><version>1</version>"
            f"<dependencies>{dependencies}</dependencies></project>"
        )
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={jars}"]
        run(["mvn", "--batch-mode", "--quiet", "--file", pom, *goal], timeout=900)
        # Renamed last, so that an interrupted download is never taken for an installation.
        jars.rename(libs)


def tool_command(tool: str, *arguments: str | Path) -> list[str | Path]:
    """The command for a class under org.apache.kafka.tools, or for one given with its whole package."""
    whole = tool.startswith(("org.", "kafka."))
    main_class = tool if whole else f"org.apache.kafka.tools.{tool}"
    return [newest_java(), *TOOL_FLAGS, *COMMON_FLAGS, "-cp", kafka_classpath(), main_class, *arguments]


def load_command(tool: str, *arguments: str) -> list[str | Path]:
    """As `tool_command`, for one that makes load, and so needs the optimising compiler."""
    # The locale fixes how numbers are printed.
    flags = ["-Xmx512m", "-Duser.language=en", "-Duser.country=US", *COMMON_FLAGS]
    return [newest_java(), *flags, "-cp", kafka_classpath(), f"org.apache.kafka.tools.{tool}", *arguments]


def run_tool(
    tool: str, *arguments: str | Path, stdin: str = "", timeout: float = 300, check: bool = True
) -> subprocess.CompletedProcess[str]:
    """Runs one of Kafka's tools, such as "TopicCommand" or "consumer.ConsoleConsumer"."""
    return run(tool_command(tool, *arguments), stdin=stdin, timeout=timeout, check=check)


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


class Kafka(Broker):
    """One node that is both broker and controller. `settings` are those of a server.properties."""

    name = "kafka"

    def __init__(
        self,
        settings: Mapping[str, str] | None = None,
        *,
        cpus: Sequence[int] = (),
        parent: Path | None = None,
        jvm_flags: tuple[str, ...] = ("-Xmx512m",),
    ) -> None:
        super().__init__(settings, cpus, parent)
        self.jvm_flags = jvm_flags
        self.cluster_id = new_cluster_id()
        self.controller = f"{LOOPBACK}:{free_port()}"

    def prepare(self) -> list[str | Path]:
        settings = {
            "node.id": "1",
            "process.roles": "broker,controller",
            "listeners": f"{self.listeners},CONTROLLER://{self.controller}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{self.controller}",
            "log.dirs": str(self.data_dir),
            "offsets.topic.replication.factor": "1",
            "transaction.state.log.replication.factor": "1",
            "transaction.state.log.min.isr": "1",
            "share.coordinator.state.topic.replication.factor": "1",
            "share.coordinator.state.topic.min.isr": "1",
            **self.settings,
        }
        properties = self.folder / "server.properties"
        properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        if not self.data_dir.exists():
            run_tool("kafka.tools.StorageTool", "format", f"--cluster-id={self.cluster_id}", "-c", properties)
        flags = [*BROKER_FLAGS, *COMMON_FLAGS, *self.jvm_flags, f"-Djava.io.tmpdir={self.folder}"]
        return [newest_java(), *flags, "-cp", kafka_classpath(), "kafka.Kafka", properties]
