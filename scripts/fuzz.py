#!/usr/bin/env python3
"""Fuzzes the parsers, one target at a time, and prints how far each came.

The inputs that reach new code are kept, so that runs add up. An input that breaks a promise ends its target's
run, and is saved beside the log.
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

from harness.script import CACHE, ROOT, HarnessError, run_script

FOLDER = CACHE / "fuzz"
TARGETS = re.findall(r'name: "(\w+)"', (ROOT / "src" / "fuzzing.rs").read_text())

MEMORY_MIB = 1024
# A buffer that is sized by what an input claims, and never touched, takes only addresses.
ADDRESSES_MIB = 2048
INPUT_BYTES = 4096
INPUT_SECONDS = 120


def build() -> Path:
    """Without a sanitizer, since the parsers are safe Rust, but with assertions and checks for overflow."""
    if not shutil.which("cargo-fuzz"):
        raise HarnessError("cargo-fuzz is not installed: run `cargo install --locked cargo-fuzz`")
    # The libraries must be the versions that the broker has.
    shutil.copy(ROOT / "Cargo.lock", ROOT / "fuzz")
    options = ["--sanitizer=none", "--debug-assertions", "--codegen-units=64"]
    if subprocess.run(
        ["cargo", "fuzz", "build", *options, "--target-dir", FOLDER / "build"], cwd=ROOT
    ).returncode:
        raise HarnessError("the fuzzer does not build")
    return next(FOLDER.glob("build/*/release/fuzzer"))


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def fuzz(fuzzer: Path, target: str, seconds: float) -> bool:
    """Counts CPU time, where libFuzzer would count the clock's. Says whether nothing was found."""
    corpus, log = FOLDER / target / "corpus", FOLDER / target / "log"
    corpus.mkdir(parents=True, exist_ok=True)
    command = [
        *("prlimit", f"--as={ADDRESSES_MIB << 20}", str(fuzzer), str(corpus)),
        *(f"-rss_limit_mb={MEMORY_MIB}", f"-max_len={INPUT_BYTES}", f"-timeout={INPUT_SECONDS}"),
        *("-print_final_stats=1", f"-artifact_prefix={corpus.parent}/"),
    ]
    environment = os.environ | {"FUZZ_TARGET": target, "FUZZ_SEEDS": str(corpus)}
    used = 0.0
    with log.open("w") as output, subprocess.Popen(command, env=environment, stderr=output) as process:
        try:
            while process.poll() is None and (used := cpu_seconds(process.pid)) < seconds:
                time.sleep(0.5)
        finally:
            process.send_signal(signal.SIGUSR1)

    text = log.read_text(errors="replace")
    runs, edges, memory = (
        ["?", *re.findall(rf"{name}: +(\d+)", text)][-1] for name in ("executed_units", "cov", "peak_rss_mb")
    )
    verdict = "nothing found" if process.returncode == 0 else f"FAILED: see {log}"
    print(f"{target}: {used:.0f} CPU s, {runs} inputs, {edges} edges, {memory} MiB, {verdict}", flush=True)
    return process.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "targets", nargs="*", metavar="TARGET", help=f"of {', '.join(TARGETS)}; all by default"
    )
    parser.add_argument("--seconds", type=float, default=600, help="CPU time for each target (600)")
    parser.add_argument("--fuzzer", type=Path, help="a fuzzer that is built already")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"there is no target {', '.join(sorted(unknown))}")
    fuzzer = arguments.fuzzer or build()
    clean = [fuzz(fuzzer, target, arguments.seconds) for target in arguments.targets or TARGETS]
    return 0 if all(clean) else 1


if __name__ == "__main__":
    run_script(main)
