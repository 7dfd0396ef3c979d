"""Once the faults stop, every client gets on with each of its partitions."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from operator import attrgetter

from campaign.checker.finding import Finding
from campaign.history import Acked, Bounds, Committed, Ended, Event, Healed, History, Read, Sent
from campaign.workload import CLIENTS


class Progress:
    """What has yet to happen after a moment. Only records that are sent after it count."""

    def __init__(self, since: int) -> None:
        self._since = since
        self._fresh: set[str] = set()
        self.awaited: set[str] = set()
        for client in CLIENTS.values():
            verbs = ["write"] if client.writes else ["read", "commit"] if client.is_member else ["read"]
            if client.role != "browse":
                self.awaited |= {f"{client.team} to {verb} {at}" for verb in verbs for at in client.places}
            if client.role == "transactional":
                self.awaited.add(f"{client.team} to commit")

    def note(self, events: Iterable[Event]) -> None:
        """Takes events in the order of their times."""
        for event in events:
            match event:
                case Sent() if event.at >= self._since:
                    self._fresh.add(event.value)
                case Acked() if event.value in self._fresh:
                    self._done(event, f"write {event.place}")
                case Read() if event.value in self._fresh:
                    self._done(event, f"read {event.place}")
                case Committed() if event.began >= self._since:
                    self._done(event, f"commit {event.place}")
                case Ended(outcome="committed") if event.at >= self._since:
                    self._done(event, "commit")

    def _done(self, event: Event, deed: str) -> None:
        self.awaited.discard(f"{CLIENTS[event.who].team} to {deed}")


def all_recover(history: History) -> Iterator[Finding]:
    events, time = history.events, attrgetter("at")
    for healed in history.of(Healed):
        progress = Progress(healed.began)
        first, last = bisect_left(events, healed.began, key=time), bisect_right(events, healed.at, key=time)
        progress.note(events[first:last])
        for awaited in sorted(progress.awaited):
            yield Finding("no-recovery", f"waited in vain from {healed.began} for {awaited}")
    for bounds in history.of(Bounds):
        if bounds.stable != bounds.end:
            yield Finding("no-recovery", f"a transaction hangs in {bounds.place} at {bounds.stable}")
