"""What a run has done. One that did too little has shown nothing."""

from collections import Counter
from collections.abc import Iterable, Iterator

from campaign.checker.finding import Finding
from campaign.checker.log import FinalLog
from campaign.checker.records import may_be_lost, says_not_written
from campaign.history import Acked, Committed, Effect, Ended, Event, Failed, Fetched, Held, History, Read
from campaign.workload import CLIENTS, COMPACTED


def deeds(history: History) -> Counter[tuple[str, str]]:
    """By who did them."""
    counted: dict[str, type[Event]] = {
        "acknowledged": Acked,
        "read": Read,
        "offset commits": Committed,
        "offset fetches": Fetched,
    }
    counts = Counter((each.who, name) for name, kind in counted.items() for each in history.of(kind))
    counts.update((each.who, each.outcome) for each in history.of(Ended))
    counts.update(
        (each.who, "refused" if says_not_written(each) else "in doubt") for each in history.of(Failed)
    )
    log = FinalLog(history)
    for acked in history.of(Acked):
        if acked.place in log.bounds and acked.value not in log.stored:
            counts[acked.who, "compacted away"] += acked.place in COMPACTED.places
            counts[acked.who, "lost as acks=1 allows"] += may_be_lost(acked)
    counts.update((each.who, "records on disk") for each in history.of(Held))
    return +counts


def shortfalls(history: History, kinds: Iterable[str]) -> Iterator[Finding]:
    """`kinds` are the faults and chores that must have taken effect."""
    done = deeds(history)
    for client in CLIENTS.values():
        wanted = ["acknowledged"] if client.writes else ["read"]
        wanted += ["offset commits", "offset fetches"] if client.is_member else []
        wanted += ["committed", "aborted", "offset fetches"] if client.role == "transactional" else []
        wanted += ["compacted away"] if client.role == "idempotent" else []
        for deed in (deed for deed in wanted if not done[client.name, deed]):
            yield Finding("too-little", f"{client.name}: 0 {deed}")
    for kind in sorted(set(kinds) - {each.kind for each in history.of(Effect)}):
        yield Finding("too-little", f"{kind} never took effect")
