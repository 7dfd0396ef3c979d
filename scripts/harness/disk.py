"""A real file system on a loop device, over a drive that can be slow and can lose its power."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness.broker import Broker
from harness.script import CACHE, HarnessError, run, unshare, wait_until

CLONE_NEWNS = 0x20000
FILE_SYSTEMS = {
    # Lazy set-up would have the kernel write zeros in the background.
    "ext4": ["mkfs.ext4", "-q", "-O", "has_journal", "-E", "lazy_itable_init=0,lazy_journal_init=0"],
    "xfs": ["mkfs.xfs", "-q"],
}


class Disk:
    """Its files are under `path` while it has power."""

    def __init__(self, folder: Path, bytes_a_second: float) -> None:
        self.image, self.path, self._bay = folder / "image", folder / "files", folder / "bay"
        self.path.mkdir()
        self._bay.mkdir()
        self._rate = bytes_a_second
        self._undo = contextlib.ExitStack()

    def power_on(self) -> None:
        program = [sys.executable, str(Path(__file__).with_name("drive.py")), str(self.image), str(self._bay)]
        # It outlasts a Ctrl-C, so that the file system is unmounted first, but not this process.
        command = ["setpriv", "--pdeathsig=KILL", *program, str(self._rate)]
        self._drive = subprocess.Popen(command, start_new_session=True)
        self._undo.callback(self._kill_drive)
        wait_until(lambda: self._bay.is_mount() or self._drive.poll() is not None, "the drive to start")
        if self._drive.poll() is not None:
            raise HarnessError("the drive needs /dev/fuse, libfuse 3 and scripts/requirements.txt")
        self._undo.callback(run, ["umount", "--lazy", self._bay])
        # The kernel detaches such a loop device when it is unmounted.
        run(["mount", "--options", "loop", self._bay / "drive", self.path])
        self._undo.callback(self._unmount)
        self._undo.callback(self._kill_drive)

    def power_off(self) -> None:
        """Loses the file system's page cache, and what the drive has not been made to flush."""
        self._undo.close()

    def cut_power_under(self, broker: Broker) -> None:
        """The drive halts first and fails last, so the broker gets neither an error nor a further sync."""
        pid = broker.pid
        self._drive.send_signal(signal.SIGSTOP)
        os.kill(pid, signal.SIGKILL)
        self._kill_drive()
        broker.kill()
        self.power_off()

    def _unmount(self) -> None:
        # A dead process's ring keeps its files open for a moment.
        wait_until(lambda: run(["umount", self.path], check=False).returncode == 0, "the disk to be unused")

    def _kill_drive(self) -> None:
        self._drive.kill()
        self._drive.wait()


def keep_mounts_private() -> None:
    """Moves the calling thread to a mount namespace of its own, so that no mount outlasts the script."""
    unshare(CLONE_NEWNS)
    run(["mount", "--make-rprivate", "/"])


@contextlib.contextmanager
def fresh_disk(file_system: str, size: int, bytes_a_second: float = float("inf")) -> Iterator[Disk]:
    keep_mounts_private()
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="disk-", dir=CACHE) as folder:
        disk = Disk(Path(folder), bytes_a_second)
        with disk.image.open("wb") as image:
            image.truncate(size)
        run([*FILE_SYSTEMS[file_system], disk.image])
        try:
            disk.power_on()
            yield disk
        finally:
            disk.power_off()
