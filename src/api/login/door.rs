//! What all connections of a node, and of one listener, have in common.

use std::num::NonZero;
use std::sync::Arc;

use tokio::sync::Semaphore;

use super::issuer::Issuer;
use crate::config::{Password, SaslConfig, Secret, SecurityConfig};
use crate::runtime::unblock;
use crate::security::{Directory, Meters};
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
        unblock(move || (work(), drop(permit)).0).await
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
