//! Works out each listener's protection from the settings, and refuses what cannot be honoured.

use std::time::Duration;

use super::table::*;
use super::*;
use crate::config::layers::Layers;
use crate::config::setting::{Setting, items, quoted};
use crate::config::table::{CONTROLLER_LISTENERS, HTTP_TLS, PROTOCOL_MAP};
use crate::config::{Listener, Overrides, Settings};
use crate::types::Failure;

const LISTENER_PREFIX: &str = "listener.name.";
/// The name under which the HTTP port takes TLS settings of its own.
const HTTP: &str = "http";

/// The security setting that `name` gives to one listener, and the words that say to which.
pub fn of_listener(name: &str) -> Option<(&'static Setting, &str)> {
    let rest = name.strip_prefix(LISTENER_PREFIX)?;
    SECTIONS.iter().flat_map(|(_, settings)| *settings).find_map(|&setting| {
        let name = setting.broker.filter(|name| {
            name.starts_with("ssl.") || name.starts_with("sasl.") || Some(*name) == MAX_REAUTH.broker
        })?;
        Some((setting, rest.strip_suffix(name)?.strip_suffix('.')?))
    })
}

/// A variable's name cannot tell `.`, `_` and `-` apart.
fn folded(words: &str) -> String {
    words.to_ascii_lowercase().replace(['_', '-'], ".")
}

fn mapped_protocols(layers: Layers) -> Vec<(String, String)> {
    let map = layers.get::<String>(PROTOCOL_MAP).to_ascii_uppercase();
    let pairs = items(&map).filter_map(|item| item.split_once(':'));
    pairs.map(|(name, protocol)| (name.trim().to_owned(), protocol.trim().to_owned())).collect()
}

pub fn protocol(layers: Layers, listener: &str) -> Result<Protocol, Failure> {
    let for_peers = layers.list(CONTROLLER_LISTENERS).iter().any(|name| name.eq_ignore_ascii_case(listener));
    let cure = format!(
        "add {listener}:PLAINTEXT, {listener}:SSL, {listener}:SASL_PLAINTEXT or {listener}:SASL_SSL to listener.security.protocol.map"
    );
    match mapped_protocols(layers).into_iter().rfind(|(name, _)| name.eq_ignore_ascii_case(listener)) {
        Some((_, name)) => Protocol::named(&name)
            .ok_or_else(|| Failure::new(format!("{} is not a protocol", quoted(&name))).help(cure)),
        None => Protocol::named(listener)
            .or(for_peers.then_some(Protocol::PLAINTEXT))
            .ok_or_else(|| Failure::new(format!("the listener {listener} has no protocol")).help(cure)),
    }
}

/// The values that are given under one prefix, by their plain names.
fn own_values(layers: Layers, owner: &str) -> Overrides {
    let own = layers.at_start.iter().filter_map(|(name, value)| {
        let (setting, _) = of_listener(name).filter(|(_, given)| folded(given) == folded(owner))?;
        Some((setting.broker?.to_owned(), value.clone()))
    });
    own.collect()
}

impl Settings {
    /// Reads no file: those that the settings name are opened by their users.
    pub fn security(&self) -> Result<SecurityConfig, Failure> {
        let unset = Overrides::new();
        let layers = Layers { topic: None, node: &unset, cluster: &unset, at_start: &self.at_start };
        resolve(layers, &self.broker().listeners)
    }
}

pub fn resolve(layers: Layers, listeners: &[Listener]) -> Result<SecurityConfig, Failure> {
    let names = listeners.iter().map(|listener| listener.name.clone());
    check_owners(layers, names.clone())?;
    let listeners = names.map(|name| Ok((name.clone(), listener(layers, &name)?)));
    let listeners: BTreeMap<_, _> = listeners.collect::<Result<_, Failure>>()?;

    let in_file = layers.optional(ADMIN_PASSWORD_FILE).map(Password::InFile);
    let password = secret(layers, ADMIN_PASSWORD).map(Password::Given).or(in_file);
    let admin = password.map(|password| (layers.get::<String>(ADMIN_USER), password));
    let has_logins = |listener: &ListenerSecurity| {
        listener.sasl.is_some()
            || listener.tls.as_ref().is_some_and(|tls| tls.client_auth != ClientAuth::None)
    };
    let enforced = layers.optional::<String>(AUTHORIZER).is_some() || listeners.values().any(has_logins);
    let mut super_users = super_users(layers)?;
    super_users.extend(admin.iter().map(|(name, _)| format!("User:{name}")));
    let windows = (layers.get::<u64>(QUOTA_WINDOWS) - 1).max(1);
    Ok(SecurityConfig {
        listeners,
        peer_tls: peer_tls(layers)?,
        http_tls: layers.get::<bool>(HTTP_TLS).then(|| http_tls(layers)).transpose()?,
        acls: enforced.then(|| AclConfig { super_users, open_without_acl: layers.get(OPEN_WITHOUT_ACL) }),
        admin,
        max_login: layers.millis(MAX_LOGIN),
        failure_delay: layers.millis(FAILURE_DELAY),
        quota_burst: Duration::from_secs(windows * layers.get::<u64>(QUOTA_WINDOW)),
    })
}

