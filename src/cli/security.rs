//! How a command protects its connections: from flags, from variables, and from a Kafka or kcat file.

use std::path::PathBuf;
use std::sync::Arc;

use crate::client::{Address, Login, Security, TokenSource, http};
use crate::config::{
    Mechanism, Overrides, Pem, Protocol, Scram, Secret, TlsConfig, items, jaas, read_properties,
};
use crate::security::{Stores, tls};
use crate::types::Failure;

const PASSWORD_VARIABLE: &str = "PENSTOCK_PASSWORD";

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Security options")]
pub struct SecurityOptions {
    /// Kafka's client.properties, or kcat's file; flags beat it
    #[arg(long, global = true, value_name = "FILE", env = "PENSTOCK_CLIENT_CONFIG")]
    client_config: Option<PathBuf>,
    /// Use TLS, and trust the system's authorities
    #[arg(long, global = true)]
    tls: bool,
    /// Use TLS, and trust the authorities in this PEM file
    #[arg(long, global = true, value_name = "FILE", env = "PENSTOCK_TLS_CA")]
    tls_ca: Option<PathBuf>,
    /// Use TLS, and show the certificate in this PEM file
    #[arg(long, global = true, value_name = "FILE", env = "PENSTOCK_TLS_CERT")]
    tls_cert: Option<PathBuf>,
    /// That certificate's key [default: in the same file]
    #[arg(long, global = true, value_name = "FILE", env = "PENSTOCK_TLS_KEY")]
    tls_key: Option<PathBuf>,
    /// Log in as this user, with the password in PENSTOCK_PASSWORD or --password-file
    #[arg(long, global = true, value_name = "NAME", env = "PENSTOCK_USER")]
    user: Option<String>,
    /// A file that holds the password
    #[arg(long, global = true, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Log in with the OAuth token in this file
    #[arg(long, global = true, value_name = "FILE", env = "PENSTOCK_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    /// PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER [default: SCRAM-SHA-512]
    #[arg(long, global = true, value_name = "NAME", env = "PENSTOCK_MECHANISM", value_parser = Mechanism::named)]
    mechanism: Option<Mechanism>,
}

/// A client's file. Kafka's Java client and librdkafka have different names for most settings.
struct Properties(Overrides);

impl Properties {
    fn get(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|&name| self.0.get(name).map(String::as_str).filter(|value| !value.is_empty()))
    }

    fn pem(&self, flag: &Option<PathBuf>, files: &[&str], texts: &[&'static str]) -> Option<Pem> {
        let inline =
            |&setting: &&'static str| Some(Pem::Inline { setting, text: self.get(&[setting])?.into() });
        let in_file = || self.get(files).map(|path| Pem::File(path.into()));
        flag.clone().map(Pem::File).or_else(|| texts.iter().find_map(inline)).or_else(in_file)
    }
}

impl SecurityOptions {
    /// Also gives the brokers that the file names.
    pub fn resolve(&self) -> Result<(Security, Vec<Address>), Failure> {
        let (file, protocol) = self.file()?;
        let tls =
            self.tls(&file, protocol).map(|config| tls::client_config(&config, &Stores::read(&config)?));
        let variable = std::env::var(PASSWORD_VARIABLE).ok().filter(|password| !password.is_empty());
        let login = self.login(&file, protocol, variable.as_deref())?;
        let brokers = items(file.get(&["bootstrap.servers", "metadata.broker.list"]).unwrap_or_default());
        let brokers =
            brokers.map(|broker| broker.split_once("://").map_or(broker, |(_, address)| address).parse());
        let security = Security { tls: tls.transpose()?.map(Arc::new), login: login.map(Arc::new) };
        Ok((security, brokers.collect::<Result<_, String>>().map_err(Failure::new)?))
    }

    /// What a file says alone, for another cluster than the one that the flags and variables are about.
    pub fn of_file(path: PathBuf) -> Result<(Option<TlsConfig>, Option<Login>), Failure> {
        let options = Self { client_config: Some(path), ..Self::default() };
        let (file, protocol) = options.file()?;
        Ok((options.tls(&file, protocol), options.login(&file, protocol, None)?))
    }

