#!/usr/bin/env python3
"""Installs Penstock in each way into a fresh Debian, and runs the README's quick start as an ordinary user.

The two ways with cargo build what is committed. The others take HARNESS_PENSTOCK, or else a release build.
"""

import argparse
import json
import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import ROOT, penstock_binary, run, run_script, wait_until
from harness.debian import USER, Debian, fresh_debian

PACKAGING = ROOT / "packaging"
BUILD_TIMEOUT = 3600
FETCH = """python3 -c 'import urllib.request; urllib.request.urlopen("{}")'"""


@dataclass
class Trial:
    debian: Debian
    scratch: Path
    cargo_flags: list[str]

    def await_broker(self) -> None:
        wait_until(lambda: self.debian.passes("penstock topic list", USER), "the broker", interval=0.2)

    def quick_start(self) -> None:
        """The README's lines after the one that starts the broker."""
        self.await_broker()
        printed = self.debian.sh("\n".join(quick_start_lines()[1:]), USER)
        assert printed == "hello\n", printed

    def assert_greeting_is_kept(self) -> None:
        self.await_broker()
        assert self.debian.sh("penstock consume greetings", USER) == "hello\n"

    def cargo_install(self, *source: str | Path) -> None:
        install = ["cargo", "install", "--locked", "--root", self.scratch, *self.cargo_flags, *source]
        run(["env", "--chdir", self.scratch, *install], timeout=BUILD_TIMEOUT)
        self.debian.put(self.scratch / "bin/penstock", "/usr/local/bin/penstock")
        serve = self.debian.command(f"echo $$ > pid; exec {quick_start_lines()[0]}", USER)
        with subprocess.Popen(serve, stdout=subprocess.DEVNULL) as broker:
            try:
                self.quick_start()
            finally:
                self.debian.passes("kill -INT $(cat pid)", USER)
        assert broker.returncode == 0


def quick_start_lines() -> list[str]:
    first_screen = (ROOT / "README.md").read_text().split("\n## ")[0]
    blocks = "".join(re.findall(r"```sh\n(.*?)```", first_screen, re.DOTALL))
    lines = [line for line in blocks.splitlines() if "penstock " in line]
    assert len(lines) > 2 and lines[0].startswith("penstock serve"), lines
    return lines


def git(trial: Trial) -> None:
    commit = run(["git", "-C", ROOT, "rev-parse", "HEAD"]).stdout.strip()
    run(["git", "clone", "--bare", ROOT, trial.scratch / "penstock.git"])
    trial.cargo_install("--git", (trial.scratch / "penstock.git").as_uri(), "--rev", commit)


def crate(trial: Trial) -> None:
    package = ["cargo", "package", "--locked", "--no-verify", "--target-dir", str(trial.scratch)]
    run([*package, "--manifest-path", ROOT / "Cargo.toml"])
    [archive] = trial.scratch.glob("package/penstock-*.crate")
    run(["tar", "--extract", "--file", archive, "--directory", trial.scratch])
    trial.cargo_install("--path", trial.scratch / archive.stem)


def deb(trial: Trial) -> None:
    sh = trial.debian.sh
    package = Path(
        run([PACKAGING / "build-deb.sh", penstock_binary(release=True), trial.scratch]).stdout.strip()
    )
    run(["lintian", "--fail-on", "error,warning", package])
    trial.debian.put(package, "/root/penstock.deb")
    sh("dpkg --install penstock.deb")
    trial.quick_start()
    assert sh("systemd-analyze verify penstock.service 2>&1") == ""
    print(sh("systemd-analyze security --threshold=15 penstock.service").splitlines()[-1])
    sh(FETCH.format("http://127.0.0.1:9095/topics"), USER)
    assert "glommio" in sh("zcat /usr/share/doc/penstock/NOTICES.gz")
    assert "--partitions" in sh("man penstock-topic-create", USER)
    assert not trial.debian.passes("ls /var/lib/penstock || cat /etc/penstock/server.properties", USER)

    sh("systemctl kill --signal=KILL penstock")
    trial.assert_greeting_is_kept()
    sh("echo num.partitions=2 >> /etc/penstock/server.properties; dpkg --install penstock.deb")
    trial.assert_greeting_is_kept()
    assert "2 partitions" in sh("penstock topic create later", USER)

    sh("systemctl stop penstock")
    [report] = json.loads(sh("penstock inspect /var/lib/penstock --json", "penstock"))
    assert report["clean_stop"], report
    sh("dpkg --purge penstock; test ! -e /usr/bin/penstock; test -e /var/lib/penstock/penstock.json")


def supervisor(trial: Trial) -> None:
    debian = trial.debian
    debian.put(penstock_binary(release=True), "/usr/local/bin/penstock")
    debian.put(PACKAGING / "server.properties", "/root/packaging/server.properties")
    debian.put(PACKAGING / "supervisor.conf", "/root/packaging/supervisor.conf")
    section = (ROOT / "docs/installation.md").read_text().split("## Supervisor")[1]
    wait_until(lambda: debian.passes("supervisorctl pid"), "supervisord", interval=0.2)
    debian.sh(section.split("```sh\n")[1].split("```")[0])
    trial.quick_start()
    wait_until(
        lambda: debian.passes("supervisorctl status penstock | grep RUNNING"), "the start", interval=0.2
    )
    debian.sh("kill -KILL $(supervisorctl pid penstock)")
    trial.assert_greeting_is_kept()
    debian.sh("supervisorctl stop penstock; test -e /var/lib/penstock/clean-stop")


