"""Every row, with its target. The shapes are those of `penstock bench`.

Rows that can share a Kafka stand together.
"""

from comparison.row import Row
from comparison.rows.compaction import Compaction
from comparison.rows.failover import Failover
from comparison.rows.groups import Commits, Rebalance
from comparison.rows.idle import Idle
from comparison.rows.latency import ColdConsumer, Latency, SlowConsumer
from comparison.rows.mirror import Mirror
from comparison.rows.produce import Produce, Synced
from comparison.rows.replay import ColdReplay, Replay
from comparison.rows.security import ManyAcls, Tls
from comparison.rows.shapes import Reshaped
from comparison.rows.starting import FirstRecord, Restart
from comparison.rows.stock import Java, Kcat, ManyTopics
from comparison.rows.transactions import Transactions

TARGETS: list[Row] = [
    Produce("seed", partitions=6, target=3, acks_all=False),
    Produce("bulk", partitions=6, target=1.5, acks_all=False),
    Produce("single", partitions=16, target=2.5),
    Produce("keyed", partitions=1000, target=10),
    Synced("synced", partitions=100, target=30),
    Produce("lz4", partitions=6, target=2),
    Produce("zstd", partitions=6, target=2),
    Produce("fanout", partitions=30, target=4),
    Replay(),
    Latency(),
    Compaction(),
    Commits(),
    Transactions(),
    Rebalance("rebalance"),
    Rebalance("rebalance-consumer"),
    Tls(),
    ManyAcls(),
    Mirror(),
    Idle(),
    FirstRecord(),
    Restart(),
    Produce("replicated", partitions=6, target=3, nodes=3),
    Produce("replicated-keyed", partitions=300, target=15, nodes=3),
    Failover("failover", partitions=500, with_kafka=True),
    Failover("failover-10000", partitions=10_000, with_kafka=False),
]
VARIATIONS: list[Row] = [
    Reshaped("records-10", "seed", 6, "--record-bytes=10", "--batch-records=450"),
    Reshaped("records-1000000", "bulk", 6, "--record-bytes=1000000", "--batches=1", "--batch-records=1"),
    Reshaped("partitions-1", "seed", 1),
    Reshaped("connections-1", "single", 16, "--connections=1"),
    Reshaped("connections-10000", "single", 16, "--connections=10000"),
    SlowConsumer(),
    ColdConsumer(),
    ColdReplay(),
    Kcat(),
    Java(),
    ManyTopics(),
    # Kafka refuses to make a topic of 10,000 at once.
    Reshaped("partitions-9990", "keyed", 9990),
    # Kafka maps two files for each partition, and the kernel allows a process 65,530 mappings.
    Reshaped("partitions-100000", "keyed", 100_000, with_kafka=False),
]
ROWS = {row.name: row for row in TARGETS + VARIATIONS}
