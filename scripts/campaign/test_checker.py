"""Each kind of finding is made from the smallest history that has it, and what is allowed gives none."""

import unittest

from campaign.checker import check
from campaign.checker.effort import shortfalls
from campaign.faults import DECK, schedule
from campaign.history import SECOND, History, parse
from campaign.workload import CLIENTS, SPARED_NODE

IDEMPOTENT, ONCE, HASTY, TRANSACTIONAL = (
    f"java-{role}" for role in ("idempotent", "once", "hasty", "transactional")
)


def history(*lines: str) -> History:
    """The lines are a microsecond apart, from 0, unless they begin with their time."""
    return History(parse(line if line[0].isdigit() else f"{at} {line}") for at, line in enumerate(lines))


def wrote(who: str, place: str, offset: int, value: str, key: str = "k", transaction: int = 0) -> list[str]:
    return [f"{who} Sent {place} {value} {key} {transaction}", f"{who} Acked {place} {offset} {value}"]


def final(place: str, *values: str, start: int = 0, hidden: tuple[str, ...] = ()) -> list[str]:
    """A log on one node. `-` is a record that compaction has removed."""
    end = start + len(values)
    lines = [f"script Bounds {place} {start} {end} {end} 1"]
    for offset, value in ((offset, value) for offset, value in enumerate(values, start) if value != "-"):
        lines += [f"script Stored {place} {offset} {value}", f"script Held {place} 1 {offset} 7"]
        lines += [] if value in hidden else [f"script Visible {place} {offset} {value}"]
    return lines


TWO = [*wrote(IDEMPOTENT, "synced-0", 0, "a"), *wrote(IDEMPOTENT, "synced-0", 1, "b")]
OPEN = [*wrote(TRANSACTIONAL, "output-0", 0, "a", "k", 1), *wrote(TRANSACTIONAL, "output-0", 1, "b", "k", 1)]
ENDING = [*OPEN, f"{TRANSACTIONAL} Ending 1"]


class Judged(unittest.TestCase):
    def finds(self, kinds: str, *lines: str) -> None:
        self.assertEqual({finding.kind for finding in check(history(*lines))}, set(kinds.split()))


