"""Every row, with its target. The shapes are those of `penstock bench --workload`."""

from comparison.row import Row
from comparison.rows.latency import Latency
from comparison.rows.produce import Produce, Synced
from comparison.rows.replay import Replay

_ALL: list[Row] = [
    Produce("seed", partitions=6, target=3),
    Produce("bulk", partitions=6, target=1.5),
    Produce("single", partitions=16, target=2.5),
    Produce("keyed", partitions=1000, target=10),
    Synced("synced", partitions=100, target=30),
    Produce("lz4", partitions=6, target=2),
    Produce("zstd", partitions=6, target=2),
    Produce("fanout", partitions=30, target=4),
    Replay(),
    Latency(),
]
ROWS = {row.name: row for row in _ALL}
