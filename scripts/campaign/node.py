"""A node on a small disk of its own, and what an operator does for it when it stops."""

import json
import re
import shutil
import subprocess
import threading
from pathlib import Path
from signal import SIGTERM, Signals

from campaign.history import Alarm, Effect, Recorder
from harness import run
from harness.network import Network, NetworkedNode
from parity.codec import Message

SETTINGS = {
    "auto.create.topics.enable": "false",
    # Also for a partition that a move leaves with two replicas, so that no node ever has its last copy.
    "min.insync.replicas": "2",
    "replica.lag.time.max.ms": "5000",
    "log.cleaner.backoff.ms": "2000",
    "offsets.topic.num.partitions": "3",
    "offsets.topic.segment.bytes": "1048576",
    "transaction.state.log.num.partitions": "2",
    "transaction.state.log.segment.bytes": "1048576",
    "group.consumer.session.timeout.ms": "6000",
    "group.consumer.heartbeat.interval.ms": "500",
}
STOP_SECONDS = 30
ALARMING = re.compile(r"^.*(?:panicked|committed records that its new leader lacks).*$", re.M)


class Node(NetworkedNode):
    def __init__(self, network: Network, node_id: int, disk_mib: int, note: Recorder) -> None:
        super().__init__(network, node_id, SETTINGS)
        self.note = note
        self.turn = threading.Lock()
        """Held by whoever stops, starts or freezes the process."""
        self.is_damaged = False
        self._launched_at = 0
        self.disk = self.folder / "disk"
        self.disk.mkdir()
        self.data_dir = self.disk / "data"
        run(["mount", "-t", "tmpfs", "-o", f"size={disk_mib}m", "chaos", self.disk])

    def __exit__(self, *exception: object) -> None:
        self.kill()
        run(["umount", "--lazy", self.disk])
        super().__exit__(*exception)

    def launch(self) -> None:
        self._launched_at = self.log_size()
        super().launch()

    def log_size(self) -> int:
        return self.log_file.stat().st_size if self.log_file.exists() else 0

    def output_from(self, position: int) -> str:
        return self.log_file.read_bytes()[position:].decode(errors="replace")

    def _has_served(self) -> bool:
        return self.address in self.output_from(self._launched_at)

    def signal(self, number: Signals) -> None:
        """Does nothing to a node that has ended, which one that refuses to start may do at any time."""
        assert self._process is not None
        self._process.send_signal(number)

    def is_frozen(self) -> bool:
        assert self._process is not None
        return self._process.poll() is None and ") T " in Path(f"/proc/{self._process.pid}/stat").read_text()

    def end(self, number: Signals) -> bool:
        """Says whether it was the signal that ended the node."""
        assert self._process is not None
        self.signal(number)
        try:
            status = self._process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.note(Alarm, "node-failed", f"node {self.id} did not stop in {STOP_SECONDS} s")
            self.kill()
            return False
        # So early that it has no handler yet, SIGTERM kills.
        if status == -number or (status, number) == (0, SIGTERM):
            return True
        self._see_to_exit(status)
        return False

    def tend(self) -> None:
        """Starts the node again if it has ended by itself."""
        assert self._process is not None
        if self.turn.acquire(blocking=False):
            if (status := self._process.poll()) is not None:
                self._see_to_exit(status)
                self.launch()
            self.turn.release()

    def _see_to_exit(self, status: int) -> None:
        last_words = self.output_from(self._launched_at)[-600:]
        refused = status in (1, 6) and not self._has_served()
        if refused and "No space left" in last_words:
            self.note(Effect, "start-refused-for-space", f"node {self.id}")
        elif status == 1 and "cannot write the last checkpoint: No space left" in last_words:
            self.note(Effect, "stop-without-checkpoint", f"node {self.id}")
        elif refused and self.is_damaged:
            self.note(Effect, "start-refused-for-damage", f"node {self.id}: {last_words}")
            self.wipe()
        else:
            self.note(Alarm, "node-failed", f"node {self.id} ended with status {status}: {last_words}")

    def wipe(self) -> None:
        shutil.rmtree(self.data_dir, ignore_errors=True)
        self.is_damaged = False

    def inspect(self) -> Message | None:
        """What `penstock inspect` says of the stopped node, unless it refuses the directory."""
        output = run([self.binary, "inspect", "--json", self.data_dir], check=False).stdout
        return json.loads(output)[0] if output else None

    def raise_alarms(self) -> None:
        for line in ALARMING.findall(self.output()):
            self.note(Alarm, "node-failed", f"node {self.id}: {line}")

    def keep(self, folder: Path) -> None:
        """Copies the node's log and data for study."""
        shutil.copy(self.log_file, folder / f"node-{self.id}.log")
        run(["cp", "--archive", "--sparse=always", self.data_dir, folder / f"node-{self.id}"], check=False)
