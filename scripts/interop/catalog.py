"""The clients, and what each of them cannot do. Versions come from the manifests that pin them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from harness import HarnessError, run
from interop.install import DRIVERS, JAVA_RELEASES, Program, go, java, node, python, python_script


@dataclass(frozen=True)
class Client:
    name: str
    version: Callable[[], str]
    program: Callable[[], Program]
    mode: str = "classic"
    lacks: tuple[str, ...] = ()
    quick: bool = False
    untried: tuple[str, ...] = ()

    @property
    def protocol(self) -> str:
        return "consumer" if self.mode == "consumer" else "classic"


def pinned_in(manifest: str, package: str) -> Callable[[], str]:
    pattern = rf'{package}(?:==| v|": ")([\d.]+)'
    return lambda: str(re.findall(pattern, (DRIVERS / manifest).read_text())[0])


def kcat_version() -> str:
    found = re.search(r"Version (\S+).*(librdkafka \S+)", run(["kcat", "-V"]).stdout)
    if not found:
        raise HarnessError("`kcat -V` names no version")
    return f"{found[1]}, {found[2]}"


NEW_JAVA, OLD_JAVA = JAVA_RELEASES
JAVA = (lambda: NEW_JAVA, partial(java, NEW_JAVA))
CONFLUENT = (pinned_in("python/requirements.txt", "confluent-kafka"), partial(python, "confluent"))
FRANZ = (pinned_in("go/go.mod", "franz-go"), partial(go, "franz"))
SARAMA = (pinned_in("go/go.mod", "sarama"), partial(go, "sarama"))
TOPIC_ADMIN = ("create topic", "add partitions", "describe configs", "alter configs", "delete topic")
GROUP_ADMIN = ("list groups", "describe group", "group offsets", "delete group")
# Only the Java and librdkafka drivers can be told to use these.
OTHER_LOGINS = ("client certificate", "OAuth token")

CLIENTS = [
    Client("java", *JAVA),
    Client("java-848", *JAVA, mode="consumer", quick=True),
    Client("java-2.8", lambda: OLD_JAVA, partial(java, OLD_JAVA), lacks=("OAuth token",)),
    Client(
        "kcat",
        kcat_version,
        partial(python_script, "kcat"),
        lacks=(*TOPIC_ADMIN, *GROUP_ADMIN, "OAuth token"),
    ),
    Client("confluent", *CONFLUENT, quick=True),
    Client("confluent-848", *CONFLUENT, mode="consumer"),
    Client("franz-go", *FRANZ, untried=OTHER_LOGINS),
    Client("franz-go-848", *FRANZ, mode="consumer", untried=OTHER_LOGINS),
    Client("sarama", *SARAMA, untried=OTHER_LOGINS),
    Client("sarama-newest", *SARAMA, mode="newest", untried=OTHER_LOGINS),
    Client(
        "kafkajs",
        pinned_in("node/package.json", "kafkajs"),
        node,
        lacks=("produce snappy", "produce lz4", "produce zstd"),
        untried=OTHER_LOGINS,
        quick=True,
    ),
    Client(
        "aiokafka",
        pinned_in("python/requirements.txt", "aiokafka"),
        partial(python, "aiokafka"),
        lacks=("delete group",),
        untried=OTHER_LOGINS,
        quick=True,
    ),
]
