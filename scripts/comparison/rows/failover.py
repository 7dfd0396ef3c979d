"""From a signal until every partition takes an `acks=all` write again, for the worst of three nodes."""

import time

from comparison.arena import Arena, Round, Topic
from comparison.contender import Contender
from comparison.row import Figure, Result, Row
from comparison.venue import Venue
from harness import Broker, wait_until

KILLED = Figure("s after kill -9", limit=1)
FROZEN = Figure("s after SIGSTOP", limit=3)


class Failover(Row):
    figures = (KILLED, FROZEN)
    nodes = 3

    def __init__(self, name: str, partitions: int, with_kafka: bool) -> None:
        self.name = name
        self.partitions = partitions
        self.contenders = (Contender.KAFKA, Contender.PENSTOCK) if with_kafka else (Contender.PENSTOCK,)

    def measure(self, contender: Contender, venue: Venue) -> Result:
        worst, peak = {KILLED.name: 0.0, FROZEN.name: 0.0}, 0
        with venue.fresh(contender, self.nodes, {}) as arena:
            topic = arena.new_topic(self.partitions)
            faults = [(figure, node) for figure in (FROZEN, KILLED) for node in arena.cluster.nodes]
            for figure, node in faults:
                self._await_health(arena, topic)
                peak = max(peak, arena.meter.peak_resident_bytes())
                fail, mend = (node.kill, node.start) if figure is KILLED else (node.freeze, node.thaw)
                started = time.monotonic()
                fail()
                self._probe(arena, topic, without=node)
                seconds = time.monotonic() - started
                self.logged(contender, f"node on {node.address}", Round({figure.name: seconds}))
                worst[figure.name] = max(worst[figure.name], seconds)
                if (figure, node) != faults[-1]:
                    mend()
        return Result.of([Round(worst)], peak)

    def _probe(self, arena: Arena, topic: Topic, without: Broker | None = None) -> None:
        """A client that starts from a frozen node would time its own patience."""
        brokers = ",".join(node.address for node in arena.cluster.nodes if node is not without)
        arena.bench("probe", topic, f"--partitions={self.partitions}", brokers=brokers)

    def _await_health(self, arena: Arena, topic: Topic) -> None:
        """Until every node is in sync and leads its share, so that losing any of them costs something."""

        def is_healthy(node: Broker) -> bool:
            # Each is asked, since one that has just thawed still tells of the time before.
            partitions = arena.penstock("topic", "describe", topic.name, brokers=node.address)["partitions"]
            return all(
                p["leader"] == p["replicas"][0] and len(p["in_sync"]) == self.nodes for p in partitions
            )

        nodes = arena.cluster.nodes
        wait_until(lambda: all(map(is_healthy, nodes)), "every node to lead its share", 180, interval=0.5)
        self._probe(arena, topic)
