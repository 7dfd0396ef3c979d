//! Finds what checks a user's password. An unknown user gets a made-up credential that no password fits, so that
//! neither the replies nor the work done tell it from a known one.

use std::sync::OnceLock;

use super::random;
use super::scram::{self, ITERATIONS, SALT_LEN};
use crate::config::{Scram, Secret};
use crate::metadata::{Access, Credential};

/// What a login rests on. It ends when that is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The start-up settings, a certificate or a token.
    Outside,
    Stored {
        since: u64,
    },
}

impl Origin {
    pub fn stands(self, access: &Access, user: &str) -> bool {
        match self {
            Self::Outside => true,
            Self::Stored { since } => access.users.get(user).is_some_and(|user| user.since == since),
        }
    }
}

pub struct Account {
    pub credential: Credential,
    /// `None` if the user is unknown.
    pub origin: Option<Origin>,
}

impl Account {
    pub fn has_password_of(&self, earlier: &Self) -> bool {
        // The first administrator's salt changes when the first user is stored.
        self.credential == earlier.credential || [self.origin, earlier.origin] == [Some(Origin::Outside); 2]
    }
}

pub struct Directory {
    /// Never stored. Once a user of this name is, that one counts.
    admin: Option<(String, Secret)>,
    /// The administrator's credentials, before any is stored and from then on. Their salts are those that the name
    /// would get if it were unknown.
    salted: [OnceLock<[Credential; 2]>; 2],
    /// Stands in until a credential is stored.
    model: Credential,
}

impl Directory {
    pub fn new(admin: Option<(String, Secret)>) -> Self {
        let (salt, iterations) = (scram::fresh_text().into_bytes(), *ITERATIONS.start());
        let model = scram::credential(Scram::Sha512, &random::<64>(), &salt, iterations);
        let directory = Self { admin, salted: Default::default(), model };
        directory.admin(None);
        directory
    }

    fn admin(&self, first: Option<&Credential>) -> Option<(&str, &[Credential; 2])> {
        let (name, password) = self.admin.as_ref()?;
        let credential = |scram| {
            let Credential { salt, iterations, .. } = made_up(first.unwrap_or(&self.model), scram, name);
            let salted = scram::salt_password(scram, password.expose(), &salt, iterations);
            scram::credential(scram, &salted, &salt, iterations)
        };
        Some((name, self.salted[usize::from(first.is_some())].get_or_init(|| Scram::ALL.map(credential))))
    }

    pub fn account(&self, access: &Access, scram: Scram, name: &str) -> Account {
        let first = access.first_credential.as_ref();
        let credential = made_up(first.unwrap_or(&self.model), scram, name);
        let known = match (access.users.get(name), self.admin(first)) {
            (Some(user), _) => user.credentials.get(&scram).zip(Some(Origin::Stored { since: user.since })),
            (None, Some((admin, [sha256, sha512]))) if admin == name => {
                Some((if scram == Scram::Sha256 { sha256 } else { sha512 }, Origin::Outside))
            }
            _ => None,
        };
        known.map_or(Account { credential, origin: None }, |(credential, origin)| Account {
            credential: credential.clone(),
            origin: Some(origin),
        })
    }

    /// The kind of credential that a PLAIN login of this user is checked against.
    pub fn scram_for_plain(access: &Access, name: &str) -> Scram {
        let lacks_sha256 =
            access.users.get(name).is_some_and(|user| !user.credentials.contains_key(&Scram::Sha256));
        if lacks_sha256 { Scram::Sha512 } else { Scram::Sha256 }
    }
}

/// The same for a name each time, and shaped like `model`.
fn made_up(model: &Credential, scram: Scram, name: &str) -> Credential {
    let seed = |purpose: &str| {
        scram::sign(Scram::Sha512, &model.server_key, format!("{purpose}\0{scram:?}\0{name}").as_bytes())
    };
    let mut salt = seed("salt");
    // Kafka's tools leave a leading zero out, so the first salt may be shorter than most.
    match model.salt.iter().all(u8::is_ascii_alphanumeric) {
        true => salt = scram::as_text(&salt[..model.salt.len().clamp(SALT_LEN, salt.len())]).into_bytes(),
        false => salt.truncate(model.salt.len()),
    }
    scram::credential(scram, &seed("password"), &salt, model.iterations)
}