    fn file(&self) -> Result<(Properties, Protocol), Failure> {
        let file =
            Properties(self.client_config.as_deref().map(read_properties).transpose()?.unwrap_or_default());
        let protocol = file.get(&["security.protocol"]).unwrap_or("PLAINTEXT");
        let protocol = Protocol::named(protocol).ok_or_else(|| {
            Failure::new(format!("security.protocol cannot be {protocol:?}"))
                .help("use PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL, without quotes")
        })?;
        Ok((file, protocol))
    }

    fn tls(&self, file: &Properties, protocol: Protocol) -> Option<TlsConfig> {
        let chain_files = ["ssl.certificate.location", "ssl.keystore.location"];
        let chain = file.pem(
            &self.tls_cert,
            &chain_files,
            &["ssl.keystore.certificate.chain", "ssl.certificate.pem"],
        );
        let key_flag = self.tls_key.clone().or(self.tls_cert.clone());
        let key = file
            .pem(&key_flag, &["ssl.key.location"], &["ssl.keystore.key", "ssl.key.pem"])
            .or(chain.clone());
        let authority_files = ["ssl.truststore.location", "ssl.ca.location"];
        let authorities =
            file.pem(&self.tls_ca, &authority_files, &["ssl.truststore.certificates", "ssl.ca.pem"]);
        let host_check = file.0.get("ssl.endpoint.identification.algorithm");
        (protocol.tls || self.tls || self.tls_ca.is_some() || key_flag.is_some()).then(|| TlsConfig {
            identity: chain.zip(key),
            key_password: file.get(&["ssl.key.password"]).map(Secret::from),
            // That is librdkafka's word for the system's.
            authorities: authorities.filter(|source| *source != Pem::File("probe".into())),
            any_host: host_check.is_some_and(|algorithm| ["", "none"].contains(&algorithm.as_str())),
            ..TlsConfig::default()
        })
    }

    fn login(
        &self,
        file: &Properties,
        protocol: Protocol,
        variable: Option<&str>,
    ) -> Result<Option<Login>, Failure> {
        if let Some(path) = &self.token_file {
            return Ok(Some(Login::Token(TokenSource::File(path.clone()))));
        }
        if !protocol.sasl && self.user.is_none() && self.mechanism.is_none() && self.password_file.is_none() {
            return Ok(None);
        }
        let options = file.get(&["sasl.jaas.config"]).map(jaas::options).transpose()?.unwrap_or_default();
        let given =
            |names: &[&str], option: &str| file.get(names).or(options.get(option).map(Secret::expose));
        let lacks = |what: &str, cure: &str| Failure::new(format!("the login has no {what}")).help(cure);
        let in_file = file.get(&["sasl.mechanism", "sasl.mechanisms"]).map(Mechanism::named);
        let scram = match self.mechanism.map(Ok).or(in_file).transpose().map_err(Failure::new)? {
            None => Some(Scram::Sha512),
            Some(Mechanism::Scram(scram)) => Some(scram),
            Some(Mechanism::Plain) => None,
            Some(Mechanism::OAuthBearer) => {
                let source = file.get(&["sasl.oauthbearer.token.endpoint.url"]).and_then(|url| {
                    if let Some(path) = http::file_path(url) {
                        return Some(TokenSource::File(path.into()));
                    }
                    let names = |last: &str| {
                        ["client.credentials.client", "client"]
                            .map(|middle| format!("sasl.oauthbearer.{middle}.{last}"))
                    };
                    let part = |last, option| given(&names(last).each_ref().map(String::as_str), option);
                    Some(TokenSource::Issuer {
                        url: url.into(),
                        client: part("id", "clientId")?.into(),
                        secret: part("secret", "clientSecret")?.into(),
                        scope: given(&["sasl.oauthbearer.scope"], "scope").map(Into::into),
                    })
                });
                let cure = "pass --token-file, or name the token endpoint, a client id and its secret in --client-config";
                return Ok(Some(Login::Token(source.ok_or_else(|| lacks("token", cure))?)));
            }
        };
        let user = self
            .user
            .as_deref()
            .or(given(&["sasl.username"], "username"))
            .ok_or_else(|| lacks("user", "pass --user"))?;
        let password = match &self.password_file {
            Some(path) => Secret::read(path)?,
            None => variable
                .or(given(&["sasl.password"], "password"))
                .ok_or_else(|| lacks("password", "set PENSTOCK_PASSWORD, or pass --password-file"))?
                .into(),
        };
        Ok(Some(Login::Password { scram, user: user.into(), password }))
    }
}
