"""Runs the examples of `examples/`. Each folder there has a module of the same name here: see `Example`."""

import importlib
from typing import Protocol, cast

from pipelines.build import EXAMPLES
from pipelines.stage import Stage


class Example(Protocol):
    COMPARED_WITH_KAFKA: bool

    def install(self) -> object:
        """Fetches and builds what `run` needs, so that this is not timed."""

    def run(self, stage: Stage) -> object:
        """Runs the example and checks its result. Returns the output, to compare with that on Kafka."""


def names() -> list[str]:
    return sorted(folder.name for folder in EXAMPLES.iterdir() if folder.is_dir())


def load(name: str) -> Example:
    return cast(Example, importlib.import_module(f"pipelines.{name}"))
