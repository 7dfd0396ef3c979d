"""Every replica's files hold the log that clients read."""

from collections import defaultdict
from collections.abc import Iterator

from campaign.checker.finding import Finding
from campaign.history import Bounds, Held, History, Visible
from campaign.workload import COMPACTED, LASTING, SCRATCH, places

UNCOMPACTED = set(places(*LASTING, SCRATCH)) - set(COMPACTED.places)


def all_agree(history: History) -> Iterator[Finding]:
    copies = defaultdict[tuple[str, str], dict[int, int]](dict)
    for held in history.of(Held):
        copies[held.place, held.node][held.offset] = held.digest
    for bounds in history.of(Bounds):
        place, offsets = bounds.place, range(bounds.start, bounds.end)
        # Replicas compact at their own times, so there each needs only the last record of every key.
        keyed = (each for each in history.of(Visible) if each.place == place and each.value in history.sent)
        last_of_keys = {history.sent[each.value].key: each.offset for each in keyed}
        due = set(offsets if place in UNCOMPACTED else last_of_keys.values())
        agreed: dict[int, int] = {}
        for node in bounds.replicas.split(","):
            copy = {offset: digest for offset, digest in copies[place, node].items() if offset in offsets}
            if missing := sorted(due - copy.keys()):
                yield Finding(
                    "replicas-differ", f"node {node} lacks {len(missing)} of {place}: {missing[:5]}"
                )
            if other := [
                offset for offset, digest in copy.items() if agreed.setdefault(offset, digest) != digest
            ]:
                yield Finding("replicas-differ", f"node {node} has other records in {place} at {other[:5]}")
