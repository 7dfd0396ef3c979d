#!/usr/bin/env python3
"""Strikes real nodes with overlapping faults under Java and librdkafka clients, and checks their histories.

The seed gives the faults, their targets and their times. What they hit in the nodes differs from run to run.
"""

import argparse
import random
import shutil
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from campaign.admin import CHORES
from campaign.checker import check
from campaign.checker.effort import deeds, shortfalls
from campaign.clients import java_clients
from campaign.faults import KINDS
from campaign.history import Effect, History, Struck
from campaign.run import Run
from harness import CACHE, penstock_binary, run_script

EXAMPLES = 3
MOST_FAULTS = 2000


def judge(folder: Path) -> bool:
    """Prints what was done and what was found."""
    history = History.load(folder)
    struck, effects = (Counter(each.kind for each in history.of(kind)) for kind in (Struck, Effect))
    print(f"\n{struck.total()} faults, of which {sum(effects[kind] for kind in KINDS)} took effect")
    for kind in (*KINDS, *sorted(effects.keys() - KINDS.keys())):
        print(f"  {kind}: {effects[kind]}" + (f" of {struck[kind]}" if kind in KINDS else ""))
    done = defaultdict[str, list[str]](list)
    for (who, deed), count in sorted(deeds(history).items()):
        done[who].append(f"{count} {deed}")
    print(*(f"{who}: {', '.join(counts)}" for who, counts in done.items()), sep="\n")

    findings = defaultdict[str, list[str]](list)
    for kind, text in check(history) or shortfalls(history, [*KINDS, *CHORES]):
        findings[kind].append(text)
    for kind, texts in findings.items():
        print(f"FOUND {kind}, {len(texts)} times", *texts[:EXAMPLES], sep="\n  ")
    print("failed" if findings else "ok: no finding")
    return not findings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, choices=(3, 5), default=3)
    parser.add_argument("--faults", type=int, default=112, help="each takes about 3 s (default: 112)")
    parser.add_argument(
        "--pause",
        type=int,
        choices=(100, 200, 400),
        default=100,
        help="ms between a client's steps (default: 100)",
    )
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    parser.add_argument(
        "--stop-early", action="store_true", help="check after each round, and stop at a finding"
    )
    parser.add_argument(
        "--keep", action="store_true", help="keep histories, logs and data without a finding too"
    )
    parser.add_argument("--check", type=Path, metavar="FOLDER", help="only judge a kept run again")
    options = parser.parse_args()
    if options.check:
        return 0 if judge(options.check) else 1
    if not 1 <= options.faults <= MOST_FAULTS:
        parser.error(f"--faults must be from 1 to {MOST_FAULTS}")

    print(f"seed {options.seed}, {options.nodes} nodes of {penstock_binary()}", flush=True)
    java_clients()
    folder, keep = Path(tempfile.mkdtemp(prefix=f"chaos-{options.seed}-", dir=CACHE)), False
    try:
        run = Run(options.nodes, options.seed, options.faults, folder)
        with run.cluster:
            try:
                run.play(options.pause, options.stop_early)
                passed = judge(folder)
                keep = options.keep or not passed
            except Exception:
                keep = True
                raise
            finally:
                for node in run.nodes.values() if keep else ():
                    node.keep(folder)
    finally:
        if keep:
            print(f"the histories, logs and data are in {folder}")
        else:
            shutil.rmtree(folder)
    return 0 if passed else 1


if __name__ == "__main__":
    run_script(main)
