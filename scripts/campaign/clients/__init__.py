"""Runs each library's clients as threads of one process. `workload.Client` describes their roles.

A process takes the brokers, its history file, the milliseconds between a client's steps, and
`NAME:ROLE:PLACE,...` for each client. When its input ends, its writers finish and it exits.
"""

import contextlib
import functools
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from campaign.workload import LIBRARIES
from harness import ROOT, newest_java, run
from harness.cache import cached
from harness.kafka import COMMON_FLAGS, TOOL_FLAGS, client_classpath

FINISH_SECONDS = 30
LOGGING = ("defaultLogLevel=warn", "showDateTime=true", "dateTimeFormat=HH:mm:ss.SSS")


@functools.cache
def java_clients() -> list[str | Path]:
    """Compiling treats every warning as an error, so it is the linter too."""
    sources = list(Path(__file__).parent.glob("*.java"))
    jars = client_classpath()
    javac: list[str | Path] = [newest_java().with_name("javac"), "-Xlint:all", "-Werror", "-cp", jars]
    classes = cached("chaos", sources, lambda folder: run([*javac, "-d", folder, *sources]))
    flags = [*TOOL_FLAGS, *COMMON_FLAGS, *(f"-Dorg.slf4j.simpleLogger.{each}" for each in LOGGING)]
    return [newest_java(), *flags, "-cp", f"{classes}:{jars}", "Clients"]


@contextlib.contextmanager
def running_clients(brokers: str, folder: Path, pause_ms: int) -> Iterator[None]:
    programs: dict[str, list[str | Path]] = {
        "java": java_clients(),
        "librdkafka": [sys.executable, "-m", "campaign.clients.librdkafka"],
    }
    with contextlib.ExitStack() as stack:
        processes = []
        for library, clients in LIBRARIES.items():
            work = [f"{each.name}:{each.role}:{','.join(each.places)}" for each in clients]
            command = [
                str(word) for word in (*programs[library], brokers, folder / f"{library}.history", pause_ms)
            ]
            log = stack.enter_context((folder / f"{library}.log").open("w"))
            process = subprocess.Popen(
                [*command, *work], cwd=ROOT / "scripts", stdin=subprocess.PIPE, stdout=log, stderr=log
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield
        for process in processes:
            # What a client leaves unfinished has an unknown outcome, which the checker allows for.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=FINISH_SECONDS)
