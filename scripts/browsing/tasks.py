"""Each task of the console, as an operator does it. The steps build on each other."""

import re
from collections.abc import Callable
from typing import Any

import confluent_kafka as kafka
from confluent_kafka.admin import AdminClient, NewTopic
from playwright.sync_api import expect

from browsing.stage import Stage
from harness import wait_until

# Were it ever taken for markup, it would not be found as text.
MARKUP = """"'><img src=x onerror=alert(1)></pre>&amp;"""
GROUP = f"../{MARKUP}?#"
BINARY = bytes(range(256))
DOCUMENT = '{"z":12345678901234567890,"a":"<script>alert(1)</script>"}'
HOUR_MS = 3_600_000
NOON_MS = 1_767_268_800_000

TASKS: list[Callable[[Stage], None]] = []


def partitions(stage: Stage, topic: str) -> Any:
    return stage.command(f"topic describe {topic}")["partitions"]


@TASKS.append
def logging_in_leads_to_the_page_that_was_asked_for(stage: Stage) -> None:
    stage.open("/topics?q=x")
    stage.log_in(MARKUP, "wrong")
    stage.shows("the password is wrong")
    expect(stage.page.get_by_label("User")).to_have_value(MARKUP)
    stage.log_in("admin")
    expect(stage.page).to_have_url(f"{stage.origin}/topics?q=x")


@TASKS.append
def a_topic_is_created_altered_and_grown(stage: Stage) -> None:
    stage.follow("New topic")
    stage.submit("Create the topic", {"Name": MARKUP, "Partitions": "2", "Retention": "-1"})
    stage.shows("a name has up to 249")
    stage.submit("Create the topic", {"Name": "orders", "Other settings": "segment.bytes = 256MiB\n"})
    stage.shows('Created topic "orders"')
    stage.follow("Settings", "segment.ms")
    stage.submit("Save", {"Value": "soon"})
    expect(stage.page.get_by_role("alert")).to_contain_text("soon")
    stage.submit("Save", {"Value": "2h"})
    expect(stage.row("segment.ms").first).to_contain_text("2h own")
    own = {"retention.ms": "-1", "segment.bytes": str(256 << 20)}
    assert stage.command("topic describe orders")["settings"] == own | {"segment.ms": str(2 * HOUR_MS)}
    stage.follow("segment.ms")
    stage.submit("Use the broker's default")
    assert stage.command("topic describe orders")["settings"] == own
    stage.follow("Add partitions…")
    stage.submit("Add the partitions", {"New total": "3"})
    expect(stage.row("in sync")).to_have_count(3)


@TASKS.append
def messages_are_sent_byte_for_byte_and_shown_as_text(stage: Stage) -> None:
    stage.follow("Send a message")
    stage.submit("Send", {"Key": MARKUP, "Value": DOCUMENT, "Headers": f"<b>={MARKUP}", "Partition": "0"})
    stage.follow("Send a message")
    stage.submit("Send", {"Value": BINARY.hex(" "), "Value as": "Hexadecimal", "Partition": "0"})
    stage.follow("Send a message")
    stage.submit("Send", {"Key": "gone", "Value as": "Null", "Partition": "0"})
    stage.follow("Send a message")
    stage.submit("Send", {"Value": f"\n{MARKUP}\n", "Partition": "0"})
    with stage.consumer("check") as consumer:
        consumer.assign([kafka.TopicPartition("orders", 0, 0)])
        read = [(it.key(), it.value(), it.headers()) for it in consumer.consume(4, timeout=60)]
    assert read == [
        (MARKUP.encode(), DOCUMENT.encode(), [("<b>", MARKUP.encode())]),
        (None, BINARY, None),
        (b"gone", None, None),
        (None, f"\n{MARKUP}\n".encode(), None),
    ], read
    text, tombstone, binary, document = stage.page.locator("details").all()
    assert text.locator("pre").text_content() == f"\n{MARKUP}\n"
    expect(tombstone).to_contain_text("a tombstone")
    expect(binary).to_contain_text(
        "000040  40 41 42 43 44 45 46 47 48 49 4a 4b 4c 4d 4e 4f  @ABCDEFGHIJKLMNO"
    )
    binary.locator("summary").click()
    with stage.page.expect_download() as download:
        binary.get_by_text("Download").click()
    assert download.value.path().read_bytes() == BINARY
    document.locator("summary").click()
    document.get_by_text("Open this message").click()
    expect(stage.page.locator("h1")).to_have_text("Message 0")
    laid_out = '{\n  "z": 12345678901234567890,\n  "a": "<script>alert(1)</script>"\n}'
    assert stage.page.locator("pre").all_text_contents() == [MARKUP, laid_out]
    expect(stage.page.locator(".headers")).to_have_text(f"<b>{MARKUP}")


