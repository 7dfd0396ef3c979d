//! What all connections of a node, and of one listener, have in common.

use std::net::SocketAddr;
use std::num::NonZero;
use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};

use super::issuer::Issuer;
use crate::api::audit::FAILED_LOGINS;
use crate::config::{Password, SaslConfig, Secret, SecurityConfig};
use crate::metadata::Image;
use crate::runtime::compute;
use crate::security::{Account, Directory, Meters, Origin, scram};
use crate::types::Failure;

pub struct Policy {
    pub config: SecurityConfig,
    pub(super) directory: Directory,
    pub(in crate::api) meters: Meters,
    /// Half the CPUs, so that a storm of new connections leaves time for the open ones.
    computing: Arc<Semaphore>,
}

impl Policy {
    pub fn new(config: SecurityConfig) -> Result<Arc<Self>, Failure> {
        let admin = match config.admin.clone() {
            Some((name, Password::Given(password))) => Some((name, password)),
            Some((name, Password::InFile(path))) => Some((name, Secret::read(&path)?)),
            None => None,
        };
        if config.acls.as_ref().is_some_and(|acls| acls.super_users.is_empty() && !acls.open_without_acl) {
            tracing::warn!("what no ACL allows is denied, and neither admin.password nor super.users is set");
        }
        let cpus = std::thread::available_parallelism().map_or(1, NonZero::get);
        Ok(Arc::new(Self {
            directory: Directory::new(admin),
            meters: Meters::new(config.quota_burst),
            computing: Semaphore::new(cpus.div_ceil(2)).into(),
            config,
        }))
    }

    /// Takes signatures and password hashes, which need up to milliseconds, off the shard.
    pub async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let permit = self.computing.clone().acquire_owned().await;
        compute(move || (work(), drop(permit)).0).await
    }

    /// What a stored user or the administrator rests on, if there is one of this name, and whether the password fits.
    pub(super) async fn check_password(
        &self,
        image: &Image,
        user: &str,
        password: &str,
    ) -> (Option<Origin>, bool) {
        let scram = Directory::scram_for_plain(image.access(), user);
        let Account { credential, origin } = self.directory.account(image.access(), scram, user);
        let password = password.to_owned();
        (origin, self.compute(move || scram::has_password(scram, &credential, &password)).await)
    }

    /// The same for a login over HTTP. A failure is logged and delayed like any other.
    pub async fn check_login(&self, image: &Image, user: &str, password: &str, from: SocketAddr) -> bool {
        let answer_at = Instant::now() + self.config.failure_delay;
        if let (Some(_), true) = self.check_password(image, user, password).await {
            return true;
        }
        FAILED_LOGINS
            .log(format_args!("from {from} as {user:?} over HTTP: the user or the password is wrong"));
        sleep_until(answer_at).await;
        false
    }
}

pub struct Door {
    pub policy: Arc<Policy>,
    pub sasl: Option<SaslConfig>,
    pub(super) issuer: Option<Arc<Issuer>>,
}

impl Door {
    /// Blocks while it fetches an issuer's keys.
    pub fn new(policy: Arc<Policy>, sasl: Option<SaslConfig>) -> Result<Arc<Self>, Failure> {
        let issuer = sasl.as_ref().and_then(|sasl| sasl.tokens.clone()).map(Issuer::new).transpose()?;
        Ok(Arc::new(Self { policy, sasl, issuer }))
    }
}
