"""A group's committed offset is a register: a fetch gives a commit that no later one has replaced."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from campaign.checker.finding import Finding
from campaign.history import SECOND, Committed, Committing, Fetched, History, OffsetCall
from campaign.workload import CLIENTS

# A client that took longer may have sent its commit twice, and the first copy can arrive at any later time.
ONE_ATTEMPT = SECOND


def _register(call: OffsetCall) -> tuple[str, str]:
    return CLIENTS[call.who].team, call.place


def commits_last(history: History) -> Iterator[Finding]:
    acked = defaultdict[tuple[str, str], list[Committed]](list)
    done_at = {}
    for each in history.of(Committed):
        acked[_register(each)].append(each)
        if each.at - each.began < ONE_ATTEMPT:
            done_at[each.who, each.place, each.began] = each.at
    # For each offset, the spans of time in which a commit of it may have taken effect.
    spans = defaultdict[tuple[tuple[str, str], int], list[tuple[int, float]]](list)
    for asked in history.of(Committing):
        end = done_at.get((asked.who, asked.place, asked.began), math.inf)
        spans[_register(asked), asked.offset].append((asked.began, end))
    newest = {key: list(accumulate((each.began for each in calls), max)) for key, calls in acked.items()}

    for fetched in (each for each in history.of(Fetched) if CLIENTS[each.who].is_member):
        register = _register(fetched)
        earlier = bisect_left(acked[register], fetched.began, key=lambda each: each.at)
        if earlier == 0 and fetched.offset < 0:
            continue
        replaced_before = newest[register][earlier - 1] if earlier else 0
        candidates = spans[register, fetched.offset]
        if not any(began <= fetched.at and end >= replaced_before for began, end in candidates):
            yield Finding("offset-lost", f"{fetched}, after {acked[register][:earlier][-1:]}")
