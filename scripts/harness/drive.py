"""A program that stands in for a drive with a volatile write cache: `drive.py IMAGE FOLDER BYTES_A_SECOND`.

It serves the image as FOLDER/drive, through FUSE. Writes stay in this process's memory until a flush, except
for random sectors that go early. So killing it at any moment leaves the image as a loss of power leaves a
drive.
"""

import mmap
import os
import random
import stat
import sys
import time

import mfusepy

SECTOR = 4096
"""Written whole or not at all. XFS cannot recover from a torn block of its own metadata."""
EARLY_SHARE = 0.25
FLUSH_SECONDS = 0.001


class Drive(mfusepy.Operations):  # type: ignore[misc]
    use_ns = True

    def __init__(self, image: str, bytes_a_second: float) -> None:
        self._medium = os.open(image, os.O_RDWR)
        self._cached = mmap.mmap(self._medium, 0, mmap.MAP_PRIVATE)
        self._unflushed: list[tuple[int, int]] = []
        self._rate = bytes_a_second

    def getattr(self, path: str, fh: int | None = None) -> dict[str, int]:
        kind = stat.S_IFDIR if path == "/" else stat.S_IFREG
        return {"st_mode": kind | 0o700, "st_nlink": 1, "st_size": len(self._cached)}

    def read(self, path: str, size: int, offset: int, fh: int) -> bytes:
        return self._cached[offset : offset + size]

    def write(self, path: str, data: bytes, offset: int, fh: int) -> int:
        end = offset + len(data)
        time.sleep(len(data) / self._rate)
        self._cached[offset:end] = data
        self._unflushed.append((offset, end))
        if random.random() < EARLY_SHARE:
            self._store(*sorted(random.choices(range(offset - offset % SECTOR, end + SECTOR, SECTOR), k=2)))
        return len(data)

    def fsync(self, path: str, datasync: int, fh: int) -> int:
        random.shuffle(self._unflushed)
        for start, end in self._unflushed:
            time.sleep(FLUSH_SECONDS / len(self._unflushed))
            self._store(start, end)
        self._unflushed.clear()
        self._cached.madvise(mmap.MADV_DONTNEED)
        return 0

    def _store(self, start: int, end: int) -> None:
        os.pwrite(self._medium, self._cached[start:end], start)


if __name__ == "__main__":
    image, folder, rate = sys.argv[1:]
    mfusepy.FUSE(Drive(image, float(rate)), folder, foreground=True, nothreads=True)
