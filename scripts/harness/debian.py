"""A fresh Debian that boots with systemd, has only a loopback network, and forgets every change."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness.script import CACHE, HarnessError, run, wait_until

PACKAGES = "systemd,systemd-sysv,dbus,supervisor,man-db,runc,iproute2"
USER = "alice"


def _base() -> Path:
    """The host's own release, so that a binary which was built here runs in it."""
    base = CACHE / "debian"
    if not base.exists():
        draft = CACHE / "debian.draft"
        shutil.rmtree(draft, ignore_errors=True)
        source = ["apt-get", "indextargets", "--format", "$(RELEASE) $(REPO_URI)", "Label: Debian"]
        release, mirror = min(run(source).stdout.splitlines()).split()
        run(
            ["debootstrap", "--variant=minbase", f"--include={PACKAGES}", release, draft, mirror], timeout=900
        )
        run(["chroot", draft, "useradd", "--create-home", USER])
        draft.rename(base)
    return base


class Debian:
    def __init__(self, root: Path, init: int) -> None:
        self.root = root
        self._init = init

    def command(self, line: str, user: str = "root") -> list[str]:
        """Runs a line for the shell inside, in the user's home and with nothing of our environment."""
        enter = ["nsenter", "--all", "--target", str(self._init)]
        become = ["setpriv", "--reuid", user, "--regid", user, "--init-groups", "--reset-env"]
        return [*enter, *become, "bash", "-o", "pipefail", "-ec", f"cd; {line}"]

    def sh(self, line: str, user: str = "root") -> str:
        return run(self.command(line, user)).stdout

    def passes(self, line: str, user: str = "root") -> bool:
        return run(self.command(line, user), check=False).returncode == 0

    def put(self, source: Path, path: str) -> None:
        run(
            [
                "install",
                "-D",
                f"--mode={source.stat().st_mode & 0o777:o}",
                source,
                self.root / path.lstrip("/"),
            ]
        )


@contextlib.contextmanager
def fresh_debian() -> Iterator[Debian]:
    if os.geteuid() != 0:
        raise HarnessError("this needs root, to boot a container")
    CACHE.mkdir(parents=True, exist_ok=True)
    base = _base()
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, open(f"{folder}/boot.log", "w+") as log:
        root = Path(folder) / "root"
        run(["cp", "--archive", base, root])
        # The last two let runc start containers of its own inside.
        flags = ["--boot", "--private-network", "--register=no", "--keep-unit", "--console=pipe"]
        flags += ["--capability=all", "--system-call-filter=@keyring bpf"]
        environment = {**os.environ, "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"}
        command = ["systemd-nspawn", "--directory", str(root), *flags]
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment
        ) as box:

            def init() -> int:
                if box.poll() is not None:
                    raise HarnessError(f"the container did not boot: {Path(log.name).read_text()}")
                found = run(["pgrep", "--parent", str(box.pid), "--exact", "systemd"], check=False)
                return int(found.stdout or 0)

            try:
                wait_until(lambda: init() > 0, "systemd to start", interval=0.1)
                debian = Debian(root, init())
                wait_until(
                    lambda: debian.passes("systemctl is-active multi-user.target"), "the boot", interval=0.2
                )
                yield debian
            finally:
                box.send_signal(signal.SIGTERM)