@TASKS.append
def messages_are_found_by_offset_time_and_text(stage: Stage) -> None:
    for number in range(200):
        stage.producer.produce("orders", f"order {number}.", partition=1, timestamp=NOON_MS + number * 60_000)
    stage.flush()
    stage.follow("orders")
    rows = stage.page.locator("summary")
    stage.submit("Show", {"From": "120", "Partitions": "1"})
    expect(rows.first).to_contain_text("order 120.")
    stage.follow("Newer")
    expect(rows.first).to_contain_text("order 170.")
    stage.submit("Show", {"From": "2026-01-01 13:30:00"})
    expect(rows.first).to_contain_text(re.compile(r"2026-01-01 13:30:00.000.*order 90\."))
    stage.submit("Show", {"From": "", "Partitions": "", "Filter": "ORDER 7."})
    expect(rows).to_have_text([re.compile(r"order 7\.")])
    stage.submit("Show", {"Filter": MARKUP})
    expect(rows).to_have_count(2)


@TASKS.append
def a_live_view_shows_each_new_match_once(stage: Stage) -> None:
    stage.submit("Show", {"Filter": "live"})
    stage.follow("Follow live")
    stage.shows("Waiting for messages")
    for count in (1, 2):
        stage.producer.produce("orders", "other", partition=2)
        stage.producer.produce("orders", f"live {count} {MARKUP}", partition=2)
        stage.flush()
        expect(stage.page.locator("summary").first).to_contain_text(f"live {count} {MARKUP}")
        expect(stage.page.locator("summary")).to_have_count(count)


@TASKS.append
def a_group_shows_its_members_and_lag_and_is_reset_and_deleted(stage: Stage) -> None:
    with stage.consumer(GROUP, client=MARKUP) as consumer:
        consumer.subscribe(["orders"])
        assert consumer.poll(60) is not None
        consumer.commit(offsets=[kafka.TopicPartition("orders", 1, 150)], asynchronous=False)
        stage.follow("Groups")
        expect(stage.row(GROUP).locator("td")).to_have_text([GROUP, "stable", "orders", "1", "50"])
        stage.follow(GROUP)
        cells = stage.page.locator("tbody tr").first.locator("td")
        expect(cells).to_have_text(
            ["orders", "1", "150", "200", "50", re.compile(r"\dd"), f"{MARKUP} on 127.0.0.1"]
        )
        expect(stage.page.get_by_role("img", name="Lag, at most 50")).to_be_visible()
        stage.follow("Members")
        expect(stage.row(MARKUP)).to_contain_text("orders 0, 1, 2")
        stage.follow("Reset offsets…")
        stage.shows("stop its consumers first")
    stage.submit("Preview", {"Resume at": "-20", "Topic": "orders", "Partitions": "1"})
    expect(stage.row("orders").locator("td")).to_have_text(["orders", "1", "150", "180", "30"])
    assert stage.command("group describe", GROUP)["lag"] == 50
    stage.submit("Reset the offsets")
    assert stage.command("group describe", GROUP)["lag"] == 20
    stage.follow("Delete…")
    stage.submit("Delete the group")
    stage.shows("Deleted group")
    assert GROUP not in [group["name"] for group in stage.command("group list")]


@TASKS.append
def a_trim_deletes_only_what_its_preview_showed(stage: Stage) -> None:
    stage.follow("Topics", "orders", "Trim…")
    stage.submit("Preview", {"Delete the records before": "end", "Partitions": "1"})
    stage.shows("Records to delete: 200")
    stage.producer.produce("orders", "late", partition=1)
    stage.flush()
    stage.submit("Delete the records")
    assert [(it["start"], it["end"]) for it in partitions(stage, "orders")] == [(0, 4), (200, 201), (0, 4)]


@TASKS.append
def a_move_shows_its_progress_and_is_cancelled(stage: Stage) -> None:
    stage.command("topic create bulk --partitions 1 --replicas 1")
    for _ in range(100):
        stage.producer.produce("bulk", bytes(100_000))
    stage.flush()
    (home,) = partitions(stage, "bulk")[0]["replicas"]
    stage.follow("Topics", "bulk", "Partitions", "Move")
    stage.submit("Plan", {"Replicas": str(home % 3 + 1)})
    stage.shows("1 new replica and 10.0 MB to copy")
    stage.submit("Start the moves", {"Throttle": "10kB"})
    expect(stage.row("bulk")).to_contain_text("of 10.0 MB")
    stage.follow("Topics")
    expect(stage.row("bulk")).to_contain_text("moving")
    stage.follow("bulk", "Partitions")
    expect(stage.page.locator("tbody tr")).to_contain_text("moving")
    stage.follow("Moves", "Cancel all moves…")
    stage.submit("Stop the moves")
    stage.shows("No partition is moving")
    described = stage.command("topic describe bulk")
    assert (described["partitions"][0]["replicas"], described["settings"]) == ([home], {}), described


