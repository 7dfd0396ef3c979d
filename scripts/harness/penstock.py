"""Penstock, built from this checkout."""

import functools
import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.broker import DIRECT, LOOPBACK, Broker, free_port
from harness.script import ROOT, HarnessError


@functools.cache
def penstock_binary(*, release: bool = False) -> Path:
    """The binary that HARNESS_PENSTOCK names, or else a fresh build."""
    if given := os.environ.get("HARNESS_PENSTOCK"):
        return Path(given).resolve()
    command = ["cargo", "build", "--bin", "penstock", "--message-format=json-render-diagnostics"]
    command += ["--release"] if release else []
    build = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    if build.returncode != 0:
        raise HarnessError("penstock does not build")
    artifacts = (json.loads(line).get("executable") for line in build.stdout.splitlines())
    return Path(next(path for path in artifacts if path))


class Penstock(Broker):
    """One node. `settings` go to `--set`, and `arguments` to `serve` as they are."""

    name = "penstock"

    def __init__(
        self,
        settings: Mapping[str, str] | None = None,
        *,
        cpus: Sequence[int] = (),
        parent: Path | None = None,
        cores: int = 2,
        binary: Path | None = None,
        arguments: tuple[str, ...] = (),
    ) -> None:
        self.binary = binary or penstock_binary()
        super().__init__(settings, cpus, parent)
        self.cores = cores
        self.arguments = arguments
        self.http = f"{LOOPBACK}:{free_port()}"
        # As a variable, which a flag or a setting beats and an older release passes over.
        self.variables["PENSTOCK_HTTP_LISTEN"] = self.http

    def prepare(self) -> list[str | Path]:
        command: list[str | Path] = [self.binary, "serve", "--data-dir", self.data_dir]
        command += ["--listen", self.listeners, "--cores", str(self.cores)]
        for key, value in self.settings.items():
            command += ["--set", f"{key}={value}"]
        return [*command, *self.arguments]

    def metrics(self) -> dict[str, float]:
        """By series, which is a name with its labels as they are served."""
        with DIRECT.open(f"http://{self.http}/metrics", timeout=30) as page:
            samples = (line.rpartition(" ") for line in page.read().decode().splitlines() if line[:1] != "#")
        return {series: float(value) for series, _, value in samples}
