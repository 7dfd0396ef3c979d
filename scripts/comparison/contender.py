"""The brokers that are compared, each with its best settings."""

from collections.abc import Mapping
from enum import Enum

from comparison.setup import Setup
from harness import Cluster, Kafka, Penstock

SHARED_SETTINGS = {
    # Timers that are far longer than the work would hide the work.
    "group.consumer.heartbeat.interval.ms": "100",
    "log.cleaner.backoff.ms": "1000",
}
KAFKA_SETTINGS = {
    "socket.send.buffer.bytes": "-1",
    "socket.receive.buffer.bytes": "-1",
    "replica.socket.receive.buffer.bytes": "-1",
    "socket.listen.backlog.size": "1024",
    "group.initial.rebalance.delay.ms": "0",
    "group.consumer.min.heartbeat.interval.ms": "100",
    # A deleted topic's files go between two rounds, and not a minute later, during one.
    "log.initial.task.delay.ms": "1000",
    "log.segment.delete.delay.ms": "200",
}
KAFKA_CLUSTER_SETTINGS = {
    # Penstock's default for three replicas.
    "min.insync.replicas": "2",
    # A node that returns leads again before the next one fails.
    "leader.imbalance.check.interval.seconds": "2",
}
# A compiler thread that exited could no longer be told from the broker's own work.
KAFKA_FLAGS = ("-Xms2g", "-Xmx2g", "-XX:+AlwaysPreTouch", "-XX:-UseDynamicNumberOfCompilerThreads")


class Contender(Enum):
    KAFKA = "kafka"
    PENSTOCK = "penstock"
    """With the same promise as Kafka in that row."""
    PENSTOCK_DEFAULT = "penstock-default"
    """Syncs what `acks=all` acknowledges, where Kafka does not. It is reported, and has no target."""

    def cluster(self, setup: Setup, size: int, settings: Mapping[str, str]) -> Cluster:
        """Not yet started. All its nodes share the broker's cores."""
        cpus, parent, binary = setup.broker_cpus, setup.folder, setup.binary
        if self is Contender.KAFKA:
            own = KAFKA_SETTINGS | (KAFKA_CLUSTER_SETTINGS if size > 1 else {})
            settings = {**SHARED_SETTINGS, **own, **settings}
            if size == 1:
                return Cluster([Kafka(settings, cpus=cpus, parent=parent, jvm_flags=KAFKA_FLAGS)])
            return Cluster.of_kafka(settings, size=size, cpus=cpus, parent=parent, jvm_flags=KAFKA_FLAGS)
        own = {"write.caching": "true"} if self is Contender.PENSTOCK else {}
        settings = {**SHARED_SETTINGS, **own, **settings}
        if size == 1:
            return Cluster([Penstock(settings, cpus=cpus, parent=parent, cores=len(cpus), binary=binary)])
        return Cluster.of_penstock(
            settings, size=size, cpus=cpus, parent=parent, cores=len(cpus), binary=binary
        )
