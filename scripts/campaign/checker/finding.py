"""What a rule gives for each breach."""

from typing import NamedTuple


class Finding(NamedTuple):
    kind: str
    text: str
