"""A transaction shows whole or not at all, with its offset, and as its client was told."""

from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter

from campaign.checker.finding import Finding
from campaign.checker.log import FinalLog
from campaign.history import Acked, Ended, Ending, Event, Fetched, History, Read, Visible
from campaign.workload import CLIENTS

Transaction = tuple[str, int]


def _showings(history: History) -> Iterator[tuple[Transaction, Event]]:
    """Each time that a part of a transaction was shown as committed."""
    reads = (each for each in history.of(Read) if CLIENTS[each.who].is_member)
    for seen in (*reads, *history.of(Visible)):
        if (sent := history.sent.get(seen.value)) and sent.transaction:
            yield (sent.who, sent.transaction), seen
    for fetched in history.of(Fetched):
        if CLIENTS[fetched.who].role == "transactional" and fetched.offset >= 0:
            yield (fetched.who, fetched.offset), fetched


def _ended(history: History, outcome: str) -> set[Transaction]:
    return {(each.who, each.transaction) for each in history.of(Ended) if each.outcome == outcome}


def aborted_ones_stay_hidden(history: History) -> Iterator[Finding]:
    asked_at = {(each.who, each.transaction): each.at for each in history.of(Ending)}
    aborted = _ended(history, "aborted")
    for transaction in sorted(_ended(history, "committed") - asked_at.keys()):
        yield Finding("aborted-read", f"{transaction} was committed by a producer that had been fenced")
    for transaction, shown in _showings(history):
        if transaction in aborted or transaction not in asked_at:
            yield Finding("aborted-read", f"{transaction} was not committed, and yet {shown}")
        elif shown.at < asked_at[transaction]:
            yield Finding("aborted-read", f"{transaction} was still open, and yet {shown}")


def committed_ones_are_whole(history: History) -> Iterator[Finding]:
    committed = _ended(history, "committed") | {transaction for transaction, _ in _showings(history)}
    log, offsets = FinalLog(history), {each.value: each.offset for each in history.of(Acked)}
    for sent in history.sent.values():
        is_due = (sent.who, sent.transaction) in committed and sent.place in log.bounds
        if is_due and sent.value not in log.visible and not log.may_lack(sent, offsets.get(sent.value, -1)):
            yield Finding("torn", f"transaction {sent.transaction} lacks {sent.value} in {sent.place}")
    # After an unknown outcome the client fences itself, which settles that, before it fetches.
    steps = [(each.at, each) for each in history.of(Ended) if (each.who, each.transaction) in committed]
    latest = defaultdict[str, int](lambda: -1)
    for _, step in sorted([*steps, *((each.began, each) for each in history.of(Fetched))], key=itemgetter(0)):
        if isinstance(step, Ended):
            latest[step.who] = max(latest[step.who], step.transaction)
        elif isinstance(step, Fetched) and step.offset < latest[step.who]:
            yield Finding("torn", f"transaction {latest[step.who]} lacks its offset: {step}")
