"""The sweep gives back what it changes, and pages keep text as text."""

import sys
import tempfile
import unittest
from pathlib import Path

from harness import ROOT, run
from suite.page import render
from suite.results import Report
from sweep import restored

IN_BYTES = {
    "dirty_ratio": "0\n",
    "dirty_bytes": "500000000\n",
    "dirty_background_ratio": "10\n",
    "dirty_background_bytes": "0\n",
}


class Sweep(unittest.TestCase):
    def setUp(self) -> None:
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.vm = self.root / "proc/sys/vm"
        self.vm.mkdir(parents=True)
        self.write(IN_BYTES)

    def write(self, values: dict[str, str]) -> None:
        for name, value in values.items():
            (self.vm / name).write_text(value)

    def read(self) -> dict[str, str]:
        return {file.name: file.read_text() for file in self.vm.iterdir()}

    def test_nothing_changes_without_the_flag(self) -> None:
        done = run([sys.executable, ROOT / "scripts/sweep.py", "--root", self.root], check=False)
        self.assertIn("pass --change-host-settings", done.stderr)
        self.assertEqual((done.returncode, self.read()), (2, IN_BYTES))

    def test_an_interrupted_sweep_restores_each_threshold_in_its_own_unit(self) -> None:
        with self.assertRaises(SystemExit), restored(self.vm):
            self.write({"dirty_ratio": "40\n", "dirty_bytes": "0\n", "dirty_background_ratio": "5\n"})
            sys.exit(130)
        # The kernel zeroes the ratio, and a write to it would zero the bytes.
        self.assertEqual(self.read(), IN_BYTES | {"dirty_ratio": "40\n"})


class Page(unittest.TestCase):
    def test_text_stays_text(self) -> None:
        hostile = {"<script>": "</td><script>"}
        html = render(Report(machine=hostile, settings=hostile, failures=hostile))
        self.assertNotIn("<script>", html)
        self.assertEqual(html.count("&lt;script&gt;"), 6)
