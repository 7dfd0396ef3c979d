"""Damages the files of a stopped node."""

import os
import random
import re
from pathlib import Path

from campaign.node import Node

FILES = {
    "segment": ["partitions/*[0-9]/*.log", "partitions/*[0-9]/*.aborts"],
    "index": ["partitions/*[0-9]/*.seek"],
    "journal": ["journal/*"],
    "checkpoint": ["checkpoints/*"],
    "metadata": ["metadata/log", "metadata/snapshot", "penstock.json"],
}
ATTEMPTS = 4
ROUND = b"PSjr"
# Longer than the part of a batch that no checksum covers.
GARBLED_BYTES = 32
# What `inspect` finds and a start takes on trust.
LATENT = re.compile(r'"(.*\.log)" is damaged at position \d+, offset|"(.*\.aborts)" is damaged')


def _span(content: bytes) -> range:
    """The positions at which damage is likely to matter."""
    if not content.startswith(ROUND):
        # The metadata log and busy segments end in zeros that mean nothing.
        return range(max(len(content.rstrip(b"\0")), 1))
    # A checkpoint covers all but a journal's latest rounds, and after them comes what a recycled file held.
    generation = content[8:16]
    headers = re.finditer(ROUND + b".{4}" + re.escape(generation) + b"(.{8})", content, re.S)
    newest = max(headers, key=lambda header: header[1]).start()
    return range(max(newest - 4096, 0), newest + 1)


def _spoil(file: Path, rng: random.Random) -> str:
    content = file.read_bytes()
    position = rng.choice(_span(content))
    [harm] = rng.choices(["garbled", "cut", "removed"], [3, 1, 1])
    if harm == "garbled":
        with file.open("r+b") as opened:
            opened.seek(position)
            opened.write(bytes(byte ^ 0xFF for byte in content[position : position + GARBLED_BYTES]))
    elif harm == "cut":
        os.truncate(file, position)
    else:
        file.unlink()
    return f"{file.name} {harm} at {position} of {len(content)}"


def _candidates(node: Node, kind: str) -> list[Path]:
    files = sorted(file for pattern in FILES[kind] for file in node.data_dir.glob(pattern))
    files = [file for file in files if ".damaged-" not in file.parent.name]
    if kind == "journal":
        # Each shard writes to one.
        used = (file for file in files if re.match(ROUND + b".{20}", file.read_bytes(), re.S))
        return sorted(used, key=os.path.getmtime)[-node.cores :]
    return files


def damage(node: Node, kind: str, rng: random.Random) -> str | None:
    """Spoils a file of one kind so that it matters to `penstock inspect`, and says what was done."""
    for _ in range(ATTEMPTS if (files := _candidates(node, kind)) else 0):
        file = rng.choice(files)
        content, times = file.read_bytes(), file.stat()
        harms = [_spoil(file, rng)]
        if kind == "index":
            return harms[0]
        report = node.inspect()
        if report is None or report["damage"] or report["metadata"] is None:
            node.is_damaged = True
            # As the manual advises: a start notices a missing file, and then copies the partition again.
            for found in filter(None, map(LATENT.match, report["damage"] if report else [])):
                Path(found[1] or found[2]).unlink()
                harms.append("removed after inspect")
            return ", ".join(harms)
        # This looks like a write that never finished, so the node could be elected as the last in-sync copy.
        file.write_bytes(content)
        os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    return None