/// A misspelt prefix would leave a listener without the protection that was meant for it.
fn check_owners(layers: Layers, listeners: impl Iterator<Item = String>) -> Result<(), Failure> {
    let mapped = mapped_protocols(layers).into_iter().map(|(name, _)| name);
    let names = listeners.chain(mapped).chain(layers.list(CONTROLLER_LISTENERS)).chain([HTTP.into()]);
    let listeners: Vec<String> = names.map(|name| folded(&name)).collect();
    let mechanisms: Vec<String> = listeners
        .iter()
        .flat_map(|name| Mechanism::ALL.map(|mechanism| format!("{name}.{}", folded(mechanism.name()))))
        .collect();
    let is_stray = |name: &&String| {
        let Some((setting, owner)) = of_listener(name) else { return false };
        let owner = folded(owner);
        !listeners.contains(&owner) && (precedes_mechanism(setting) || !mechanisms.contains(&owner))
    };
    layers.at_start.keys().find(is_stray).map_or(Ok(()), |name| {
        Err(Failure::new(format!("{} belongs to no listener or mechanism", quoted(name)))
            .help("after listener.name. comes a name from listeners, and for a login perhaps a mechanism"))
    })
}

/// Whether the setting counts before a client has named its mechanism.
fn precedes_mechanism(setting: &Setting) -> bool {
    setting.broker.is_some_and(|name| name.starts_with("ssl."))
        || [MECHANISMS.broker, LOGIN_MAX_BYTES.broker].contains(&setting.broker)
}

fn super_users(layers: Layers) -> Result<Vec<String>, Failure> {
    let list: String = layers.get(SUPER_USERS);
    let principals = list.split(';').map(str::trim).filter(|principal| !principal.is_empty());
    let checked = |principal: &str| match principal.contains(':') && !principal.contains(",User:") {
        true => Ok(principal.to_owned()),
        false => {
            Err(Failure::new(format!("super.users holds {}, which is not one principal", quoted(principal)))
                .help("write them as User:alice;User:bob"))
        }
    };
    principals.map(checked).collect()
}

fn secret(layers: Layers, setting: &'static Setting) -> Option<Secret> {
    layers.optional::<String>(setting).as_deref().map(Secret::from)
}

fn listener(layers: Layers, name: &str) -> Result<ListenerSecurity, Failure> {
    let (protocol, mut own) = (protocol(layers, name)?, own_values(layers, name));
    if protocol.sasl {
        own.entry(CLIENT_AUTH.broker.unwrap_or_default().into()).or_insert("none".into());
    }
    let layers = Layers { cluster: &own, ..layers };
    Ok(ListenerSecurity {
        tls: protocol.tls.then(|| tls(layers, &format!("the listener {name}"))).transpose()?,
        sasl: protocol.sasl.then(|| sasl(layers, name)).transpose()?,
    })
}

/// One connection carries both metadata and records, so it uses TLS if Kafka would for either.
fn peer_tls(layers: Layers) -> Result<Option<TlsConfig>, Failure> {
    let for_records = layers.optional(PEER_LISTENER).unwrap_or_else(|| layers.get(PEER_PROTOCOL));
    for name in layers.list(CONTROLLER_LISTENERS).into_iter().chain([for_records]) {
        if protocol(layers, &name)?.tls {
            let own = own_values(layers, &name);
            return tls(Layers { cluster: &own, ..layers }, "the connections between nodes").map(Some);
        }
    }
    Ok(None)
}

/// Browsers and probes are asked for a certificate only under the port's own prefix.
fn http_tls(layers: Layers) -> Result<TlsConfig, Failure> {
    let mut own = own_values(layers, HTTP);
    own.entry(CLIENT_AUTH.broker.unwrap_or_default().into()).or_insert("none".into());
    tls(Layers { cluster: &own, ..layers }, "HTTPS")
}

