"""The faults, and their schedule, which follows from the seed alone.

Each fault runs in a thread of its own, so they overlap. It undoes itself, and says whether it took effect.
"""

import contextlib
import errno
import itertools
import os
import random
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM, Signals

from campaign.damage import FILES, damage
from campaign.history import Effect, Recorder, Struck
from campaign.node import Node
from campaign.workload import SPARED_NODE
from harness.network import CLIENTS, Network, Way, between

FAULTS_IN_ROUND = 14
"""After a round, the cluster must recover."""


@dataclass(frozen=True)
class Fault:
    kind: str
    after: float
    """Seconds since the one before it."""
    lasts: float
    order: list[int]
    """All nodes. It strikes the first one or few."""
    victim: int
    """The only node that is wiped or damaged in this round, which spares a copy of everything."""
    seed: float


@dataclass
class Striker:
    network: Network
    nodes: dict[int, Node]
    note: Recorder
    cancelled: threading.Event

    def strike(self, fault: Fault) -> None:
        self.note(Struck, fault.kind, f"{fault.order}, victim {fault.victim}, for {fault.lasts:.1f} s")
        if effect := KINDS[fault.kind][1](self, fault):
            self.note(Effect, fault.kind, effect)

    @contextlib.contextmanager
    def _down(self, ids: list[int], signal: Signals) -> Iterator[bool]:
        nodes = [self.nodes[each] for each in sorted(ids)]
        with contextlib.ExitStack() as turns:
            for node in nodes:
                turns.enter_context(node.turn)
            # Frozen first, so that none sees another die.
            for node in nodes[1:]:
                node.signal(SIGSTOP)
            yield all([node.end(signal) for node in nodes])
            for node in nodes:
                node.launch()

    def stop(self, fault: Fault, signal: Signals, count: int | None = 1) -> str | None:
        with self._down(fault.order[:count], signal) as has_ended:
            self.cancelled.wait(fault.lasts / 2)
        return f"nodes {fault.order[:count]}" if has_ended else None

    def freeze(self, fault: Fault) -> str | None:
        node = self.nodes[fault.order[0]]
        with node.turn:
            node.signal(SIGSTOP)
            self.cancelled.wait(fault.lasts)
            was_frozen = node.is_frozen()
            node.signal(SIGCONT)
        return f"node {node.id}" if was_frozen else None

    def cut(self, fault: Fault, ways: Callable[[list[int]], list[Way]], dialling: bool = False) -> str | None:
        chosen = ways(fault.order)
        with self.network.cut(chosen, only_dialling=dialling):
            drops = not self.network.carries(chosen[0])
            self.cancelled.wait(fault.lasts + 1)
        return str(chosen) if drops else None

    def fill(self, fault: Fault, leave: int) -> str | None:
        node = self.nodes[fault.order[0]]
        position = node.log_size()
        with tempfile.TemporaryFile(dir=node.disk) as filler:
            while (excess := shutil.disk_usage(node.disk).free - leave) > 0:
                try:
                    os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, excess // 2 + 1)
                except OSError as error:
                    # The node writes meanwhile.
                    if error.errno != errno.ENOSPC:
                        raise
            self.cancelled.wait(fault.lasts + 2)
        said = node.output_from(position)
        return f"node {node.id}" if "produces are refused" in said or "No space left" in said else None

    def wipe(self, fault: Fault) -> str | None:
        node = self.nodes[fault.victim]
        with self._down([node.id], SIGKILL):
            had_data = any(node.data_dir.glob("checkpoints/*"))
            node.wipe()
            self.cancelled.wait(fault.lasts / 4)
        return f"node {node.id}" if had_data else None

    def spoil(self, fault: Fault, files: str) -> str | None:
        node, rng = self.nodes[fault.victim], random.Random(fault.seed)
        # A clean stop leaves nothing in the journal.
        with self._down([node.id], SIGKILL if files == "journal" else rng.choice([SIGKILL, SIGTERM])):
            harm = damage(node, files, rng)
        return harm and f"node {node.id}: {harm}"


def _halves(order: list[int]) -> list[Way]:
    return between(order[: len(order) // 2], order[len(order) // 2 :])


def _alone(order: list[int]) -> list[Way]:
    return between(order[:1], order[1:])


def _bridged(order: list[int]) -> list[Way]:
    """Two sides that both reach the node between them."""
    return between(order[: len(order) // 2], order[len(order) // 2 + 1 :])


def _outwards(order: list[int]) -> list[Way]:
    return [(order[0], other) for other in order[1:]]


def _inwards(order: list[int]) -> list[Way]:
    return [(other, order[0]) for other in order[1:]]


KINDS: dict[str, tuple[int, Callable[[Striker, Fault], str | None]]] = {
    "kill": (3, partial(Striker.stop, signal=SIGKILL)),
    "kill-two": (1, partial(Striker.stop, signal=SIGKILL, count=2)),
    "kill-all": (1, partial(Striker.stop, signal=SIGKILL, count=None)),
    "restart": (2, partial(Striker.stop, signal=SIGTERM)),
    "freeze": (3, Striker.freeze),
    "split": (1, partial(Striker.cut, ways=_halves)),
    "isolate": (2, partial(Striker.cut, ways=_alone)),
    "partial-split": (2, partial(Striker.cut, ways=_bridged)),
    "one-way-out": (1, partial(Striker.cut, ways=_outwards)),
    "one-way-in": (1, partial(Striker.cut, ways=_inwards)),
    "cannot-dial": (1, partial(Striker.cut, ways=_outwards, dialling=True)),
    "replies-lost": (2, partial(Striker.cut, ways=lambda order: [(order[0], CLIENTS)])),
    "disk-nearly-full": (1, partial(Striker.fill, leave=8 << 20)),
    "disk-full": (1, partial(Striker.fill, leave=0)),
    "wipe": (1, Striker.wipe),
    **{f"damage-{files}": (1, partial(Striker.spoil, files=files)) for files in FILES},
}
"""With how often each is in the deck that faults are dealt from."""
DECK = [kind for kind, (copies, _) in KINDS.items() for _ in range(copies)]


def schedule(seed: int, ids: range, count: int) -> Iterator[list[Fault]]:
    """Gives the rounds."""
    rng = random.Random(seed)
    kinds = itertools.chain.from_iterable(rng.sample(DECK, len(DECK)) for _ in itertools.count())
    for done in range(0, count, FAULTS_IN_ROUND):
        victim = rng.choice([each for each in ids if each != SPARED_NODE])
        yield [
            Fault(
                kind, rng.uniform(0, 4), rng.uniform(0.2, 6), rng.sample(ids, len(ids)), victim, rng.random()
            )
            for kind in itertools.islice(kinds, min(FAULTS_IN_ROUND, count - done))
        ]
