"""How a driver is told to log in: by variables, which `interop/driver.py` describes."""

from dataclasses import dataclass

from harness.security import KAFKA, PASSWORD, Authority, Issuer, java_scram

# By the check's name.
LISTENERS = {"TLS and SCRAM": "SCRAM", "client certificate": "CERTIFICATE", "OAuth token": "TOKEN"}


@dataclass(frozen=True)
class Logins:
    authority: Authority
    issuer: Issuer

    def variables(self, listener: str, user: str) -> list[str]:
        """Each as `NAME=VALUE`."""
        librdkafka = {"security.protocol": "SASL_SSL", "ssl.ca.location": str(self.authority.certificate)}
        if listener == "SCRAM":
            java = java_scram(self.authority, user)
            librdkafka |= {
                "sasl.mechanism": "SCRAM-SHA-512",
                "sasl.username": user,
                "sasl.password": PASSWORD,
            }
        elif listener == "CERTIFICATE":
            certificate, key = self.authority.issue(user)
            java = self.authority.trust() | {
                "security.protocol": "SSL",
                "ssl.keystore.type": "PEM",
                "ssl.keystore.certificate.chain": certificate.read_text().replace("\n", " "),
                "ssl.keystore.key": key.read_text().replace("\n", " "),
            }
            librdkafka |= {
                "security.protocol": "SSL",
                "ssl.certificate.location": str(certificate),
                "ssl.key.location": str(key),
            }
        else:
            both = {"sasl.mechanism": "OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url": self.issuer.url}
            java = self.authority.trust() | {
                **both,
                "security.protocol": "SASL_SSL",
                "sasl.jaas.config": f"{KAFKA}.oauthbearer.OAuthBearerLoginModule required;",
                "sasl.login.callback.handler.class": f"{KAFKA}.oauthbearer.OAuthBearerLoginCallbackHandler",
                "sasl.oauthbearer.client.credentials.client.id": user,
                "sasl.oauthbearer.client.credentials.client.secret": PASSWORD,
            }
            librdkafka |= both | {
                "sasl.oauthbearer.method": "oidc",
                "sasl.oauthbearer.client.id": user,
                "sasl.oauthbearer.client.secret": PASSWORD,
            }
        variables = {
            "DRIVER_AUTHORITY": self.authority.certificate,
            "DRIVER_USER": user,
            "DRIVER_PASSWORD": PASSWORD,
            "DRIVER_JAVA": "\n".join(map("=".join, java.items())),
            "DRIVER_LIBRDKAFKA": "\n".join(map("=".join, librdkafka.items())),
            "JAVA_TOOL_OPTIONS": self.issuer.jvm_flag,
        }
        return [f"{name}={value}" for name, value in variables.items()]
