"""Fills a cluster with a small shop's traffic, and takes a picture of every page in both themes."""

import json
import math
import random
import time
from pathlib import Path
from typing import Literal

from browsing.stage import Stage
from harness import Penstock, penstock_binary, run

TOPICS = {"orders": 6, "payments": 6, "clicks": 12, "inventory": 3, "shipments": 3, "audit-log": 1}
GROUPS = {"billing": "orders", "fraud-check": "payments", "analytics": "clicks"}
TRAFFIC_SECONDS = 100
THEMES: tuple[Literal["light", "dark"], ...] = ("light", "dark")
PAGES = {
    "overview": "/",
    "topics": "/topics",
    "new-topic": "/new-topic",
    "messages": "/topics/orders",
    "following": "/topics/orders?follow=on&q=express",
    "binary": "/topics/audit-log/messages/0/0",
    "send": "/topics/orders/send",
    "partitions": "/topics/orders/partitions",
    "add-partitions": "/topics/orders/add-partitions",
    "settings": "/topics/orders/settings",
    "setting": "/topics/orders/settings/retention.ms",
    "trim": "/topics/orders/trim?before=100",
    "delete-topic": "/topics/orders/delete",
    "groups": "/groups",
    "lag": "/groups/billing",
    "members": "/groups/billing/members",
    "reset": "/groups/fraud-check/reset?to=start",
    "delete-group": "/groups/billing/delete",
    "balance": "/moves/balance?topics=shipments&factor=3",
    "elect": "/moves/elect",
    "users": "/users",
    "new-user": "/new-user",
    "password": "/users/billing/password",
    "delete-user": "/users/billing/delete",
    "mirrors": "/mirrors",
    "acls": "/acls",
    "new-acl": "/new-acl",
    "missing": "/topics/nothing",
}


def furnish(stage: Stage) -> None:
    for topic, count in TOPICS.items():
        replicas = 1 if topic == "shipments" else 3
        stage.command(f"topic create {topic} -p {count} -r {replicas} --set retention.ms=259200000")
    for group, topic in GROUPS.items():
        stage.command(f"user create {group}")
        stage.command(f"acl allow {group} read --topic {topic}* --group {group}")
        stage.command(f"group reset {group} --topic {topic} --to start")
    stage.command("acl deny * delete --topic audit-log")
    stage.producer.produce("audit-log", b"\0\0\0\0\x07\x12signed in\x02" + random.randbytes(90), "session-17")


def trade(stage: Stage, count: int) -> None:
    for topic in random.choices(list(TOPICS)[:-1], weights=(4, 3, 9, 1, 2), k=count):
        items = [{"sku": f"A-{random.randrange(100, 999)}", "quantity": random.randrange(1, 5)}]
        order = {"id": random.randrange(10**6), "total": random.randrange(10**4) / 100, "items": items}
        value = json.dumps(order | {"shipping": random.choice(["standard", "express"]), "gift": False})
        stage.producer.produce(topic, value, f"customer-{random.randrange(9999)}", headers={"source": "web"})
    stage.flush()


def photograph(stage: Stage, folder: Path) -> None:
    def shoot(name: str) -> None:
        for theme in THEMES:
            stage.page.emulate_media(color_scheme=theme)
            stage.page.screenshot(path=folder / f"{name}-{theme}.png")

    stage.page.set_viewport_size({"width": 1360, "height": 800})
    furnish(stage)
    with stage.consumer("billing", client="billing-1") as consumer:
        consumer.subscribe(["orders"])
        began = time.monotonic()
        while (elapsed := time.monotonic() - began) < TRAFFIC_SECONDS:
            trade(stage, int(300 + 120 * math.sin(elapsed / 7) + elapsed))
            if consumer.consume(random.randrange(40, 90), timeout=0.1):
                consumer.commit()
            time.sleep(0.2)
        stage.open("/login")
        shoot("login")
        stage.log_in("admin")
        for name, path in PAGES.items():
            stage.open(path)
            if name == "messages":
                stage.page.locator("summary").nth(2).click()
            shoot(name)
    with Penstock(cores=1) as source:
        for topic in ("invoices", "returns"):
            run([penstock_binary(), "topic", "create", topic, "-p", "3", f"--brokers={source.address}"])
        stage.command(f"mirror start old-site --from {source.address}")
        stage.open("/mirrors/old-site")
        stage.shows("returns")
        shoot("mirror")
        stage.follow("Mirrors")
        shoot("mirrors")
        stage.command("mirror delete old-site")
    stage.open(PAGES["balance"])
    stage.submit("Start the moves", {"Throttle": "1kB"})
    shoot("moves")
    stage.follow("Cancel all moves…")
    shoot("cancel")
    stage.follow("ACLs", "Delete")
    shoot("delete-acl")
    stage.follow("Overview")
    stage.cluster.nodes[2].kill()
    stage.shows("node 3 is down")
    shoot("unhealthy")