fn tls(layers: Layers, owner: &str) -> Result<TlsConfig, Failure> {
    // Of a file and a text, the one that the listener names itself counts.
    let pem = |settings: &[&'static Setting]| {
        let given = settings.iter().filter_map(|&setting| Some((setting, layers.find(setting).next()?)));
        let (setting, found) = given.min_by_key(|(_, found)| found.source as i8)?;
        Some(match setting.sensitive {
            true => Pem::Inline { setting: setting.broker?, text: found.text.as_str().into() },
            false => Pem::File(found.text.into()),
        })
    };
    let identity = pem(&[CHAIN, KEYSTORE]).zip(pem(&[KEY, KEY_FILE, KEYSTORE])).ok_or_else(|| {
        Failure::new(format!("TLS needs a certificate and a key for {owner}"))
            .help("set ssl.keystore.location to a PEM file that holds both")
    })?;
    let authorities = pem(&[AUTHORITIES, TRUSTSTORE]);
    let client_auth = match layers.get::<String>(CLIENT_AUTH).as_str() {
        "none" => ClientAuth::None,
        _ if authorities.is_none() => {
            return Err(Failure::new(format!("ssl.client.auth is on for {owner}, but no authority is trusted"))
                .help("set ssl.truststore.location to a PEM file with the authority that signs clients' certificates"));
        }
        "requested" => ClientAuth::Requested,
        _ => ClientAuth::Required,
    };
    Ok(TlsConfig {
        identity: Some(identity),
        key_password: secret(layers, KEY_PASSWORD),
        authorities,
        client_auth,
        mapping_rules: layers.get(MAPPING_RULES),
        versions: layers.list(TLS_VERSIONS),
        cipher_suites: layers.list(CIPHER_SUITES),
        any_host: layers.get::<String>(CHECK_HOST).is_empty(),
    })
}

fn sasl(layers: Layers, listener: &str) -> Result<SaslConfig, Failure> {
    let max_frame_bytes = layers.get(LOGIN_MAX_BYTES);
    let mut config =
        SaslConfig { mechanisms: Vec::new(), plain_users: BTreeMap::new(), tokens: None, max_frame_bytes };
    for name in layers.list(MECHANISMS) {
        let mechanism = Mechanism::named(&name).map_err(Failure::new)?;
        let own = own_values(layers, &format!("{listener}.{name}"));
        let layers = Layers { node: &own, ..layers };
        config.mechanisms.push((mechanism, layers.time_limit(MAX_REAUTH).filter(|limit| !limit.is_zero())));
        let options = secret(layers, JAAS).map(|text| jaas::options(text.expose())).transpose()?;
        match mechanism {
            Mechanism::Plain => {
                let user = |(option, password): (String, _)| {
                    Some((option.strip_prefix("user_")?.to_owned(), password))
                };
                config.plain_users = options.into_iter().flatten().filter_map(user).collect();
            }
            Mechanism::OAuthBearer => config.tokens = Some(tokens(layers)?),
            Mechanism::Scram(_) => {}
        }
    }
    if config.mechanisms.is_empty() {
        return Err(Failure::new(format!(
            "the listener {listener} has logins, but sasl.enabled.mechanisms is empty"
        ))
        .help("list one, such as SCRAM-SHA-512"));
    }
    Ok(config)
}

fn tokens(layers: Layers) -> Result<TokenConfig, Failure> {
    let lacks = |setting: &Setting, danger: &str| {
        let name = setting.broker.unwrap_or_default();
        Failure::new(format!("OAUTHBEARER is on, but {name} is not set"))
            .help(format!("set it, or else {danger}"))
    };
    let config = TokenConfig {
        keys_url: layers.optional(JWKS_URL).ok_or_else(|| lacks(JWKS_URL, "no signature can be checked"))?,
        keys_refresh: layers.millis(JWKS_REFRESH),
        keys_grace: layers.millis(JWKS_GRACE),
        issuer: layers.optional(ISSUER),
        audiences: layers.list(AUDIENCES),
        subject_claim: layers.get(SUBJECT_CLAIM),
        clock_skew: Duration::from_secs(layers.get(CLOCK_SKEW)),
    };
    if !["https://", "http://", "file:"].iter().any(|scheme| config.keys_url.starts_with(scheme)) {
        return Err(Failure::new("sasl.oauthbearer.jwks.endpoint.url is not a URL")
            .help("begin it with https://, http:// or file:"));
    }
    if config.issuer.is_none() && !layers.get::<bool>(ANY_ISSUER) {
        return Err(lacks(
            ISSUER,
            "sasl.oauthbearer.allow.unverified.issuer=true to take any issuer's tokens",
        ));
    }
    if config.audiences.is_empty() && !layers.get::<bool>(ANY_AUDIENCE) {
        return Err(lacks(
            AUDIENCES,
            "sasl.oauthbearer.allow.unverified.audience=true to take tokens meant for others",
        ));
    }
    Ok(config)
}
