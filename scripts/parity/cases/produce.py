"""Produce: what is accepted, and what is then stored."""

import gzip
import time

import lz4.frame
import zstandard

from parity.batches import CODECS, CRC_END, LOG_APPEND_TIME, T0, batch, raw_snappy, record, xerial_snappy
from parity.requests import (
    LATEST,
    MAX_TIMESTAMP,
    NO_LOG_START,
    at,
    codes,
    fetch,
    list_offset,
    produce,
    producing,
    share,
)
from parity.session import MISSING, Error, Session, Topic, case

TEXT = [record(delta, b"%d " % delta * 30_000) for delta in range(3)]


@case
def produce_in_every_version(s: Session) -> None:
    topic = s.topic(2)
    for version in s.versions["Produce"]:
        for acks in [1, -1, 2, -2]:
            produce(s, topic, batch(2), version=version, acks=acks)
        produce(s, topic, batch(codec="zstd"), version=version)
    fetch(s, topic)


@case
def an_error_belongs_to_its_partition(s: Session) -> None:
    topic, other = s.topic(4), s.topic()
    parts = [
        (0, batch()),
        (1, batch(crc=1)),
        (2, batch(base_offset=5)),
        (3, batch(3)),
        (4, batch()),
        (-1, batch()),
    ]
    shares = [share(topic, *parts), share(MISSING, (0, batch())), share(other, (0, batch()))]
    for version in s.versions["Produce"][3:]:
        s.call("Produce", version, **producing(*shares))
        if version >= 5:
            s.differs(NO_LOG_START, {"responses/0/partition_responses/3/log_start_offset": -1})
    fetch(s, topic, *(at(0, partition) for partition in range(4)))


@case
def a_batch_of_another_format_costs_only_its_partition(s: Session) -> None:
    topic = s.topic(2)
    s.call("Produce", keep=codes, **producing(share(topic, (0, batch()), (1, batch(magic=3)))))
    difference = "A batch that cannot be parsed costs only its own partition."
    s.differs(difference, error_codes=[Error.NONE, Error.CORRUPT_MESSAGE])


@case
def odd_requests(s: Session) -> None:
    topic = s.topic()
    for version in [8, 13]:
        s.call("Produce", version, **producing())
        s.call("Produce", version, **producing(share(topic)))
        produce(s, Topic("a b", MISSING.id), batch(), version=version)
        produce(s, topic, batch(), version=version, timeout_ms=0, acks=1)
        produce(s, topic, batch(), version=version, timeout_ms=-1, acks=1)


@case
def a_partition_named_twice(s: Session) -> None:
    topic = s.topic()
    difference = "Both batches of a partition that a Produce names twice are stored."
    s.call("Produce", keep=codes, **producing(share(topic, (0, batch(1)), (0, batch(2)))))
    s.differs(difference, error_codes=[0, 0])
    list_offset(s, topic, LATEST)
    s.differs(difference, offset=3)


@case
def batches_are_stored_as_they_came(s: Session) -> None:
    for codec in s.each({codec: codec for codec in CODECS}):
        topic, sent = s.topic(), batch(TEXT, codec, leader_epoch=7)
        produce(s, topic, batch())
        produce(s, topic, sent)
        stored = fetch(s, topic, at(1))["responses"][0]["partitions"][0]["records"]
        s.note(unchanged=stored[CRC_END - 4 :] == sent[CRC_END - 4 :])


@case
def every_framing_of_a_codec_is_accepted(s: Session) -> None:
    def frame(**options: bool | int) -> bytes:
        return batch(TEXT, "lz4", lambda data: lz4.frame.compress(data, **{"block_linked": False} | options))

    framings = {
        "raw snappy": batch(TEXT, "snappy", raw_snappy),
        "xerial snappy in small blocks": batch(TEXT, "snappy", lambda data: xerial_snappy(data, 1000)),
        "gzip in two members": batch(
            TEXT, "gzip", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:])
        ),
        "lz4 with its size": frame(store_size=True),
        "lz4 with checksums": frame(content_checksum=True, block_checksum=True),
        "lz4 in large blocks": frame(block_size=lz4.frame.BLOCKSIZE_MAX4MB),
        "zstd without its size": batch(
            TEXT, "zstd", zstandard.ZstdCompressor(write_content_size=False).compress
        ),
        "zstd with a checksum": batch(TEXT, "zstd", zstandard.ZstdCompressor(write_checksum=True).compress),
    }
    topic = s.topic(len(framings))
    for partition, records in enumerate(s.each(framings)):
        produce(s, topic, records, partition)
        fetch(s, topic, at(0, partition))


