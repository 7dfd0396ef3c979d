"""An engine's process."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from harness import HarnessError, wait_until


class Job:
    """Runs in `folder`, and logs there. `command` may be changed between two starts."""

    def __init__(self, name: str, command: Sequence[str | Path], folder: Path) -> None:
        self.name = name
        self.command = list(command)
        self.log_file = folder / f"{name}.log"
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        with self.log_file.open("ab") as log:
            self._process = subprocess.Popen(
                self.command,
                cwd=self.log_file.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )

    def kill(self) -> None:
        """Does what `kill -9` does, to the process and its children."""
        if self._process is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None

    def stop(self) -> None:
        """Sends SIGTERM, and waits for the end."""
        if process := self._process:
            process.terminate()
            wait_until(lambda: process.poll() is not None, f"{self.name} to stop", timeout=120)
            self.kill()

    def has_finished(self) -> bool:
        """Whether it has ended by itself. Raises if it has failed."""
        status = self._process.poll() if self._process else None
        if status:
            raise HarnessError(f"{self.name} exited with status {status}")
        return status == 0

    def output(self) -> str:
        """All that it has printed, over all its starts."""
        return self.log_file.read_text(errors="replace")
