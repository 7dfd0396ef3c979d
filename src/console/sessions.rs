//! Who is logged in. A session is in this node's memory, with the login that each of its requests repeats.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use crate::client::Login;
use crate::security::random;

const LIFETIME: Duration = Duration::from_secs(12 * 3600);
/// Past either limit, the oldest session ends.
const MAX_SESSIONS: usize = 4096;
const MAX_PER_USER: usize = 32;

#[derive(Clone)]
pub struct Session {
    pub user: String,
    pub login: Arc<Login>,
}

/// Oldest first. Only a token's hash is kept, so the time that a comparison takes tells nothing of use.
#[derive(Default)]
pub struct Sessions(VecDeque<(Vec<u8>, Instant, Session)>);

impl Sessions {
    /// Returns the token that stands for it.
    pub fn begin(&mut self, session: Session, now: Instant) -> String {
        let same_user = Vec::from_iter((0..self.0.len()).filter(|&at| self.0[at].2.user == session.user));
        if same_user.len() >= MAX_PER_USER {
            self.0.remove(same_user[0]);
        } else if self.0.len() >= MAX_SESSIONS {
            self.0.pop_front();
        }
        let token = BASE64_URL_SAFE_NO_PAD.encode(random::<32>());
        self.0.push_back((hash(&token), now + LIFETIME, session));
        token
    }

    pub fn find(&mut self, token: &str, now: Instant) -> Option<Session> {
        self.0.retain(|&(_, end, _)| now < end);
        let wanted = hash(token);
        self.0.iter().find(|(key, ..)| *key == wanted).map(|(.., session)| session.clone())
    }

    pub fn end(&mut self, token: &str) {
        let ended = hash(token);
        self.0.retain(|(key, ..)| *key != ended);
    }
}

fn hash(token: &str) -> Vec<u8> {
    ring::digest::digest(&ring::digest::SHA256, token.as_bytes()).as_ref().to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(user: &str) -> Session {
        let login = Login::Password { scram: None, user: user.into(), password: "secret".into() };
        Session { user: user.into(), login: login.into() }
    }

    #[test]
    fn a_session_ends_with_its_time_and_one_user_crowds_out_nobody_else() {
        let (mut sessions, now) = (Sessions::default(), Instant::now());
        let (calm, first) = (sessions.begin(of("calm"), now), sessions.begin(of("busy"), now));
        let last = (0..MAX_SESSIONS).map(|_| sessions.begin(of("busy"), now)).fold(None, |_, it| Some(it));
        assert!(sessions.find(&first, now).is_none());
        assert!(sessions.find(&last.unwrap(), now).is_some());
        assert_eq!(sessions.find(&calm, now + LIFETIME / 2).unwrap().user, "calm");
        assert!(sessions.find(&calm, now + LIFETIME).is_none());
    }
}
