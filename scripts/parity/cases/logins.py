"""Logins, and the requests that manage users, ACLs and quotas."""

from typing import Any

from parity.access import (
    ALL,
    ALTER,
    ANY,
    CLUSTER,
    CREATE,
    DENY,
    GROUP,
    LITERAL,
    MATCH,
    PREFIXED,
    READ,
    TOPIC,
    WRITE,
    acl,
    acl_filter,
    log_in,
)
from parity.codec import Message
from parity.requests import codes
from parity.session import Error, Session, case

FILTER_AS_ACL = "An ACL with a value that only filters have is INVALID_REQUEST."
UNBUILT_QUOTA = "Only the quotas on produced and fetched bytes can be set."


@case
def logins_in_every_version(s: Session) -> None:
    for version in s.versions["SaslAuthenticate"]:
        log_in(s, s.connect(s.target.guarded), version=version)
        log_in(s, refused := s.connect(s.target.guarded), "wrong", version)
        s.receive(refused)
    for version in s.versions["SaslHandshake"]:
        s.call("SaslHandshake", version, mechanism="PLAIN")
        for mechanism in ["SCRAM-SHA-256", "GSSAPI"]:
            s.send("SaslHandshake", version, on=(on := s.connect(s.target.guarded)), mechanism=mechanism)
            s.receive(on)
        s.receive(on)
    s.call("SaslAuthenticate", auth_bytes=b"x")
    s.send("Metadata", on=(on := s.connect(s.target.guarded)))
    s.receive(on)


def sorted_acls(reply: Message) -> Message:
    found = [each | {"acls": entry} for each in reply["resources"] for entry in each["acls"]]
    return {"error_code": reply["error_code"], "acls": sorted(str(sorted(each.items())) for each in found)}


@case
def acls_are_created_filtered_and_deleted(s: Session) -> None:
    for version in s.versions["CreateAcls"]:
        name = s.name()
        own = {"principal": f"User:{name}"}
        creations = [
            acl(READ, TOPIC, name, **own),
            acl(READ, TOPIC, name, **own),
            acl(WRITE, TOPIC, name[:-1], resource_pattern_type=PREFIXED, host="10.0.0.0/8", **own),
            acl(ALL, GROUP, "*", permission_type=DENY, host="10.1.2.3", **own),
            acl(ALTER, CLUSTER, **own),
        ]
        s.call("CreateAcls", version, creations=creations)
        filters: dict[str, Message] = {
            "all": {},
            **{f"pattern {each}": {"pattern_type_filter": each} for each in (MATCH, LITERAL, PREFIXED)},
            **{
                f"name, pattern {each}": {"pattern_type_filter": each, "resource_name_filter": name}
                for each in (ANY, MATCH, LITERAL, PREFIXED)
            },
            "operation": {"operation": READ},
            "permission": {"permission_type": DENY},
            "host": {"host_filter": "*"},
            "type": {"resource_type_filter": GROUP},
        }
        mine = acl_filter(principal_filter=own["principal"])
        for narrower in s.each(filters):
            s.call("DescribeAcls", version, keep=sorted_acls, **mine | narrower)
        s.call("DeleteAcls", version, filters=[mine | {"operation": READ}, mine | {"operation": CREATE}])
        s.call("DescribeAcls", version, keep=sorted_acls, **mine)


@case
def bad_acls_are_refused(s: Session) -> None:
    variants: dict[str, Message] = {
        "any type": {"resource_type": ANY},
        "any pattern": {"resource_pattern_type": MATCH},
        "any operation": {"operation": ANY},
        "any permission": {"permission_type": ANY},
        "no name": {"resource_name": ""},
        "no principal type": {"principal": "guest"},
        "bad range": {"host": "10.0.0.0/33"},
        "another cluster": {"resource_type": CLUSTER},
    }
    for fields in s.each(variants):
        s.call("CreateAcls", creations=[acl(READ, TOPIC, s.name()) | fields])
        if ANY in fields.values() or MATCH in fields.values():
            s.differs(FILTER_AS_ACL, error_code=Error.INVALID_REQUEST)


