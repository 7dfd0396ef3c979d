#!/usr/bin/env python3
"""Prints the notices that must go with the binary, and fails if a library in it has an unlisted licence.

The packages ship the output. It needs only cargo, so that it also runs where they are built.
"""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from harness.script import ROOT, HarnessError, run, run_script

# Each asks only that its notice is passed on, and the last also that the library's source can be had.
ALLOWED = {"Apache-2.0", "MIT", "BSD-2-Clause", "BSD-3-Clause", "ISC", "Zlib", "Unicode-3.0", "MPL-2.0+"}
NOTICE_FILE = re.compile(r"(licen[cs]e|copying|copyright|notice)(?!.*\.rs$)", re.IGNORECASE)

INTRODUCTION = """\
Penstock's binary contains Rust's standard library, which is under Apache-2.0 or MIT, and the libraries below.
None has been changed. The source of each is on crates.io, under its name and version. Where one offers a
choice of licences, as zstd does, it is used under the most permissive. One that comes without a notice is
listed with its authors, and the text of its licence is among those that follow.
"""

Package = dict[str, Any]


def cargo(*words: str) -> str:
    return run(["cargo", *words, "--locked", "--manifest-path", ROOT / "Cargo.toml"]).stdout


def linked() -> list[Package]:
    """Without what only builds or tests the program."""
    tree = cargo("tree", "--edges=normal,no-proc-macro", "--prefix=none")
    names = {tuple(line.split()[:2]) for line in tree.splitlines()[1:]}
    host = run(["rustc", "--print=host-tuple"]).stdout.strip()
    packages = json.loads(cargo("metadata", "--format-version=1", f"--filter-platform={host}"))["packages"]
    return [package for package in packages if (package["name"], f"v{package['version']}") in names]


def is_allowed(expression: str) -> bool:
    """For an SPDX expression, in which AND binds more tightly than OR, and `/` is an old OR."""
    while group := re.search(r"\(([^()]*)\)", expression):
        expression = expression.replace(group[0], "MIT" if is_allowed(group[1]) else "none")
    choices = re.split(r" OR |/", expression)
    return any(all(name.strip() in ALLOWED for name in choice.split(" AND ")) for choice in choices)


def notices(package: Package) -> list[str]:
    """Those in subfolders are of the C code that it bundles."""
    files = sorted(Path(package["manifest_path"]).parent.rglob("*"))
    wanted = [file for file in files if NOTICE_FILE.match(file.name) and file.is_file()]
    return [file.read_text(errors="replace").strip() for file in wanted]


def main() -> int:
    packages = linked()
    refused = [f"{it['name']} ({it['license']})" for it in packages if not is_allowed(it["license"] or "")]
    if refused:
        raise HarnessError(f"these licences are not allowed: {', '.join(refused)}")
    print(INTRODUCTION)
    users: dict[str, list[str]] = defaultdict(list)
    for package in packages:
        texts = notices(package)
        authors = "" if texts else f", by {', '.join(package['authors']) or package['repository']}"
        print(f"{package['name']} {package['version']}: {package['license']}{authors}")
        for text in texts:
            users[text].append(package["name"])
    for text, names in users.items():
        print(f"\n{'=' * 80}\n{', '.join(dict.fromkeys(names))}\n\n{text}")
    return 0


if __name__ == "__main__":
    run_script(main)
