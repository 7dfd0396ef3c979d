"""Debian's rsyslog collects a log file: once if a broker is killed, and at least once if it is itself."""

import json
from pathlib import Path

import harness
from harness.cache import cached
from pipelines.build import INSTALL_TIMEOUT
from pipelines.stage import Input, Stage, append_lines

COMPARED_WITH_KAFKA = False
PACKAGES = ["rsyslog", "rsyslog-kafka", "librdkafka1", "libestr0", "libfastjson4", "liblognorm5"]
# The size of a burst of input.
PART = 5000
LINES = [f'order {number} of "Zoë" is paid' for number in range(5 * PART)]


def install() -> Path:
    """Unpacked and not installed, since the package would start a service."""

    def unpack(folder: Path) -> None:
        harness.run(["env", "--chdir", folder, "apt-get", "download", *PACKAGES], timeout=INSTALL_TIMEOUT)
        for package in folder.glob("*.deb"):
            harness.run(["dpkg", "--extract", package, folder])

    return cached("rsyslog", [Path("/etc/debian_version")], unpack)


def run(stage: Stage) -> object:
    root, topic, log = install(), stage.topic("logs"), stage.folder / "shop.txt"
    [modules] = root.glob("usr/lib/*/rsyslog")
    source = Input(LINES, lambda lines: append_lines(log, lines))

    def collected() -> list[str]:
        return [json.loads(str(record.value))["message"] for record in stage.read(topic)]

    def await_lines(count: int) -> None:
        stage.wait(lambda: set(collected()) >= set(LINES[:count]), f"{count} lines")

    source.feed(PART)
    daemon: list[str | Path] = ["env", f"LD_LIBRARY_PATH={modules.parent}", root / "usr/sbin/rsyslogd"]
    flags: list[str | Path] = ["-n", "-iNONE", "-M", modules, "-f", stage.configure("rsyslog/rsyslog.conf")]
    job = stage.start("rsyslog", daemon + flags)
    await_lines(PART)
    if stage.kills:
        with source.trickling():
            await_lines(PART + 1)
            with stage.killed(stage.leader(topic)):
                await_lines(source.feed(PART))
                lines = collected()
                stage.check(len(lines) == len(set(lines)), "the loss of a broker repeated no line")
                fed = source.feed(2 * PART)
                job.kill()
                stage.check_midway(len(collected()), fed, "lines")
        job.start()
    await_lines(source.feed())
    job.stop()

    lines = collected()
    repeated = len(lines) - len(LINES)
    is_right = set(lines) == set(LINES) and (stage.kills or not repeated)
    stage.check(is_right, f"each of {len(LINES)} lines was collected, with {repeated} repeats")
    return lines