@case
def users_are_set_described_and_deleted(s: Session) -> None:
    name, other = s.name(), s.name()

    def upsertion(**fields: Any) -> Message:
        secret = {"salt": b"salt", "salted_password": bytes(32)}
        return {"name": name, "mechanism": 1, "iterations": 4096} | secret | fields

    variants = {
        "new": [upsertion(), upsertion(name=other, iterations=16384)],
        "second mechanism": [upsertion(mechanism=2, iterations=8192)],
        "twice": [upsertion(), upsertion()],
        "no name": [upsertion(name="")],
        "few iterations": [upsertion(iterations=4095)],
        "many iterations": [upsertion(iterations=16385)],
        "unknown mechanism": [upsertion(mechanism=3)],
    }
    for upsertions in s.each(variants):
        s.call("AlterUserScramCredentials", upsertions=upsertions)
    for names in [[name, other, "missing"], [name, name]]:
        s.call("DescribeUserScramCredentials", users=[{"name": each} for each in names])
    for mechanism in [1, 1, 2]:
        s.call("AlterUserScramCredentials", deletions=[{"name": name, "mechanism": mechanism}])
        s.call("DescribeUserScramCredentials", users=[{"name": name}])


def quota(entity: Message, key: str = "producer_byte_rate", value: float = 1e12, **fields: Any) -> Message:
    parts = [{"entity_type": kind, "entity_name": name} for kind, name in entity.items()]
    return {"entity": parts, "ops": [{"key": key, "value": value} | fields]}


def sorted_quotas(reply: Message) -> Message:
    entries = (sorted(map(str, [*each["entity"], *each["values"]])) for each in reply["entries"] or [])
    return {"error_code": reply["error_code"], "entries": sorted(map(str, entries))}


@case
def quotas_are_set_filtered_and_removed(s: Session) -> None:
    for version in s.versions["AlterClientQuotas"]:
        name = s.name()
        entities: list[Message] = [{"user": name}, {"client-id": name, "user": name}, {"client-id": None}]
        s.call(
            "AlterClientQuotas", version, keep=codes, entries=[quota({"user": s.name()})], validate_only=True
        )
        s.call("AlterClientQuotas", version, keep=codes, entries=[quota(each) for each in entities])
        s.call(
            "AlterClientQuotas", version, keep=codes, entries=[quota({"user": name}, "consumer_byte_rate")]
        )
        filters: dict[str, list[tuple[str, int, str | None]]] = {
            "all": [],
            "exact": [("user", 0, name)],
            "default": [("client-id", 1, None)],
            "any": [("client-id", 2, None)],
            "both": [("user", 2, None), ("client-id", 0, name)],
            "address": [("ip", 2, None)],
            "twice": [("user", 2, None), ("user", 2, None)],
            "unknown type": [("rack", 2, None)],
            "exact without a name": [("user", 0, None)],
        }
        for parts in s.each(filters):
            components = [
                dict(zip(["entity_type", "match_type", "match"], each, strict=True)) for each in parts
            ]
            for strict in [False, True]:
                s.call(
                    "DescribeClientQuotas", version, keep=sorted_quotas, components=components, strict=strict
                )
        for key in ["producer_byte_rate", "consumer_byte_rate"]:
            s.call(
                "AlterClientQuotas",
                version,
                keep=codes,
                entries=[quota(each, key, remove=True) for each in entities],
            )
        s.call("DescribeClientQuotas", version, keep=sorted_quotas)


@case
def bad_quotas_are_refused(s: Session) -> None:
    user = {"user": s.name()}
    variants = {
        "no entity": quota({}),
        "unknown entity": quota({"rack": "a"}),
        "empty name": quota({"user": ""}),
        "unknown key": quota(user, "speed"),
        "zero": quota(user, value=0),
        "fraction": quota(user, value=1.5),
    }
    for entry in s.each(variants):
        s.call("AlterClientQuotas", keep=codes, entries=[entry])
    s.call("AlterClientQuotas", entries=[quota(user, "request_percentage", 50)], validate_only=True)
    s.differs(UNBUILT_QUOTA, error_code=Error.INVALID_REQUEST)
