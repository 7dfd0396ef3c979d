"""Certificates, an issuer of tokens, and settings that turn them into listeners of either broker."""

import base64
import json
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self

from harness.broker import LOOPBACK
from harness.script import run

PASSWORD = "correct-horse"
# Short, so that clients have to renew their logins.
LOGIN_SECONDS = 5
KAFKA = "org.apache.kafka.common.security"
# The usual listener stays open to the scripts themselves.
ACLS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
}


def protocol_map(**protocols: str) -> dict[str, str]:
    """A broker opens a port for each of these listeners, and has it in its `addresses`."""
    pairs = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"} | protocols
    return {"listener.security.protocol.map": ",".join(map(":".join, pairs.items()))}


class Authority:
    """Its files last as long as it does."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self.folder = Path(self._folder.name)
        self.certificate, self._key = self._make("authority", "-addext", "keyUsage=keyCertSign")

    def _make(self, name: str, *flags: str | Path) -> tuple[Path, Path]:
        certificate, key = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        new = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}"]
        run([*new, "-out", certificate, "-keyout", key, *flags])
        return certificate, key

    def issue(self, name: str) -> tuple[Path, Path]:
        """A certificate for this name and for the loopback address, and its key."""
        extensions = ["-addext", f"subjectAltName=IP:{LOOPBACK}", "-addext", "basicConstraints=CA:FALSE"]
        return self._make(name, "-CA", self.certificate, "-CAkey", self._key, *extensions)

    def trust(self) -> dict[str, str]:
        return {"ssl.truststore.type": "PEM", "ssl.truststore.location": str(self.certificate)}

    def broker_settings(self) -> dict[str, str]:
        store = self.folder / "broker.pem"
        store.write_text("".join(part.read_text() for part in self.issue("broker")))
        return self.trust() | {"ssl.keystore.type": "PEM", "ssl.keystore.location": str(store)}


def _encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Issuer:
    """Serves its key set, and gives a token to each client that has `PASSWORD` as its secret."""

    def __init__(self, authority: Authority) -> None:
        self._key = authority.issue("issuer")[1]
        modulus = run(["openssl", "rsa", "-in", self._key, "-noout", "-modulus"]).stdout.partition("=")[2]
        key = {"kty": "RSA", "kid": "1", "alg": "RS256", "e": "AQAB", "n": _encoded(bytes.fromhex(modulus))}
        token = self._token

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self.answer(200, {"keys": [key]})

            def do_POST(self) -> None:
                self.rfile.read(int(self.headers["Content-Length"]))
                client, _, secret = (
                    base64.b64decode(self.headers["Authorization"][6:]).decode().partition(":")
                )
                self.answer(*(200, {"access_token": token(client)}) if secret == PASSWORD else (401, {}))

            def answer(self, status: int, document: object) -> None:
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(document).encode())

            def log_message(self, *_arguments: object) -> None:
                pass

        self._server = ThreadingHTTPServer((LOOPBACK, 0), Handler)
        self.url = f"http://{LOOPBACK}:{self._server.server_port}/"
        self.jvm_flag = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={self.url}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever).start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _token(self, user: str) -> str:
        now = int(time.time())
        claims = {"sub": user, "iss": "harness", "aud": "kafka", "iat": now, "exp": now + 3600}
        signed = ".".join(
            _encoded(json.dumps(part).encode()) for part in ({"alg": "RS256", "kid": "1"}, claims)
        )
        signature = run(["openssl", "dgst", "-sha256", "-hex", "-sign", self._key], stdin=signed).stdout
        return f"{signed}.{_encoded(bytes.fromhex(signature.partition('=')[2]))}"


def secured(authority: Authority, issuer: Issuer) -> dict[str, str]:
    """The listeners SCRAM, CERTIFICATE and TOKEN, all over TLS, as one writes them for Kafka."""
    scram, token = "listener.name.scram.", "listener.name.token."
    return {
        **ACLS,
        **protocol_map(SCRAM="SASL_SSL", CERTIFICATE="SSL", TOKEN="SASL_SSL"),
        **authority.broker_settings(),
        "connections.max.reauth.ms": str(LOGIN_SECONDS * 1000),
        f"{scram}sasl.enabled.mechanisms": "SCRAM-SHA-512",
        f"{scram}scram-sha-512.sasl.jaas.config": f"{KAFKA}.scram.ScramLoginModule required;",
        "listener.name.certificate.ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
        f"{token}sasl.enabled.mechanisms": "OAUTHBEARER",
        f"{token}oauthbearer.sasl.jaas.config": f"{KAFKA}.oauthbearer.OAuthBearerLoginModule required;",
        f"{token}oauthbearer.sasl.server.callback.handler.class": (
            f"{KAFKA}.oauthbearer.OAuthBearerValidatorCallbackHandler"
        ),
        "sasl.oauthbearer.jwks.endpoint.url": issuer.url,
        "sasl.oauthbearer.expected.issuer": "harness",
        "sasl.oauthbearer.expected.audience": "kafka",
    }


def java_scram(authority: Authority, user: str) -> dict[str, str]:
    login = f'{KAFKA}.scram.ScramLoginModule required username="{user}" password="{PASSWORD}";'
    mechanism = {"security.protocol": "SASL_SSL", "sasl.mechanism": "SCRAM-SHA-512"}
    return authority.trust() | mechanism | {"sasl.jaas.config": login}
