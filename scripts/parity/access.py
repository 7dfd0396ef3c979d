"""A user with few rights, for the cases on logins and ACLs. The usual connection may do everything."""

import contextlib
from collections.abc import Iterator
from typing import Any

from harness.security import ACLS, KAFKA, PASSWORD, protocol_map
from parity.codec import Message
from parity.connection import Connection
from parity.session import Error, Session

TOPIC, GROUP, CLUSTER, TRANSACTION = 2, 3, 4, 5
ANY, MATCH, LITERAL, PREFIXED = range(1, 5)
DENY, ALLOW = 2, 3
ALL, READ, WRITE, CREATE, DELETE, ALTER, DESCRIBE, CLUSTER_ACTION = range(2, 10)
DESCRIBE_CONFIGS, ALTER_CONFIGS, IDEMPOTENT_WRITE = range(10, 13)
CLUSTER_NAME, GUEST = "kafka-cluster", "User:guest"

_PREFIX = "listener.name.guarded."
SETTINGS = {
    **ACLS,
    **protocol_map(GUARDED="SASL_PLAINTEXT"),
    f"{_PREFIX}sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
    f"{_PREFIX}plain.sasl.jaas.config": f'{KAFKA}.plain.PlainLoginModule required user_guest="{PASSWORD}";',
    f"{_PREFIX}scram-sha-256.sasl.jaas.config": f"{KAFKA}.scram.ScramLoginModule required;",
}


def acl(operation: int, kind: int, name: str = CLUSTER_NAME, **fields: Any) -> Message:
    pattern = {"resource_type": kind, "resource_name": name, "resource_pattern_type": LITERAL}
    return (
        pattern | {"principal": GUEST, "host": "*", "operation": operation, "permission_type": ALLOW} | fields
    )


def acl_filter(**fields: Any) -> Message:
    codes = dict.fromkeys(
        ["resource_type_filter", "pattern_type_filter", "operation", "permission_type"], ANY
    )
    return codes | dict.fromkeys(["resource_name_filter", "principal_filter", "host_filter"]) | fields


def log_in(s: Session, on: Connection, password: str = PASSWORD, version: int | None = None) -> Message:
    s.send("SaslHandshake", on=on, mechanism="PLAIN")
    s.receive(on)
    s.send("SaslAuthenticate", version, on=on, auth_bytes=f"\0guest\0{password}".encode())
    return s.receive(on)


@contextlib.contextmanager
def guest(s: Session, *acls: Message) -> Iterator[None]:
    """Meanwhile the session speaks as the guest, who has just these ACLs."""
    own, connection = s.connection, s.connect(s.target.guarded)
    with s.unrecorded():
        s.call("DeleteAcls", filters=[acl_filter(principal_filter=each) for each in (GUEST, "User:*")])
        created = s.call("CreateAcls", creations=list(acls))["results"]
        assert all(each["error_code"] == Error.NONE for each in [*created, log_in(s, connection)])
    s.connection = connection
    try:
        yield
    finally:
        s.connection = own