class Records(Judged):
    def test_a_sound_history_has_no_finding(self) -> None:
        reads = ["java-tail Read synced-0 0 a", "java-tail Read synced-0 1 b"]
        self.finds("", *TWO, *reads, *final("synced-0", "a", "b"))

    def test_an_acknowledged_record_must_stay(self) -> None:
        self.finds("lost", *TWO, *final("synced-0", "a"))
        self.finds("lost", *wrote(IDEMPOTENT, "cached-0", 0, "a"), *final("cached-0"))

    def test_acks_1_may_be_lost_only_unread_and_with_another_leader(self) -> None:
        replaced = [*wrote(HASTY, "hasty-0", 0, "a"), *wrote(HASTY, "hasty-0", 0, "b")]
        self.finds("", *replaced, *final("hasty-0", "b"))
        self.finds("lost", *wrote(HASTY, "hasty-0", 0, "a"), "java-tail Read hasty-0 0 a", *final("hasty-0"))
        self.finds("lost", *wrote(HASTY, "lone-0", 0, "a"), *final("lone-0"))

    def test_compaction_removes_only_what_a_later_record_of_its_key_replaces(self) -> None:
        first = wrote(IDEMPOTENT, "compacted-0", 0, "a")
        for key, kinds in (("k", ""), ("other", "lost")):
            second = wrote(IDEMPOTENT, "compacted-0", 1, "b", key)
            self.finds(kinds, *first, *second, *final("compacted-0", "-", "b"))

    def test_a_log_starts_where_it_was_trimmed_to(self) -> None:
        trimming, trimmed = "script Trimming synced-0 1", "script Trimmed synced-0 1"
        self.finds("", *TWO, trimming, *final("synced-0", "b", start=1))
        self.finds("lost", *TWO, *final("synced-0", "b", start=1))
        self.finds("undeleted", *TWO, trimming, trimmed, *final("synced-0", "a", "b"))

    def test_a_deleted_topic_keeps_no_record(self) -> None:
        written = wrote("java-scratch", "scratch-0", 0, "a")
        self.finds("undeleted", *written, "script Deleted 2", *final("scratch-0", "a"))
        self.finds("", *written, "script Deleted 1", *final("scratch-0", "a"))

    def test_a_record_has_one_offset(self) -> None:
        self.finds("repeated", *wrote(IDEMPOTENT, "synced-0", 0, "a"), *final("synced-0", "a", "a"))
        self.finds("", *wrote("librdkafka-once", "synced-0", 0, "a"), *final("synced-0", "a", "a"))

    def test_an_offset_has_one_record(self) -> None:
        self.finds("two-values", *TWO, f"{ONCE} Sent synced-0 c k 0", "java-tail Read synced-0 1 c")

    def test_only_what_was_sent_there_is_read(self) -> None:
        self.finds("never-sent", "java-tail Read synced-0 0 a")
        self.finds("never-sent", *TWO, "java-tail Read synced-1 0 a")

    def test_an_idempotent_producer_keeps_its_order(self) -> None:
        self.finds(
            "reordered", *wrote(IDEMPOTENT, "synced-0", 1, "a"), *wrote(IDEMPOTENT, "synced-0", 0, "b")
        )

    def test_a_reader_goes_back_only_when_it_is_placed_anew(self) -> None:
        second, first = "java-classic Read synced-0 1 b", "java-classic Read synced-0 0 a"
        self.finds("reordered", *TWO, second, first)
        self.finds("", *TWO, second, "java-classic Placed synced-0", first)

    def test_a_group_skips_no_record(self) -> None:
        second = [*TWO, "java-classic Read synced-0 1 b", *final("synced-0", "a", "b")]
        self.finds("skipped", *second)
        self.finds("", *second, "librdkafka-classic Read synced-0 0 a")

    def test_not_written_is_true(self) -> None:
        sent, log = f"{ONCE} Sent synced-0 a k 0", final("synced-0", "a")
        self.finds("written-after-all", sent, f"{ONCE} Failed a 6", *log)
        self.finds("", sent, f"{ONCE} Failed a 7", *log)

    def test_a_producer_that_retries_for_ever_never_fails(self) -> None:
        self.finds("refused", f"{IDEMPOTENT} Sent synced-0 a k 0", f"{IDEMPOTENT} Failed a 45")


class Transactions(Judged):
    def test_only_readers_of_uncommitted_records_see_an_aborted_one(self) -> None:
        aborted = [*OPEN, f"{TRANSACTIONAL} Ended 1 aborted"]
        self.finds(
            "", *aborted, "java-tail Read output-0 0 a", *final("output-0", "a", "b", hidden=("a", "b"))
        )
        self.finds("aborted-read", *aborted, "java-classic Read output-0 0 a")
        self.finds("aborted-read", *aborted, f"{TRANSACTIONAL} Fetched output-0 1 5")

    def test_a_fenced_producer_commits_nothing(self) -> None:
        self.finds("aborted-read", *OPEN, f"{TRANSACTIONAL} Ended 1 committed")

    def test_an_open_one_is_not_read(self) -> None:
        self.finds("aborted-read", *OPEN, "java-classic Read output-0 0 a", f"{TRANSACTIONAL} Ending 1")

    def test_a_committed_one_shows(self) -> None:
        committed = [*ENDING, f"{TRANSACTIONAL} Ended 1 committed"]
        self.finds("", *committed, *final("output-0", "a", "b"))
        self.finds("torn", *committed, *final("output-0", "a", "b", hidden=("a", "b")))

    def test_one_in_doubt_shows_whole_or_not_at_all(self) -> None:
        unknown = [*ENDING, f"{TRANSACTIONAL} Ended 1 unknown"]
        self.finds("", *unknown, *final("output-0", "a", "b", hidden=("a", "b")))
        self.finds("torn", *unknown, *final("output-0", "a", "b", hidden=("b",)))
        self.finds("torn", *unknown, f"{TRANSACTIONAL} Fetched output-0 -1 6", *final("output-0", "a", "b"))


