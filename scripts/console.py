#!/usr/bin/env python3
"""Does each task of the console in Chromium, on three nodes, with markup in names, keys and values."""

import argparse
from pathlib import Path

from browsing.gallery import photograph
from browsing.stage import staged
from browsing.tasks import TASKS
from harness import run_script


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=Path, metavar="FOLDER", help="photograph every page instead")
    pictures = parser.parse_args().pictures
    with staged() as stage:
        if pictures:
            photograph(stage, pictures)
        for task in [] if pictures else TASKS:
            task(stage)
            print("ok:", task.__name__.replace("_", " "), flush=True)
        assert not stage.faults, stage.faults
    return 0


if __name__ == "__main__":
    run_script(main)