@TASKS.append
def a_throttle_that_was_left_on_is_lifted(stage: Stage) -> None:
    stage.command("topic alter bulk --set leader.replication.throttled.replicas=*")
    stage.follow("Lift throttles…")
    stage.submit("Lift the throttles")
    stage.shows("Lifted all throttles")
    assert stage.command("topic describe bulk")["settings"] == {}


@TASKS.append
def balancing_changes_a_replication_factor_and_lifts_its_throttle(stage: Stage) -> None:
    stage.follow("Balance…")
    stage.submit("Plan", {"Topics": "bulk", "Replication factor": "3"})
    stage.submit("Start the moves", {"Throttle": "100MB"})
    stage.shows("No partition is moving")
    assert len(partitions(stage, "bulk")[0]["in_sync"]) == 3
    wait_until(lambda: not stage.command("topic describe bulk")["settings"], "the throttle to be lifted")


@TASKS.append
def the_overview_follows_a_failure_and_an_election_restores_the_leaders(stage: Stage) -> None:
    stage.follow("Overview")
    expect(stage.page.locator(".state")).to_have_text("Healthy")
    expect(stage.row(" free")).to_have_count(3)
    expect(stage.page.get_by_role("img", name=re.compile(r"Produced, at most .*[kM]B"))).to_be_visible()
    stage.cluster.nodes[2].kill()
    stage.shows("node 3 is down")
    expect(stage.row("orders").first).to_contain_text("under-replicated")
    stage.cluster.nodes[2].start()
    expect(stage.page.locator(".state")).to_have_text("Healthy")
    assert any(it["leader"] != it["replicas"][0] for it in partitions(stage, "orders"))
    stage.follow("Moves", "Elect leaders…")
    stage.submit("Elect leaders")
    assert all(it["leader"] == it["replicas"][0] for it in partitions(stage, "orders"))


@TASKS.append
def a_new_user_has_the_rights_that_it_is_given(stage: Stage) -> None:
    stage.follow("Users", "New user")
    stage.submit("Create the user", {"Name": MARKUP})
    password = stage.page.locator("#password").inner_text()
    stage.follow("ACLs", "New ACL")
    stage.page.get_by_label("Read").check()
    stage.submit("Add the ACL", {"User": MARKUP, "Name": "ord*"})
    expect(stage.row(MARKUP)).to_contain_text("allowReadTopicord prefix")
    stage.submit("Log out")
    stage.log_in(MARKUP, password)
    expect(stage.page.locator("aside")).to_contain_text(MARKUP)
    stage.follow("Topics")
    expect(stage.page.locator("tbody a")).to_have_text(["orders"])
    stage.follow("orders", "Delete…")
    stage.submit("Delete the topic", {"Type the topic's name": "orders"})
    stage.shows("an administrator gives rights")
    stage.submit("Log out")
    stage.log_in("admin")


@TASKS.append
def a_password_is_replaced_and_an_acl_a_user_and_a_topic_are_deleted(stage: Stage) -> None:
    stage.follow("Users", "New password")
    stage.submit("Replace the password", {"Password": "another"})
    stage.submit("Log out")
    stage.log_in(MARKUP, "another")
    stage.submit("Log out")
    stage.log_in("admin")
    stage.follow("ACLs", "Delete")
    stage.submit("Delete the ACL")
    stage.follow("Users", "Delete")
    stage.submit("Delete the user")
    assert stage.command("acl list") == stage.command("user list") == []
    stage.follow("Topics", "bulk", "Delete…")
    stage.submit("Delete the topic", {"Type the topic's name": "orders"})
    stage.shows("nothing was deleted")
    stage.submit("Delete the topic", {"Type the topic's name": "bulk"})
    assert [topic["name"] for topic in stage.command("topic list")] == ["orders"]


@TASKS.append
def a_long_list_is_paged_and_searched_by_keyboard_alone(stage: Stage) -> None:
    admin = AdminClient({"bootstrap.servers": stage.cluster.address})
    for created in admin.create_topics([NewTopic(f"t{number:03}", 1, 1) for number in range(120)]).values():
        created.result()
    stage.follow("Overview")
    with stage.page.expect_navigation():
        stage.page.keyboard.type("gt")
    stage.shows("50 of 121")
    stage.follow("Next")
    expect(stage.page.locator("tbody a").first).to_have_text("t049")
    stage.page.keyboard.type("/T11")
    expect(stage.page.locator("tbody a")).to_have_count(10)
    expect(stage.page).to_have_url(f"{stage.origin}/topics?q=T11")
    for key in ("Escape", "j", "j", "j", "k", "Enter"):
        stage.page.keyboard.press(key)
    expect(stage.page.locator("h1")).to_have_text("t111")