class Offsets(Judged):
    COMMITS = (
        "java-classic Committing synced-0 5 0",
        "java-classic Committed synced-0 5 0",
        "librdkafka-classic Committing synced-0 9 2",
        "librdkafka-classic Committed synced-0 9 2",
    )

    def test_a_fetch_gives_the_last_commit(self) -> None:
        for offset, kinds in ((9, ""), (5, "offset-lost"), (-1, "offset-lost"), (12, "offset-lost")):
            self.finds(kinds, *self.COMMITS, f"java-classic Fetched synced-0 {offset} 4")

    def test_a_fetch_during_a_commit_gives_either(self) -> None:
        for offset in (5, 9):
            self.finds("", *self.COMMITS, f"java-classic Fetched synced-0 {offset} 3")

    def test_a_commit_in_doubt_may_arrive_late(self) -> None:
        self.finds("", self.COMMITS[0], *self.COMMITS[2:], "java-classic Fetched synced-0 5 4")


class Cluster(Judged):
    def test_replicas_hold_the_same_records(self) -> None:
        first = ["script Bounds synced-0 0 1 1 1,2", "script Held synced-0 1 0 7"]
        self.finds("", *first, "script Held synced-0 2 0 7")
        self.finds("replicas-differ", *first, "script Held synced-0 2 0 8")
        self.finds("replicas-differ", *first)

    def test_no_transaction_hangs(self) -> None:
        self.finds("no-recovery", "script Bounds __consumer_offsets-0 0 3 4 1")

    def test_every_client_gets_on_after_a_round(self) -> None:
        lines = [f"{who} Ended 1 committed" for who in CLIENTS if who.endswith("transactional")]
        for client in CLIENTS.values():
            for place in client.places:
                value, who = f"{client.name}/{place}", client.name
                deeds = [f"{who} Read {place} 0 {value}", f"{who} Committed {place} 1 0"]
                lines += (
                    wrote(who, place, 0, value)
                    if client.writes
                    else [f"{ONCE} Sent {place} {value} k 0", *deeds]
                )

        def unrecovered(without: str, since: int = 0) -> list[str]:
            kept = [line for line in lines if without not in line]
            findings = check(history(*kept, f"{SECOND} script Healed {since}"))
            return [text.partition(" for ")[2] for kind, text in findings if kind == "no-recovery"]

        self.assertEqual(unrecovered("nothing"), [])
        self.assertEqual(unrecovered(f"{ONCE} Acked synced-1"), [f"{ONCE} to write synced-1"])
        self.assertEqual(unrecovered("classic Committed output-2"), ["group classic to commit output-2"])
        self.assertIn("java-tail to read lone-0", unrecovered("nothing", since=len(lines)))

    def test_an_alarm_is_a_finding(self) -> None:
        self.finds("node-failed", "script Alarm node-failed node 2 panicked")

    def test_a_run_that_did_too_little_fails(self) -> None:
        lacking = [text for _, text in shortfalls(history(*TWO, "script Effect kill 1"), ["kill", "wipe"])]
        self.assertLessEqual(
            {"wipe never took effect", f"{ONCE}: 0 acknowledged", f"{TRANSACTIONAL}: 0 committed"},
            set(lacking),
        )
        self.assertFalse({"kill never took effect", f"{IDEMPOTENT}: 0 acknowledged"} & set(lacking))

    def test_a_seed_deals_every_fault_and_one_victim_for_each_round(self) -> None:
        rounds = list(schedule(7, range(1, 6), len(DECK)))
        self.assertEqual(rounds, list(schedule(7, range(1, 6), len(DECK))))
        self.assertCountEqual([fault.kind for faults in rounds for fault in faults], DECK)
        for faults in rounds:
            [victim] = {fault.victim for fault in faults}
            self.assertNotEqual(victim, SPARED_NODE)
