"""Holds each record to its row of the promises."""

from collections import defaultdict
from collections.abc import Iterator

from campaign.checker.finding import Finding
from campaign.checker.log import FinalLog
from campaign.history import (
    Acked,
    Bounds,
    Deleted,
    Failed,
    History,
    Placed,
    Read,
    Sighting,
    Stored,
    Trimmed,
    Trimming,
    Visible,
)
from campaign.workload import CLIENTS, COMPACTED, LONE, SCRATCH

# REQUEST_TIMED_OUT, NETWORK_EXCEPTION and NOT_ENOUGH_REPLICAS_AFTER_APPEND. All others say "not written".
OPEN_OUTCOMES = (7, 13, 20)


def says_not_written(failed: Failed) -> bool:
    return failed.code > 0 and failed.code not in OPEN_OUTCOMES


def may_be_lost(seen: Sighting) -> bool:
    """`acks=1` holds only if the leader comes back as leader. Whatever a consumer has seen must stay."""
    return isinstance(seen, Acked) and CLIENTS[seen.who].role == "hasty" and seen.place not in LONE.places


def _sightings(history: History, *kinds: type[Sighting]) -> Iterator[Sighting]:
    return (seen for kind in kinds for seen in history.of(kind) if seen.place not in SCRATCH.places)


def _told(seen: Sighting) -> str:
    return f"{seen.value} at {seen.place}@{seen.offset} ({type(seen).__name__} by {seen.who} at {seen.at})"


def each_has_one_offset(history: History) -> Iterator[Finding]:
    by_offset: dict[tuple[str, int], Sighting] = {}
    by_value: dict[str, Sighting] = {}
    for seen in _sightings(history, Acked, Read, Stored, Visible):
        if (sent := history.sent.get(seen.value)) is None or sent.place != seen.place:
            yield Finding("never-sent", _told(seen))
        elif seen.offset >= 0:
            first = by_value.setdefault(seen.value, seen)
            if first.offset != seen.offset and not CLIENTS[sent.who].may_repeat:
                yield Finding("repeated", f"{_told(first)}, and {_told(seen)}")
            if may_be_lost(seen):
                continue
            if (first := by_offset.setdefault((seen.place, seen.offset), seen)).value != seen.value:
                yield Finding("two-values", f"{_told(first)}, and {_told(seen)}")


def order_is_kept(history: History) -> Iterator[Finding]:
    acked = {each.value: each for each in history.of(Acked) if each.offset >= 0}
    in_order = [
        acked[value]
        for value, sent in history.sent.items()
        if value in acked and CLIENTS[sent.who].role in ("idempotent", "transactional")
    ]
    last: dict[tuple[str, str], Sighting] = {}
    for event in (*in_order, *(each for each in history.events if isinstance(each, Read | Placed))):
        if isinstance(event, Placed):
            last.pop((event.who, event.place), None)
            continue
        if (before := last.get((event.who, event.place))) and before.offset >= event.offset:
            yield Finding("reordered", f"{_told(before)}, and then {_told(event)}")
        last[event.who, event.place] = event


def errors_are_true(history: History) -> Iterator[Finding]:
    written = {seen.value: seen for seen in (*history.of(Read), *history.of(Stored))}
    for failed in history.of(Failed):
        client = CLIENTS[failed.who]
        # After a retry, an error speaks only of the last attempt.
        tried_once = client.role in ("once", "hasty") and not client.may_repeat
        if tried_once and says_not_written(failed) and (seen := written.get(failed.value)):
            yield Finding("written-after-all", f"error {failed.code}, and yet {_told(seen)}")
        if client.role == "idempotent":
            yield Finding(
                "refused", f"{failed.value} failed for good with error {failed.code} at {failed.at}"
            )


def none_is_lost(history: History) -> Iterator[Finding]:
    log = FinalLog(history)
    for seen in _sightings(history, Acked, Read):
        sent = history.sent.get(seen.value)
        if sent is None or seen.place not in log.bounds or may_be_lost(seen):
            continue
        # Compaction removes aborted records. The rules for transactions look after the committed ones.
        if sent.transaction and seen.place in COMPACTED.places:
            continue
        is_there = seen.value in (log.stored if sent.transaction else log.visible)
        if not is_there and not log.may_lack(sent, seen.offset):
            yield Finding("lost", _told(seen))


def readers_skip_none(history: History) -> Iterator[Finding]:
    read = defaultdict[tuple[str, str], set[int]](set)
    for each in history.of(Read):
        read[CLIENTS[each.who].team, each.place].add(each.offset)
    furthest = defaultdict[tuple[str, str], int](int, {key: max(offsets) for key, offsets in read.items()})
    teams = {each.team: each for each in CLIENTS.values() if each.is_member or each.role == "tail"}
    for team, client in teams.items():
        for due in history.of(Visible) if client.is_member else history.of(Stored):
            if due.offset < furthest[team, due.place] and due.offset not in read[team, due.place]:
                yield Finding("skipped", f"{team} passed over {_told(due)}")


def deletions_last(history: History) -> Iterator[Finding]:
    for bounds in history.of(Bounds):
        asked, done = (
            max((trim.offset for trim in history.of(kind) if trim.place == bounds.place), default=0)
            for kind in (Trimming, Trimmed)
        )
        if bounds.start > asked:
            yield Finding("lost", f"{bounds.place} starts at {bounds.start}, past any deletion ({asked})")
        if bounds.start < done:
            yield Finding("undeleted", f"{bounds.place} starts at {bounds.start}, and was trimmed to {done}")
    deleted_at = max((each.began for each in history.of(Deleted)), default=0)
    gone = {each.value for each in history.of(Acked) if each.place in SCRATCH.places and each.at < deleted_at}
    yield from (Finding("undeleted", _told(each)) for each in history.of(Stored) if each.value in gone)
