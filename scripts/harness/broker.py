"""A broker process with a port and a folder of its own."""

import contextlib
import os
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Self

from harness.script import CACHE, HarnessError, kernel_bytes, pinned, wait_until

LOOPBACK = "127.0.0.1"
# Servers are on this machine, whatever `http_proxy` says.
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
PROTOCOL_MAP = "listener.security.protocol.map"
START_TIMEOUT = 180
STOP_TIMEOUT = 120

_ports_given: set[int] = set()


def free_port() -> int:
    """A loopback port that is unused now, and that this script has not been given before."""
    while True:
        with socket.socket() as probe:
            probe.bind((LOOPBACK, 0))
            port: int = probe.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


class Broker(ABC):
    """Entering starts the broker. Leaving kills it and removes its folder.

    In between, `stop` or `kill` and then `start` restart it on the same port and data.
    """

    name: ClassVar[str]

    def __init__(self, settings: Mapping[str, str] | None, cpus: Sequence[int], parent: Path | None) -> None:
        self.settings = dict(settings or {})
        self.variables: dict[str, str] = {}
        self.cpus = cpus
        self.host = LOOPBACK
        self.port = free_port()
        self.address = f"{LOOPBACK}:{self.port}"
        mapped = (pair.partition(":")[0] for pair in self.settings.get(PROTOCOL_MAP, "").split(",") if pair)
        others = (name for name in mapped if name not in ("PLAINTEXT", "CONTROLLER"))
        self.addresses = {"PLAINTEXT": self.address} | {name: f"{LOOPBACK}:{free_port()}" for name in others}
        """By listener. There is one for each that the settings give a protocol."""
        self.listeners = ",".join(map("://".join, self.addresses.items()))
        # Not the system's temporary folder: that is often memory, where a sync costs nothing.
        parent = parent or CACHE
        parent.mkdir(parents=True, exist_ok=True)
        self._folder = tempfile.TemporaryDirectory(prefix=f"{self.name}-", dir=parent)
        self.folder = Path(self._folder.name)
        self.data_dir = self.folder / "data"
        self.log_file = self.folder / "output.log"
        self._process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def prepare(self) -> list[str | Path]:
        """Sets up what the broker needs on disk, and returns the command that runs it."""

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_exception: object) -> None:
        self.kill()
        self._folder.cleanup()

    @property
    def pid(self) -> int:
        return self._running().pid

    def start(self) -> None:
        """Returns once the broker answers requests."""
        self.launch()
        self.await_answer()

    def launch(self) -> None:
        command = pinned(self.prepare(), self.cpus)
        if shutil.which(command[0]) is None:
            raise HarnessError(f"{command[0]} is not installed")
        with self.log_file.open("ab") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=os.environ | self.variables
            )

    def await_answer(self) -> None:
        wait_until(self._answers, f"{self.name} to answer on {self.address}", START_TIMEOUT, interval=0.005)

    def freeze(self) -> None:
        self._running().send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._running().send_signal(signal.SIGCONT)

    def stop(self) -> int:
        """Stops the broker cleanly, with SIGTERM, and returns its exit status."""
        process = self._running()
        process.send_signal(signal.SIGTERM)
        wait_until(lambda: process.poll() is not None, f"{self.name} to stop", STOP_TIMEOUT)
        return process.returncode

    def kill(self) -> None:
        """Does what `kill -9` does, if the broker still runs."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    @contextlib.contextmanager
    def greeted_connection(self) -> Iterator[socket.socket]:
        """A connection on which the broker has answered ApiVersions."""
        with socket.create_connection((self.host, self.port), timeout=5) as connection:
            self.greet(connection)
            yield connection

    def greet(self, connection: socket.socket) -> None:
        api_versions = struct.pack(">hhih", 18, 0, 1, -1)
        connection.sendall(struct.pack(">i", len(api_versions)) + api_versions)
        with connection.makefile("rb") as replies:
            if not replies.read(int.from_bytes(replies.read(4))).startswith(struct.pack(">ih", 1, 0)):
                raise ConnectionError(f"{self.name} did not answer ApiVersions")

    def memory(self, field: str = "VmRSS") -> int:
        """In bytes. `VmHWM` is the most that was ever resident."""
        return kernel_bytes(Path(f"/proc/{self.pid}/status"), field)

    def threads(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/task"))

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def output(self) -> str:
        """All that the broker has printed, over all its starts."""
        return self.log_file.read_text(errors="replace")

    def _running(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            raise HarnessError(f"{self.name} was never started")
        if (status := self._process.poll()) is not None:
            raise HarnessError(f"{self.name} exited with status {status}:\n{self.output()[-4000:]}")
        return self._process

    def _answers(self) -> bool:
        self._running()
        try:
            with self.greeted_connection():
                return True
        except OSError:
            return False
