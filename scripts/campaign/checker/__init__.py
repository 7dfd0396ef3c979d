"""Judges a history, and looks at nothing else.

A history without a final read is judged as far as it goes, so a run can stop at its first finding.
"""

from campaign.checker import offsets, records, recovery, replicas, transactions
from campaign.checker.finding import Finding
from campaign.history import Alarm, History

RULES = (
    records.each_has_one_offset,
    records.order_is_kept,
    records.errors_are_true,
    records.none_is_lost,
    records.readers_skip_none,
    records.deletions_last,
    transactions.aborted_ones_stay_hidden,
    transactions.committed_ones_are_whole,
    offsets.commits_last,
    replicas.all_agree,
    recovery.all_recover,
)


def check(history: History) -> list[Finding]:
    alarms = [Finding(alarm.kind, alarm.text) for alarm in history.of(Alarm)]
    return alarms + [finding for rule in RULES for finding in rule(history)]