@case
def a_topic_that_names_a_codec_recompresses(s: Session) -> None:
    for target in s.each({name: name for name in ["uncompressed", *CODECS[1:]]}):
        topic = s.topic(configs={"compression.type": target})
        for codec in CODECS:
            produce(s, topic, batch([record(0), record(1, after=5)], codec, max_timestamp=T0 + 5))
        fetch(s, topic)


@case
def null_and_empty_are_different_things(s: Session) -> None:
    headers = [(b"a", b"1"), (b"a", None), (b"a", b""), (b"", b"2")]
    records = [record(0, None, None), record(1, b"", b""), record(2, None, b""), record(3, headers=headers)]
    for configs in [{}, {"compression.type": "lz4"}]:
        topic = s.topic(configs=configs)
        for codec in ["none", "gzip"]:
            produce(s, topic, batch(records, codec))
        fetch(s, topic)


@case
def the_largest_timestamp_is_computed(s: Session) -> None:
    records = [record(0, after=5), record(1, after=9), record(2, after=-3)]
    for codec in s.each({codec: codec for codec in ["none", "zstd"]}):
        topic = s.topic()
        for claimed in [-1, T0, T0 + 9, T0 + 100]:
            produce(s, topic, batch(records, codec, max_timestamp=claimed))
        produce(s, topic, batch(2, codec, base_timestamp=-1, max_timestamp=-1))
        fetch(s, topic)
        list_offset(s, topic, MAX_TIMESTAMP)


@case
def log_append_time_overrides_timestamps(s: Session) -> None:
    topic = s.topic(configs={"message.timestamp.type": "LogAppendTime"})
    for codec in ["none", "snappy"]:
        produce(s, topic, batch(2, codec))
        produce(s, topic, batch(2, codec, max_timestamp=-1))
        produce(s, topic, batch([record(after=10**10)], codec))
    fetch(s, topic)
    list_offset(s, topic, T0)


@case
def a_producer_that_claims_log_append_time(s: Session) -> None:
    for kind in s.each({kind: kind for kind in ["CreateTime", "LogAppendTime"]}):
        topic = s.topic(configs={"message.timestamp.type": kind})
        for codec in s.each({codec: codec for codec in ["none", "gzip"]}):
            produce(s, topic, batch(1, codec, flags=LOG_APPEND_TIME))
            produce(s, topic, batch(1, codec, flags=LOG_APPEND_TIME, max_timestamp=-1))
        fetch(s, topic)


@case
def timestamps_must_be_near_the_clock(s: Session) -> None:
    usual, strict = s.topic(), s.topic(configs={"message.timestamp.before.max.ms": "3600000"})
    future = int(time.time() * 1000) + 7_200_000 - T0
    for codec in s.each({codec: codec for codec in ["none", "lz4"]}):
        produce(s, usual, batch([record(0), record(1, after=future), record(2, after=future)], codec))
        produce(s, usual, batch(1, codec, base_timestamp=-5, max_timestamp=-5))
        produce(s, strict, batch(2, codec))
        produce(s, strict, batch(1, codec, base_timestamp=-1, max_timestamp=-1))


@case
def a_compacted_topic_refuses_null_keys(s: Session) -> None:
    topic = s.topic(configs={"cleanup.policy": "compact"})
    for codec in ["none", "gzip"]:
        for version in [7, 8, 13]:
            produce(s, topic, batch([record(0), record(1, key=None)], codec), version=version)
        produce(s, topic, batch([record(0, None, b"")], codec))


@case
def sizes_are_limited(s: Session) -> None:
    exact, large = batch([record(value=bytes(900))]), [record(value=bytes(5000))]
    limit = {"max.message.bytes": str(len(exact))}
    topic = s.topic(configs=limit)
    produce(s, topic, exact)
    produce(s, topic, batch([record(value=bytes(901))]))
    produce(s, topic, batch(large, "gzip"))
    produce(s, s.topic(configs=limit | {"compression.type": "uncompressed"}), batch(large, "gzip"))
    produce(s, s.topic(configs=limit | {"compression.type": "gzip"}), batch(large))
    topic = s.topic(configs={"max.decompressed.message.bytes": "1000"})
    produce(s, topic, batch(large, "gzip"))
    produce(s, topic, batch(large))
    topic = s.topic(configs={"max.message.bytes": "3000000", "segment.bytes": "1048576"})
    produce(s, topic, batch([record(value=bytes(2_000_000))]))


@case
def acks_all_with_a_minimum_above_the_replicas(s: Session) -> None:
    topic = s.topic(configs={"min.insync.replicas": "2"})
    produce(s, topic, batch())
    produce(s, topic, batch(), acks=1)
    fetch(s, topic)