def compose(trial: Trial) -> None:
    """Needs no Docker engine: its runtime, runc, starts each service as the files describe it."""
    debian, folder = trial.debian, PACKAGING / "docker"
    described = run(["docker-compose", "--file", folder / "compose.yaml", "config", "--format", "json"])
    services = json.loads(described.stdout)["services"]
    addresses = {name: f"10.0.0.{number}" for number, name in enumerate(services, 1)}
    debian.put(penstock_binary(release=True), "/usr/local/bin/penstock")
    debian.sh("head -c 32 /dev/urandom | base64 > /peer.secret; mkdir /image; mount --bind / /image")
    debian.sh("ip link add hub type bridge; ip address add 10.0.0.254/24 dev hub; ip link set hub up")
    for name, address in addresses.items():
        debian.sh(f"""
            echo {address} {name} >> /etc/hosts; install -d -o 10001 /volumes/{name}; ip netns add {name}
            ip link add {name} master hub up type veth peer name eth0 netns {name}
            ip -n {name} address add {address}/24 dev eth0
            ip -n {name} link set eth0 up; ip -n {name} link set lo up
            mkdir {name}; cd {name}; runc spec""")
        path = debian.root / f"root/{name}/config.json"
        path.write_text(json.dumps(container(json.loads(path.read_text()), name, services[name], folder)))
    for name in services:
        debian.sh(
            f"runc run --detach --bundle {name} {name} < /dev/null > {name}/log 2>&1 || ! cat {name}/log"
        )
    for name, service in services.items():
        probe = f"runc exec {name} {shlex.join(service['healthcheck']['test'][1:])}"
        wait_until(lambda: debian.passes(probe), f"{name} to be healthy", interval=0.5)  # noqa: B023
    debian.sh("grep 'Seccomp:.2' /proc/$(runc ps --format json node1 | tr -d '[]')/status")

    def client(lines: str, node: str) -> str:
        return debian.sh(f"export PENSTOCK_BROKERS={node}:9092\n{lines}", USER)

    wait_until(lambda: debian.passes("penstock cluster status -b node1"), "the cluster", interval=0.5)
    assert client("\n".join(quick_start_lines()[1:]), "node1") == "hello\n"
    for workload in ["bulk", "zstd", "transactions", "commits"]:
        client(f"penstock bench {workload} --duration 1s", "node2")
    debian.sh(FETCH.format("http://node2:9095/topics"))
    debian.sh("runc kill node1 TERM")
    wait_until(lambda: (debian.root / "volumes/node1/clean-stop").exists(), "node1 to stop cleanly")
    assert client("penstock consume greetings", "node3") == "hello\n"
    assert not debian.passes("grep -i 'not implemented' node*/log"), debian.sh("cat node*/log")
    debian.sh("for node in $(runc list --quiet); do runc delete --force $node; done")


def container(spec: Any, name: str, service: Any, folder: Path) -> Any:
    """Fills in runc's default spec from the service, the Dockerfile and the seccomp profile."""
    image = dict(
        line.split(" ", 1) for line in re.findall(r"(?m)^[A-Z]+ .*", (folder / "Dockerfile").read_text())
    )
    [profile] = [option.split("=")[1] for option in service["security_opt"] if option.startswith("seccomp")]
    uid, gid = map(int, image["USER"].split(":"))
    variables = [f"{key}={value}" for key, value in service["environment"].items()]
    spec["root"] = {"path": "/image", "readonly": service["read_only"]}
    spec["process"] |= {
        "args": json.loads(image["ENTRYPOINT"]) + service["command"],
        "env": [*spec["process"]["env"], image["ENV"], *variables],
        "user": {"uid": uid, "gid": gid},
        "terminal": False,
        "capabilities": {},
        "rlimits": [],
    }
    spec["mounts"] += [
        {"destination": service["volumes"][0]["target"], "source": f"/volumes/{name}", "options": ["bind"]},
        {"destination": "/run/secrets/peer", "source": "/peer.secret", "options": ["bind", "ro"]},
    ]
    spec["linux"]["seccomp"] = json.loads((folder / profile).read_text())
    [network] = [each for each in spec["linux"]["namespaces"] if each["type"] == "network"]
    network["path"] = f"/run/netns/{name}"
    return spec


WAYS: dict[str, Callable[[Trial], None]] = {
    way.__name__: way for way in [git, crate, deb, supervisor, compose]
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="*", metavar="WAY", help=f"any of {', '.join(WAYS)}; all by default")
    parser.add_argument("--debug", action="store_true", help="have cargo install make debug builds")
    arguments = parser.parse_args()
    if unknown := set(arguments.ways) - set(WAYS):
        parser.error(f"there is no way called {unknown.pop()}")
    for name in arguments.ways or WAYS:
        with tempfile.TemporaryDirectory() as scratch, fresh_debian() as debian:
            WAYS[name](Trial(debian, Path(scratch), ["--debug"] if arguments.debug else []))
        print("ok:", name, flush=True)
    return 0


if __name__ == "__main__":
    run_script(main)
