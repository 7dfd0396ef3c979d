"""Where rows get their brokers.

Penstock starts anew for each row. Kafka takes long to start and longer to warm up, so rows share it. While
Penstock is measured it is frozen, and takes nothing from the core.
"""

import contextlib
from collections.abc import Iterator, Mapping

from comparison.arena import Arena
from comparison.contender import Contender
from comparison.setup import Setup
from harness import Cluster

# Or the controller would take its brokers for dead when they thaw.
FREEZABLE = {"broker.session.timeout.ms": "3600000"}


class Venue:
    def __init__(self, setup: Setup, shares_kafka: bool) -> None:
        self.setup = setup
        self._shares_kafka = shares_kafka
        self._kafka: Cluster | None = None

    def close(self) -> None:
        if self._kafka is not None:
            self._kafka.__exit__()
            self._kafka = None

    def unstarted(self, contender: Contender, size: int, settings: Mapping[str, str]) -> Cluster:
        if contender is Contender.KAFKA:
            # Its heap counts on the memory of the one that is kept.
            self.close()
        return contender.cluster(self.setup, size, settings)

    @contextlib.contextmanager
    def fresh(self, contender: Contender, size: int, settings: Mapping[str, str]) -> Iterator[Arena]:
        with self.unstarted(contender, size, settings) as cluster:
            yield Arena(cluster, self.setup)

    @contextlib.contextmanager
    def shared(self, contender: Contender, size: int, settings: Mapping[str, str]) -> Iterator[Arena]:
        """As `fresh`, but Kafka may be the one of the row before, unless that row failed."""
        if contender is not Contender.KAFKA or settings or not self._shares_kafka:
            with self.fresh(contender, size, settings) as arena:
                yield arena
            return
        try:
            if self._kafka is None or len(self._kafka.nodes) != size:
                self._kafka = self.unstarted(contender, size, FREEZABLE)
                self._kafka.start()
            for node in self._kafka.nodes:
                node.thaw()
            yield Arena(self._kafka, self.setup)
            for node in self._kafka.nodes:
                node.freeze()
        except BaseException:
            self.close()
            raise
