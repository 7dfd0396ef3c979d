"""Frames, headers, the order of replies, and ApiVersions."""

import struct

from parity.batches import batch
from parity.codec import UNKNOWN_TAGS, Message, api_key
from parity.connection import framed
from parity.requests import LATEST, at, fetch, list_offset, metadata, producing, share, wanted
from parity.session import MISSING, QUIET, Session, case

SOFTWARE: Message = {"client_software_name": "parity", "client_software_version": "1.0"}


def own_range(reply: Message) -> Message:
    """Penstock has fewer APIs and features, which other cases compare."""
    listed = [each for each in reply["api_keys"] if each["api_key"] == api_key("ApiVersions")]
    return {"error_code": reply["error_code"], "api_keys": listed}


@case
def api_versions_in_every_version(s: Session) -> None:
    for version in s.versions["ApiVersions"]:
        s.call("ApiVersions", version, keep=own_range, **SOFTWARE)


@case
def api_versions_of_an_unknown_version_is_answered_in_version_0(s: Session) -> None:
    for version in [s.versions["ApiVersions"].stop, 32767]:
        s.connection.write(framed(s.connection.request("ApiVersions", version, SOFTWARE, answered_in=0)))
        s.receive(keep=own_range)
    metadata(s)


@case
def api_versions_checks_the_software_name(s: Session) -> None:
    for text in s.each({text: text for text in ["", "a b", "-a", "a-", "a.b-c", "é", "a_b"]}):
        s.call("ApiVersions", keep=own_range, **SOFTWARE | {"client_software_name": text})
        s.call("ApiVersions", keep=own_range, **SOFTWARE | {"client_software_version": text})


@case
def api_versions_checks_the_cluster_and_the_node(s: Session) -> None:
    ours = metadata(s)["cluster_id"]
    for cluster in s.each({"this cluster": ours, "another cluster": "A" * 22, "no cluster": None}):
        for node in s.each({"this node": 1, "another node": 2, "no node": -1}):
            s.call("ApiVersions", 5, keep=own_range, cluster_id=cluster, node_id=node, **SOFTWARE)


@case
def unknown_tags_and_spare_bytes_are_skipped(s: Session) -> None:
    topic = s.topic()
    tags = {UNKNOWN_TAGS: {77: b"abc", 300: b""}}
    requests = {
        "Metadata": {"topics": [{"name": topic.name} | tags]},
        "Produce": producing(share(topic, (0, batch())) | tags),
        "Fetch": {"topics": [wanted(topic, at(0) | tags) | tags]},
    }
    for api, fields in requests.items():
        for version in [7, s.versions[api][-1]]:
            request = s.connection.request(api, version, fields | tags, header_tag=b"xyz")
            s.connection.write(framed(request + b"spare"))
            s.receive()


@case
def any_client_id_is_legal(s: Session) -> None:
    for client_id in s.each({"null": None, "empty": b"", "long": b"c" * 32767, "not UTF-8": b"\xff\xfe"}):
        for version in [1, 12]:
            s.connection.write(framed(s.connection.request("Metadata", version, {}, client_id=client_id)))
            s.receive()


@case
def a_bad_frame_closes_its_connection(s: Session) -> None:
    header = struct.Struct(">hhih")
    frames = {
        "negative length": struct.pack(">i", -1),
        "too long": struct.pack(">i", 104_857_601),
        "HTTP": b"GET / HTTP/1.1\r\n\r\n",
        "empty": framed(b""),
        "one byte": framed(b"\0"),
        "half a header": framed(b"\0\x03\0\x01\0\0"),
        "unknown key": framed(header.pack(999, 0, 0, -1)),
        "negative key": framed(header.pack(-1, 0, 0, -1)),
        "negative version": framed(header.pack(3, -1, 0, -1) + bytes(4)),
        "client id past the end": framed(header.pack(3, 1, 0, 100) + bytes(4)),
        "no body": framed(header.pack(3, 1, 0, -1)),
        "count past the end": framed(header.pack(3, 1, 0, -1) + struct.pack(">i", 2**31 - 1)),
        "null name": framed(header.pack(20, 1, 0, -1) + struct.pack(">ihi", 1, -1, 0)),
        "endless varint": framed(header.pack(3, 12, 0, -1) + b"\0" + b"\xff" * 12),
    }
    for frame in s.each(frames):
        connection = s.connect()
        connection.write(frame)
        s.receive(connection)
    metadata(s)


@case
def a_request_that_is_cut_short_closes_its_connection(s: Session) -> None:
    requests = {
        "Produce": producing(share(MISSING, (0, batch()))),
        "Fetch": {"topics": [wanted(MISSING, at(0))]},
        "ListOffsets": {"topics": [{"name": "missing", "partitions": [{}]}]},
    }
    for api, fields in s.each({api: (api, fields) for api, fields in requests.items()}):
        for version in [5, s.versions[api][-1]]:
            for missing in [1, 5, 20]:
                connection = s.connect()
                connection.write(framed(connection.request(api, version, fields)[:-missing]))
                s.receive(connection)


@case
def a_version_out_of_range_closes_its_connection(s: Session) -> None:
    for api in s.each({api: api for api in ["Metadata", "Produce", "Fetch", "ListOffsets", "CreateTopics"]}):
        s.call(api, s.versions[api].stop)
        s.call(api, s.versions[api].start - 1)
    s.call("InitProducerId", s.versions["InitProducerId"].stop)


@case
def a_request_may_arrive_byte_by_byte(s: Session) -> None:
    topic = s.topic()
    *start, last = framed(s.connection.request("Produce", 9, producing(share(topic, (0, batch())))))
    for byte in start:
        s.connection.write(bytes([byte]))
    s.receive(patience=QUIET)
    s.connection.write(bytes([last]))
    s.receive()


@case
def replies_leave_in_request_order(s: Session) -> None:
    topic = s.topic(4)
    s.send("Fetch", topics=[wanted(topic, at(0))], max_wait_ms=200, min_bytes=1)
    for number in range(20):
        s.send("Produce", **producing(share(topic, (number % 4, batch(2))), acks=-1 if number % 3 else 1))
        if number % 7 == 0:
            s.send("Fetch", topics=[wanted(topic, at(0, number % 4))])
    for _ in range(24):
        s.receive()


@case
def requests_before_a_bad_frame_are_answered(s: Session) -> None:
    topic = s.topic()
    request = s.connection.request("Produce", 9, producing(share(topic, (0, batch()))))
    s.connection.write(framed(request) + framed(b"\x7f\x7f" + bytes(8)))
    s.receive()
    s.receive()
    fetch(s, topic)


@case
def acks_0_has_no_reply(s: Session) -> None:
    topic = s.topic()
    for version in s.versions["Produce"][3:]:
        s.send("Produce", version, **producing(share(topic, (0, batch())), acks=0))
    s.receive(patience=QUIET)
    list_offset(s, topic, LATEST)


@case
def an_error_under_acks_0_closes_the_connection(s: Session) -> None:
    topic = s.topic()
    faults = {
        "topic": share(MISSING, (0, batch())),
        "partition": share(topic, (1, batch())),
        "CRC": share(topic, (0, batch(crc=1))),
    }
    for fault in s.each(faults):
        s.call("Produce", **producing(fault, acks=0))
    list_offset(s, topic, LATEST)


@case
def advertised_ranges_are_kafkas(s: Session) -> None:
    for api, versions in s.target.versions.items():
        assert versions == s.versions.get(api), f"{api} has {versions}, not {s.versions.get(api)}"
    s.call("ApiVersions", 0, keep=own_range)
