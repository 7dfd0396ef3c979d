"""Keeps the cost of fresh memory out of a round.

A virtual machine may hand its free pages back to the host. The first touch of such a page then costs ten
times the write that caused it, and the broker would pay. So memory is touched before the round, and freed
just ahead of the page cache's growth, too late for the host to take it.
"""

import contextlib
import mmap
import threading
from collections.abc import Iterator
from pathlib import Path

from harness import kernel_bytes

HUGE_PAGE = 2 << 20
# How far releasing stays ahead: several times what a broker writes in one interval.
LEAD_BYTES = 128 << 20
INTERVAL = 0.01
MEMINFO = Path("/proc/meminfo")


@contextlib.contextmanager
def ballast(size: int) -> Iterator[None]:
    """Provides for `size` bytes that are written while the block runs."""
    size = (size + LEAD_BYTES) // HUGE_PAGE * HUGE_PAGE
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS) as memory:
        # Huge pages make releasing nearly free for the load's core. A kernel without them refuses the hint.
        with contextlib.suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
        for page in range(0, size, mmap.PAGESIZE):
            memory[page] = 1
        done = threading.Event()
        releaser = threading.Thread(target=_release, args=(memory, done))
        releaser.start()
        try:
            yield
        finally:
            done.set()
            releaser.join()


def _release(memory: mmap.mmap, done: threading.Event) -> None:
    cached, released = kernel_bytes(MEMINFO, "Cached"), 0
    while released < len(memory):
        written = kernel_bytes(MEMINFO, "Cached") - cached
        wanted = min(len(memory), (written + LEAD_BYTES) // HUGE_PAGE * HUGE_PAGE)
        if wanted > released:
            memory.madvise(mmap.MADV_DONTNEED, released, wanted - released)
            released = wanted
        if done.wait(INTERVAL):
            return
