//! `penstock mirror start`: turns its flags, and the file that they name, into a plan.

use std::path::PathBuf;

use bytesize::ByteSize;

use crate::cli::security::SecurityOptions;
use crate::client::{Address, Login, TokenSource};
use crate::config::{Pem, Secret, TlsConfig};
use crate::metadata::{Hidden, MirrorPlan, SourceLogin, SourceTls};
use crate::types::Failure;

#[derive(clap::Args)]
pub struct Start {
    /// A name for the mirror
    pub name: String,
    /// The source's brokers, as this cluster's nodes reach them
    #[arg(long, required = true, value_name = "HOST:PORT,...", value_delimiter = ',')]
    from: Vec<Address>,
    /// Names or regular expressions, with commas between them [default: all topics]
    #[arg(long, value_name = "PATTERN")]
    topics: Option<String>,
    /// A client.properties with the source's TLS settings and login, which the cluster then stores
    #[arg(long, value_name = "FILE")]
    from_config: Option<PathBuf>,
    /// The most bytes a second that each node fetches, such as 50MB [default: no limit]
    #[arg(long, value_name = "BYTES")]
    rate: Option<ByteSize>,
    /// Give a mirror that exists these settings, in place of all that it had
    #[arg(long)]
    pub replace: bool,
}

impl Start {
    pub fn plan(&self) -> Result<MirrorPlan, Failure> {
        let (tls, login) =
            self.from_config.clone().map(SecurityOptions::of_file).transpose()?.unwrap_or_default();
        Ok(MirrorPlan {
            brokers: self.from.iter().map(Address::to_string).collect(),
            pattern: self.topics.as_deref().map_or(".*".into(), alternatives),
            rate: self.rate.map(|rate| rate.as_u64()),
            tls: tls.map(stored_tls).transpose()?,
            login: login.map(stored_login).transpose()?,
        })
    }
}

/// No name holds a comma or a space. A comma in a repetition such as `{1,3}` stays.
fn alternatives(list: &str) -> String {
    let mut in_braces = false;
    let letters = list.chars().filter(|letter| !letter.is_whitespace()).map(|letter| {
        in_braces = letter == '{' || (in_braces && letter != '}');
        if letter == ',' && !in_braces { '|' } else { letter }
    });
    letters.collect()
}

fn hidden(secret: &Secret) -> Hidden {
    Hidden(secret.expose().into())
}

/// The files are read here, since the nodes do not have them.
fn stored_tls(config: TlsConfig) -> Result<SourceTls, Failure> {
    // Its errors name the files, and say how to convert them.
    crate::security::tls::client_config(&config, &crate::security::Stores::read(&config)?)?;
    let text = |pem: Pem| pem.read().map(|bytes| Hidden(String::from_utf8_lossy(&bytes).into_owned()));
    Ok(SourceTls {
        authorities: config.authorities.map(text).transpose()?,
        identity: config
            .identity
            .map(|(chain, key)| Ok::<_, Failure>((text(chain)?, text(key)?)))
            .transpose()?,
        key_password: config.key_password.as_ref().map(hidden),
        any_host: config.any_host,
    })
}

fn stored_login(login: Login) -> Result<SourceLogin, Failure> {
    match login {
        Login::Password { scram, user, password } => {
            Ok(SourceLogin::Password { scram, user, password: hidden(&password) })
        }
        Login::Token(TokenSource::Issuer { url, client, secret, scope }) => {
            Ok(SourceLogin::Issuer { url: Hidden(url), client, secret: hidden(&secret), scope })
        }
        Login::Token(_) => {
            Err(Failure::new("a mirror cannot log in with a token from a file, which would expire")
                .help("name the token endpoint, a client id and its secret in --from-config"))
        }
    }
}
