"""One run: rounds of faults under load, a recovery after each, and the final read."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from pathlib import Path
from signal import SIGTERM

from campaign import final
from campaign.admin import Admin, Unserved
from campaign.checker import check
from campaign.checker.recovery import Progress
from campaign.clients import running_clients
from campaign.faults import FAULTS_IN_ROUND, Fault, Striker, schedule
from campaign.history import SECOND, Alarm, Follower, Healed, History, Recorder, now, parse
from campaign.node import Node
from campaign.workload import LASTING, SCRATCH
from harness import Cluster, wait_until
from harness.disk import keep_mounts_private
from harness.network import Network

RECOVERY_SECONDS = 90
TENDING_INTERVAL = 0.2


class Run:
    def __init__(self, size: int, seed: int, faults: int, folder: Path) -> None:
        self.folder, self.note = folder, Recorder(folder / "script.history")
        keep_mounts_private()
        network = Network(size)
        # Only what the nodes write takes memory, but for the moments in which a disk is filled.
        self.nodes = {each: Node(network, each, 160 + faults // 4, self.note) for each in network.ids}
        self.cluster = Cluster(list(self.nodes.values()))
        self.admin = Admin(self.nodes, self.note, seed)
        self.striker = Striker(network, self.nodes, self.note, threading.Event())
        self.rounds = schedule(seed, network.ids, faults)
        self.follower = Follower(folder)

    def play(self, pause_ms: int, stop_early: bool) -> None:
        """The cluster must be running."""
        wait_until(self._has_topics, "the topics to be made", interval=0.2)
        with running_clients(self.cluster.address, self.folder, pause_ms):
            is_well, struck = self._recovers(), 0
            while is_well and (faults := next(self.rounds, None)):
                self._strike(faults)
                if stop_early and self._has_finding():
                    return
                struck += len(faults)
                print(f"{struck} faults: ", end="")
                is_well = self._recovers()
        final.read_partitions(self.admin, self.cluster.address, self.note)
        with ThreadPoolExecutor(len(self.nodes)) as pool:
            list(pool.map(lambda node: node.end(SIGTERM), self.nodes.values()))
        for node in self.nodes.values():
            node.raise_alarms()
            final.read_disk(node, self.note)

    def _has_topics(self) -> bool:
        with contextlib.suppress(Unserved):
            for topic in (*LASTING, SCRATCH):
                self.admin.create(topic)
            return True
        return False

    def _tend(self) -> None:
        for node in self.nodes.values():
            node.tend()
        time.sleep(TENDING_INTERVAL)

    def _strike(self, faults: list[Fault]) -> None:
        over = self.striker.cancelled
        over.clear()
        with ThreadPoolExecutor(FAULTS_IN_ROUND + 1) as pool:
            try:
                chores, strikes, due = pool.submit(self.admin.do_chores, over), [], time.monotonic()
                for fault in faults:
                    due += fault.after
                    while time.monotonic() < due:
                        self._tend()
                    strikes.append(pool.submit(self.striker.strike, fault))
                while not all(strike.done() for strike in strikes):
                    self._tend()
            finally:
                over.set()
        for work in (chores, *strikes):
            work.result()

    def _recovers(self) -> bool:
        began = now()
        progress, ailments, slowest = Progress(began), list[str](), ""
        self.follower.new_lines()
        while now() < began + RECOVERY_SECONDS * SECOND:
            self._tend()
            with contextlib.suppress(Unserved):
                self.admin.create(SCRATCH)
            progress.note(sorted(map(parse, self.follower.new_lines()), key=attrgetter("at")))
            if not progress.awaited and not (ailments := list(self.admin.ailments())):
                break
            slowest = min(progress.awaited or ailments)
        else:
            for ailment in self.admin.ailments():
                self.note(Alarm, "no-recovery", ailment)
        self.note(Healed, began)
        is_well, seconds = not (progress.awaited or ailments), (now() - began) / SECOND
        print(
            f"{'recovered' if is_well else 'no recovery'} in {seconds:.1f} s; last: {slowest[:90]}",
            flush=True,
        )
        for node in self.nodes.values():
            node.is_damaged = False
        return is_well

    def _has_finding(self) -> bool:
        # The files are read one after another, so a later event might lack its cause.
        moment = now()
        events = map(parse, Follower(self.folder).new_lines())
        return bool(check(History(event for event in events if event.at < moment)))
