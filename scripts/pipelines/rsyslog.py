"""Debian's rsyslog collects a log file: once if a broker is killed, and at least once if it is itself."""

import json
from pathlib import Path

import harness
from harness.cache import cached
from pipelines.build import INSTALL_TIMEOUT
from pipelines.stage import Stage

COMPARED_WITH_KAFKA = False
PACKAGES = ["rsyslog", "rsyslog-kafka", "librdkafka1", "libestr0", "libfastjson4", "liblognorm5"]
# The input comes in five parts of this size.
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

    def feed(part: int) -> None:
        with log.open("a", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in LINES[(part - 1) * PART : part * PART])

    def collected() -> list[str]:
        return [json.loads(str(record.value))["message"] for record in stage.read(topic)]

    def await_lines(count: int) -> None:
        stage.wait(lambda: set(collected()) >= set(LINES[:count]), f"{count} lines")

    feed(1)
    daemon: list[str | Path] = ["env", f"LD_LIBRARY_PATH={modules.parent}", root / "usr/sbin/rsyslogd"]
    flags: list[str | Path] = ["-n", "-iNONE", "-M", modules, "-f", stage.configure("rsyslog/rsyslog.conf")]
    job = stage.start("rsyslog", daemon + flags)
    await_lines(PART)
    feed(2)
    if stage.kills:
        with stage.killed(stage.leader(topic)):
            feed(3)
            await_lines(3 * PART)
            stage.check(len(collected()) == 3 * PART, "the loss of a broker repeated no line")
            feed(4)
            await_lines(3 * PART + 1)
            job.kill()
            stage.check_midway(len(collected()), len(LINES), "lines")
        job.start()
    else:
        feed(3)
        feed(4)
    feed(5)
    await_lines(len(LINES))
    job.stop()

    lines = collected()
    repeated = len(lines) - len(LINES)
    is_right = set(lines) == set(LINES) and (stage.kills or not repeated)
    stage.check(is_right, f"each of {len(LINES)} lines was collected, with {repeated} repeats")
    return lines
