"""The CPU for each record that is copied from another cluster.

Penstock's is that of the node which mirrors. Kafka's is that of MirrorMaker 2 and its target broker, which
share the core. The source is the same for both: a Penstock node on the load's core, which is not counted.
"""

import time
from pathlib import Path

from comparison.arena import Arena, Round, Topic
from comparison.contender import KAFKA_FLAGS, Contender
from comparison.meter import Meter
from comparison.row import CPU_PER_RECORD, Figure, Result, SteadyRow
from comparison.venue import Venue
from harness import Broker, Cluster, HarnessError, Penstock, newest_java, wait_until
from harness.kafka import BROKER_FLAGS, COMMON_FLAGS, mirror_maker_classpath

PARTITIONS = 6
# Warming up on all the data would only take longer.
WARM_UP_SHARE = 4
INTERNAL_TOPICS = ["checkpoints.topic", "heartbeats.topic", "offset-syncs.topic"]
INTERNAL_TOPICS += ["offset.storage", "status.storage", "config.storage"]


class MirrorMaker(Broker):
    """With large batches and fetches, and with the source's codec, so that it stores as much."""

    name = "mirror-maker"

    def __init__(self, source: Arena, target: Arena) -> None:
        settings = {
            "clusters": "source,target",
            "source.bootstrap.servers": source.cluster.address,
            "target.bootstrap.servers": target.cluster.address,
            "source->target.enabled": "true",
            "source->target.topics": "round-.*",
            "source->target.refresh.topics.interval.seconds": "1",
            "target->source.emit.heartbeats.enabled": "false",
            "replication.policy.class": "org.apache.kafka.connect.mirror.IdentityReplicationPolicy",
            "offset-syncs.topic.location": "target",
            "sync.topic.acls.enabled": "false",
            "sync.topic.configs.enabled": "false",
            "replication.factor": "1",
            **{f"{topic}.replication.factor": "1" for topic in INTERNAL_TOPICS},
            "source.consumer.max.poll.records": "5000",
            "source.consumer.receive.buffer.bytes": "-1",
            "target.producer.compression.type": "lz4",
            "target.producer.batch.size": "524288",
            "target.producer.linger.ms": "100",
            "target.producer.send.buffer.bytes": "-1",
            # It is frozen while the source is filled.
            "target.session.timeout.ms": "600000",
        }
        super().__init__(settings, target.setup.broker_cpus, target.setup.folder)

    def prepare(self) -> list[str | Path]:
        properties = self.folder / "mm2.properties"
        properties.write_text("".join(f"{key}={value}\n" for key, value in self.settings.items()))
        flags = [*BROKER_FLAGS, *COMMON_FLAGS, *KAFKA_FLAGS, f"-Djava.io.tmpdir={self.folder}"]
        program = ["-cp", mirror_maker_classpath(), "org.apache.kafka.connect.mirror.MirrorMaker"]
        return [newest_java(), *flags, *program, properties, "--clusters", "target"]

    def await_answer(self) -> None:
        """It serves no request. The first round waits for it."""


class Mirror(SteadyRow):
    name = "mirror"
    figures = (Figure(CPU_PER_RECORD, 5),)

    def __init__(self) -> None:
        self._source: Arena
        self._maker: MirrorMaker | None

    def settings(self, contender: Contender) -> dict[str, str]:
        # This also gives the row a Kafka of its own, since MirrorMaker leaves topics behind.
        return {"auto.create.topics.enable": "false"}

    def measure(self, contender: Contender, venue: Venue) -> Result:
        setup = venue.setup
        node = Penstock(cpus=[setup.load_cpu], parent=setup.folder, cores=1, binary=setup.binary)
        with Cluster([node]) as source:
            self._source, self._maker = Arena(source, setup), None
            return super().measure(contender, venue)

    def round(self, arena: Arena, contender: Contender) -> Round:
        source, size = self._source, arena.setup.stored_bytes // (WARM_UP_SHARE if arena.is_warming else 1)
        if contender is Contender.KAFKA:
            self._hold_maker_back(arena)
        with source.topic(PARTITIONS) as topic:
            count = source.bench("lz4", topic, f"--max-bytes={size}")["records"]
            arena.settle()

            def copy() -> float:
                started = time.monotonic()
                if self._maker:
                    self._maker.thaw()
                else:
                    flags = (f"--from={source.cluster.address}", f"--topics={topic.name}")
                    arena.penstock("mirror", "start", topic.name, *flags)
                wait_until(lambda: copied(arena, topic) >= count, "the copy", 1200, interval=0.1)
                return time.monotonic() - started

            with arena.ballast(size):
                seconds, cpu = arena.timed(copy)
            if not self._maker:
                arena.penstock("mirror", "delete", topic.name, "--force")
        arena.penstock("topic", "delete", topic.name)
        return Round({CPU_PER_RECORD: cpu.work * 1e9 / count}, count / seconds, seconds, cpu)

    def _hold_maker_back(self, arena: Arena) -> None:
        """One serves all rounds, so that it gets warm. It must not begin before the clock does."""
        if self._maker is None:
            self._maker = arena.row_scope.enter_context(MirrorMaker(self._source, arena))
            arena.meter = Meter([*arena.cluster.nodes, self._maker])
        self._maker.freeze()


def copied(arena: Arena, topic: Topic) -> int:
    try:
        described = arena.penstock("topic", "describe", topic.name)
    except HarnessError as error:
        if "there is no topic" in str(error):
            return 0
        raise
    return sum(partition["end"] or 0 for partition in described["partitions"])
