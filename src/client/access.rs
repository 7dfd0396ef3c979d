//! Users and ACLs.

use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest,
    DescribeUserScramCredentialsRequest,
};

use super::admin::only;
use super::{Client, Error, Result};
use crate::config::{Scram, Secret};
use crate::metadata::Acl;
use crate::security::{AclFields, AclFilter, scram};

pub struct User {
    pub name: String,
    pub mechanisms: Vec<Scram>,
}

fn the_acls() -> String {
    "the ACLs".into()
}

impl Client {
    /// By name.
    pub async fn users(&self) -> Result<Vec<User>> {
        let request = DescribeUserScramCredentialsRequest::default().with_users(None);
        let reply = self.retrying(|| async { self.any_broker().await?.send(&request).await }).await?;
        Error::check(reply.error_code, reply.error_message.as_ref(), || "the users".into())?;
        let users = reply.results.into_iter().map(|user| {
            let mechanisms = user.credential_infos.iter().filter_map(|info| Scram::from_code(info.mechanism));
            User { name: user.user.to_string(), mechanisms: mechanisms.collect() }
        });
        let mut users = Vec::from_iter(users);
        users.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(users)
    }

    /// Creates the user, or gives it a new password, for both kinds of SCRAM.
    pub async fn put_user(&self, name: &str, password: &Secret) -> Result<()> {
        for scram in Scram::ALL {
            self.set_password(name, scram, Some(password)).await?;
        }
        Ok(())
    }

    pub async fn delete_user(&self, user: &User) -> Result<()> {
        for &scram in &user.mechanisms {
            self.set_password(&user.name, scram, None).await?;
        }
        Ok(())
    }

    /// Sets or deletes a password for one mechanism, which is all that Kafka takes in one request.
    pub async fn set_password(&self, user: &str, scram: Scram, password: Option<&Secret>) -> Result<()> {
        let (mut request, name) = (AlterUserScramCredentialsRequest::default(), user.to_owned().into());
        let (salt, iterations) = (scram::fresh_text(), *scram::ITERATIONS.start());
        match password {
            Some(password) => request.upsertions.push(
                ScramCredentialUpsertion::default()
                    .with_name(name)
                    .with_mechanism(scram as i8)
                    .with_iterations(iterations as i32)
                    .with_salted_password(
                        scram::salt_password(scram, password.expose(), salt.as_bytes(), iterations).into(),
                    )
                    .with_salt(salt.into()),
            ),
            None => request
                .deletions
                .push(ScramCredentialDeletion::default().with_name(name).with_mechanism(scram as i8)),
        }
        self.retrying(|| async {
            let broker = self.any_broker().await?;
            let answer = only(broker.send(&request).await?.results, broker.peer())?;
            Error::check(answer.error_code, answer.error_message.as_ref(), || format!("user {user:?}"))
        })
        .await
    }

    pub async fn create_acls(&self, acls: &[Acl]) -> Result<()> {
        let creations = acls.iter().map(AclFields::from).map(|fields| {
            AclCreation::default()
                .with_resource_type(fields.kind)
                .with_resource_name(fields.name)
                .with_resource_pattern_type(fields.pattern)
                .with_principal(fields.principal)
                .with_host(fields.host)
                .with_operation(fields.operation)
                .with_permission_type(fields.permission)
        });
        let request = CreateAclsRequest::default().with_creations(creations.collect());
        self.retrying(|| async {
            let results = self.any_broker().await?.send(&request).await?.results;
            results.iter().try_for_each(|it| Error::check(it.error_code, it.error_message.as_ref(), the_acls))
        })
        .await
    }

    /// Those of kinds that this client does not know are left out.
    pub async fn acls(&self, filter: &AclFilter) -> Result<Vec<Acl>> {
        let fields = AclFields::from(filter);
        let request = DescribeAclsRequest::default()
            .with_resource_type_filter(fields.kind)
            .with_resource_name_filter(fields.name)
            .with_pattern_type_filter(fields.pattern)
            .with_principal_filter(fields.principal)
            .with_host_filter(fields.host)
            .with_operation(fields.operation)
            .with_permission_type(fields.permission);
        let reply = self.retrying(|| async { self.any_broker().await?.send(&request).await }).await?;
        Error::check(reply.error_code, reply.error_message.as_ref(), the_acls)?;
        let acls = reply.resources.into_iter().flat_map(|resource| {
            resource.acls.into_iter().map(move |acl| AclFields {
                kind: resource.resource_type,
                name: resource.resource_name.clone(),
                pattern: resource.pattern_type,
                principal: acl.principal,
                host: acl.host,
                operation: acl.operation,
                permission: acl.permission_type,
            })
        });
        Ok(acls.filter_map(|fields| fields.parse().ok()).collect())
    }

    /// Deletes exactly these.
    pub async fn delete_acls(&self, acls: &[Acl]) -> Result<()> {
        /// Kafka deletes at most 10,000 in one request.
        const AT_ONCE: usize = 1000;
        for some in acls.chunks(AT_ONCE) {
            let filters = some.iter().map(AclFields::from).map(|fields| {
                DeleteAclsFilter::default()
                    .with_resource_type_filter(fields.kind)
                    .with_resource_name_filter(Some(fields.name))
                    .with_pattern_type_filter(fields.pattern)
                    .with_principal_filter(Some(fields.principal))
                    .with_host_filter(Some(fields.host))
                    .with_operation(fields.operation)
                    .with_permission_type(fields.permission)
            });
            let request = DeleteAclsRequest::default().with_filters(filters.collect());
            self.retrying(|| async {
                let results = self.any_broker().await?.send(&request).await?.filter_results;
                results
                    .iter()
                    .try_for_each(|it| Error::check(it.error_code, it.error_message.as_ref(), the_acls))
            })
            .await?;
        }
        Ok(())
    }
}
