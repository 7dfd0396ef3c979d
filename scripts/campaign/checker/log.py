"""The partitions as the final read found them."""

from collections import defaultdict

from campaign.history import Bounds, History, Sent, Stored, Visible
from campaign.workload import COMPACTED


class FinalLog:
    def __init__(self, history: History) -> None:
        self.bounds = {each.place: each for each in history.of(Bounds)}
        self.stored = {each.value for each in history.of(Stored)}
        self.visible = {each.value for each in history.of(Visible)}
        self._latest_of_key = defaultdict[tuple[str, str], int](lambda: -1)
        for each in history.of(Visible):
            if each.place in COMPACTED.places and (sent := history.sent.get(each.value)):
                self._latest_of_key[each.place, sent.key] = each.offset

    def may_lack(self, record: Sent, offset: int) -> bool:
        """Whether DeleteRecords or compaction had the right to remove the record at this offset."""
        start = self.bounds[record.place].start
        is_trimmed = start > 0 and offset < start
        return is_trimmed or self._latest_of_key[record.place, record.key] > max(offset, -1)
