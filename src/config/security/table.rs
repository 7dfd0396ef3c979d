//! The settings of TLS, logins and access control.

use crate::config::setting::Kind::{AddressCounts, AnyCaseOf, Bool, List, ListOf, OneOf, Password, Text};
use crate::config::setting::Setting;
use crate::config::table::{between, broker, int, long, table};

const fn secret(name: &'static str) -> Setting {
    Setting { sensitive: true, ..broker(name, Password) }
}

table! {
    "TLS" {
        /// A PEM file with the node's certificate chain and, unless another setting gives it, its private key.
        KEYSTORE = broker("ssl.keystore.location", Text);
        /// A PEM file with the private key alone.
        KEY_FILE = broker("ssl.key.location", Text);
        /// The node's certificate chain itself, in PEM.
        CHAIN = secret("ssl.keystore.certificate.chain");
        /// The private key itself, in PEM.
        KEY = secret("ssl.keystore.key");
        /// The password of that key, if it is encrypted (PKCS#8, with AES).
        KEY_PASSWORD = secret("ssl.key.password");
        /// A PEM file with the authorities that sign the certificates of clients and of other nodes.
        TRUSTSTORE = broker("ssl.truststore.location", Text);
        /// Those authorities themselves, in PEM.
        AUTHORITIES = secret("ssl.truststore.certificates");
        /// Whether clients show a certificate. A `SASL_SSL` listener heeds it only under its own prefix.
        CLIENT_AUTH = broker("ssl.client.auth", AnyCaseOf(&["none", "requested", "required"])).default("none");
        /// Turns a certificate's subject into a user's name: a list of `RULE:PATTERN/REPLACEMENT/[L or U]` and `DEFAULT`.
        MAPPING_RULES = broker("ssl.principal.mapping.rules", Text).default("DEFAULT");
        /// The versions of TLS that are offered. Those before 1.2 never are.
        TLS_VERSIONS = broker("ssl.enabled.protocols", ListOf(&["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"]))
            .default("TLSv1.2,TLSv1.3");
        /// Narrows the cipher suites to these, by their IANA names.
        CIPHER_SUITES = broker("ssl.cipher.suites", List).default("");
        /// Whether another node's certificate must name the host that was dialled. Empty turns that off.
        CHECK_HOST = broker("ssl.endpoint.identification.algorithm", AnyCaseOf(&["https", ""])).default("https");
        /// With `SSL` or `SASL_SSL`, nodes talk to each other over TLS.
        PEER_PROTOCOL = broker("security.inter.broker.protocol",
            AnyCaseOf(&["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"])).default("PLAINTEXT");
        /// If this listener or the controller's uses TLS, nodes talk to each other over TLS, with its certificates.
        PEER_LISTENER = broker("inter.broker.listener.name", Text);
    }
    "Logins" {
        /// How clients of a `SASL_SSL` or `SASL_PLAINTEXT` listener may log in.
        MECHANISMS = broker("sasl.enabled.mechanisms", ListOf(&["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]))
            .default("SCRAM-SHA-256,SCRAM-SHA-512");
        /// The name of the first administrator, who may do everything.
        ADMIN_USER = broker("admin.user", Text).default("admin");
        /// That administrator's password. With neither this nor its file, there is no such user.
        ADMIN_PASSWORD = secret("admin.password");
        /// A file that holds that password.
        ADMIN_PASSWORD_FILE = broker("admin.password.file", Text);
        /// One of Kafka's login modules. The `user_NAME="PASSWORD"` options of `PlainLoginModule` are PLAIN's users.
        JAAS = secret("sasl.jaas.config");
        /// Only Kafka's own handlers are accepted, and what they do is built in.
        CALLBACK_HANDLER = broker("sasl.server.callback.handler.class", OneOf(&[
            "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler",
            "org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerValidatorCallbackHandler",
            "org.apache.kafka.common.security.plain.internals.PlainServerCallbackHandler",
            "org.apache.kafka.common.security.scram.internals.ScramServerCallbackHandler",
        ]));
        /// Where the keys that sign tokens are: an `https:`, `http:` or `file:` URL.
        JWKS_URL = broker("sasl.oauthbearer.jwks.endpoint.url", Text);
        /// How old those keys may be at a login before they are fetched again.
        JWKS_REFRESH = broker("sasl.oauthbearer.jwks.endpoint.refresh.ms", long(1)).default("3600000");
        /// How much longer they count while fetching fails. After that no token is accepted.
        JWKS_GRACE = broker("sasl.oauthbearer.jwks.endpoint.grace.ms", long(2000)).default("21600000");
        /// The `iss` that a token must have.
        ISSUER = broker("sasl.oauthbearer.expected.issuer", Text);
        /// A token's `aud` must hold one of these.
        AUDIENCES = broker("sasl.oauthbearer.expected.audience", List).default("");
        /// Whether the node may run with no expected issuer.
        ANY_ISSUER = broker("sasl.oauthbearer.allow.unverified.issuer", Bool).default("false");
        /// Whether the node may run with no expected audience.
        ANY_AUDIENCE = broker("sasl.oauthbearer.allow.unverified.audience", Bool).default("false");
        /// The claim that holds the user's name.
        SUBJECT_CLAIM = broker("sasl.oauthbearer.sub.claim.name", Text).default("sub");
        /// How far the issuer's clock may differ from the node's.
        CLOCK_SKEW = broker("sasl.oauthbearer.clock.skew.seconds", int(0)).default("30");
        /// How long a login lasts before the client must repeat it. With 0 only a token's expiry ends it.
        MAX_REAUTH = broker("connections.max.reauth.ms", long(0)).default("0");
        /// How long a new connection has for its TLS handshake and its login.
        MAX_LOGIN = broker("connections.max.login.ms", int(1)).default("30000");
        /// How long after it was sent a failed login is answered.
        FAILURE_DELAY = broker("connection.failed.authentication.delay.ms", int(0)).default("100");
        /// The largest request before a login.
        LOGIN_MAX_BYTES = broker("sasl.server.max.receive.size", int(1024)).default("524288");
    }
    "Access and quotas" {
        /// Turns ACLs on. They are also on once any listener has logins or asks for certificates.
        AUTHORIZER = broker("authorizer.class.name", OneOf(&["org.apache.kafka.metadata.authorizer.StandardAuthorizer"]));
        /// Those who may do everything, as `User:NAME`, with semicolons between them.
        SUPER_USERS = broker("super.users", Text).default("");
        /// Whether a resource that no ACL matches is open to everyone.
        OPEN_WITHOUT_ACL = broker("allow.everyone.if.no.acl.found", Bool).default("false");
        /// The most connections from one address.
        MAX_PER_ADDRESS = broker("max.connections.per.ip", int(0)).default("2147483647").dynamic();
        /// Other limits for some addresses, as `ADDRESS:COUNT`.
        ADDRESS_OVERRIDES = broker("max.connections.per.ip.overrides", AddressCounts)
            .default("").dynamic();
        /// A client may run ahead of its quota by one window fewer than this.
        QUOTA_WINDOWS = broker("quota.window.num", between(1, 1000)).default("11");
        /// The length of such a window.
        QUOTA_WINDOW = broker("quota.window.size.seconds", between(1, 3600)).default("1");
    }
}
