"""What a broker's processes cost, as the kernel counts it."""

import contextlib
import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import Broker, HarnessError, wait_until

COMPILER_THREAD = re.compile(r"\d+ \(C[12] CompilerThre\) ")
IDLE_WINDOW = 0.5
IDLE_SHARE = 0.05


@dataclass(frozen=True)
class Cpu:
    """Seconds of user and system time."""

    work: float
    compiler: float
    """That of a JVM's compiler threads, which is not part of `work`."""

    def __sub__(self, earlier: "Cpu") -> "Cpu":
        return Cpu(self.work - earlier.work, self.compiler - earlier.compiler)


class Meter:
    """Follows the nodes through their restarts."""

    def __init__(self, nodes: Sequence[Broker]) -> None:
        self._nodes = nodes

    def cpu(self) -> Cpu:
        ticks = 0
        for thread in self._threads():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                stat = (thread / "stat").read_text()
                if name := COMPILER_THREAD.match(stat):
                    user, system = stat[name.end() :].split()[11:13]
                    ticks += int(user) + int(system)
        compiler = ticks / os.sysconf("SC_CLK_TCK")
        # The id that clock_getcpuclockid(3) gives. That clock covers every thread that the process ever had,
        # io_uring's workers among them.
        total = sum(time.clock_gettime(~node.pid << 3 | 2) for node in self._nodes)
        return Cpu(total - compiler, compiler)

    def peak_resident_bytes(self) -> int:
        return self._largest("VmHWM")

    def resident_bytes(self) -> int:
        return self._largest("VmRSS")

    def await_idle(self) -> None:
        """Waits until the nodes have finished whatever earlier requests left them to do."""

        def is_idle() -> bool:
            before = self.cpu()
            time.sleep(IDLE_WINDOW)
            spent = self.cpu() - before
            return spent.work + spent.compiler < IDLE_WINDOW * IDLE_SHARE * len(self._nodes)

        wait_until(is_idle, "the broker to go idle", timeout=180)

    def check_confined_to(self, cpus: Sequence[int]) -> None:
        """io_uring's workers do not inherit an affinity, and would give their broker a second core."""
        for thread in self._threads():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if not (allowed := os.sched_getaffinity(int(thread.name))) <= set(cpus):
                    name = (thread / "comm").read_text().strip()
                    raise HarnessError(
                        f"the broker's thread {name} may run on CPUs {allowed}, not only {cpus}"
                    )

    def _threads(self) -> list[Path]:
        return [thread for node in self._nodes for thread in Path(f"/proc/{node.pid}/task").iterdir()]

    def _largest(self, field: str) -> int:
        return max(node.memory(field) for node in self._nodes)
