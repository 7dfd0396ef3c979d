"""The brokers that are compared, each with its best settings."""

from collections.abc import Mapping
from enum import Enum

from comparison.setup import Setup
from harness import Broker, Kafka, Penstock

KAFKA_SETTINGS = {
    "socket.send.buffer.bytes": "-1",
    "socket.receive.buffer.bytes": "-1",
    "replica.socket.receive.buffer.bytes": "-1",
    "socket.listen.backlog.size": "1024",
    # A deleted topic's files go between two rounds, and not a minute later, during one.
    "log.initial.task.delay.ms": "1000",
    "log.segment.delete.delay.ms": "1000",
}
# A compiler thread that exited could no longer be told from the broker's own work.
KAFKA_FLAGS = ("-Xms2g", "-Xmx2g", "-XX:+AlwaysPreTouch", "-XX:-UseDynamicNumberOfCompilerThreads")


class Contender(Enum):
    KAFKA = "kafka"
    PENSTOCK = "penstock"
    """With the same promise as Kafka in that row."""
    PENSTOCK_DEFAULT = "penstock-default"
    """Syncs what `acks=all` acknowledges, where Kafka does not. It is reported, and has no target."""

    def broker(
        self, setup: Setup, *, synced: bool = False, settings: Mapping[str, str] | None = None
    ) -> Broker:
        """Not yet started. With `synced`, the row makes Kafka sync too, so Penstock keeps its default."""
        cpu, parent, settings = setup.broker_cpu, setup.folder, dict(settings or {})
        if self is Contender.KAFKA:
            return Kafka(KAFKA_SETTINGS | settings, cpu=cpu, parent=parent, jvm_flags=KAFKA_FLAGS)
        if self is Contender.PENSTOCK and not synced:
            settings["write.caching"] = "true"
        return Penstock(settings, cpu=cpu, parent=parent, cores=1, binary=setup.binary)
