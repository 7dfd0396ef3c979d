"""Three nodes with logins, a browser on one of them, and clients that check what it did."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from typing import Any

import confluent_kafka as kafka
from playwright.sync_api import Locator, Page, expect, sync_playwright

from harness import Cluster, HarnessError, Penstock, penstock_binary, run
from harness.security import ACLS, PASSWORD, protocol_map

SETTINGS = {
    **ACLS,
    **protocol_map(LOGIN="SASL_PLAINTEXT"),
    "admin.password": PASSWORD,
    "auto.leader.rebalance.enable": "false",
    "group.initial.rebalance.delay.ms": "0",
    "offsets.topic.num.partitions": "3",
}
# Chromium must call nobody but the nodes.
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE_MS = 60_000


class Stage:
    def __init__(self, cluster: Cluster, page: Page) -> None:
        self.cluster = cluster
        self.page = page
        node = cluster.nodes[0]
        assert isinstance(node, Penstock)
        self.origin = f"http://{node.http}"
        self.producer = kafka.Producer({"bootstrap.servers": cluster.address, "log_level": 0})
        self.faults: list[str] = []
        """Errors of scripts, breaches of the content policy, and requests to anywhere else."""
        page.on("pageerror", lambda error: self.faults.append(error.message))
        page.on("console", lambda said: self._note("Content Security Policy" in said.text, said.text))
        page.on("request", lambda sent: self._note(not sent.url.startswith(self.origin), sent.url))

    def _note(self, is_fault: bool, text: str) -> None:
        if is_fault:
            self.faults.append(text)

    def open(self, path: str) -> None:
        self.page.goto(self.origin + path)

    def log_in(self, user: str, password: str = PASSWORD) -> None:
        self.submit("Log in", {"User": user, "Password": password})

    def follow(self, *links: str) -> None:
        for link in links:
            with self.page.expect_navigation():
                self.page.get_by_role("link", name=link, exact=True).first.click()

    def submit(self, button: str, fields: dict[str, str] | None = None) -> None:
        for label, value in (fields or {}).items():
            field = self.page.get_by_label(label, exact=True)
            if field.evaluate("field => field.tagName") == "SELECT":
                field.select_option(label=value)
            else:
                field.fill(value)
        with self.page.expect_navigation():
            self.page.get_by_role("button", name=button, exact=True).click()

    def shows(self, text: str) -> None:
        expect(self.page.locator("main")).to_contain_text(text)

    def row(self, text: str) -> Locator:
        return self.page.locator("tbody tr", has_text=text)

    def command(self, words: str, *more: str) -> Any:
        """What one of Penstock's commands prints as JSON."""
        brokers = f"--brokers={self.cluster.address}"
        return json.loads(run([penstock_binary(), *words.split(), *more, brokers, "--json"]).stdout)

    def flush(self) -> None:
        assert self.producer.flush(PATIENCE_MS / 1000) == 0

    @contextlib.contextmanager
    def consumer(self, group: str, client: str = "reader") -> Iterator[kafka.Consumer]:
        settings = {"group.id": group, "client.id": client, "auto.offset.reset": "earliest", "log_level": 0}
        settings |= {"bootstrap.servers": self.cluster.address, "enable.auto.commit": False}
        with contextlib.closing(kafka.Consumer(settings)) as consumer:
            yield consumer


@contextlib.contextmanager
def staged() -> Iterator[Stage]:
    browser = os.environ.get("HARNESS_CHROMIUM") or shutil.which("chromium")
    if browser is None:
        raise HarnessError("chromium is not installed; HARNESS_CHROMIUM can name another build of it")
    expect.set_options(timeout=PATIENCE_MS)
    with Cluster.of_penstock(SETTINGS) as cluster, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser, args=FLAGS).new_page()
        page.set_default_timeout(PATIENCE_MS)
        yield Stage(cluster, page)
