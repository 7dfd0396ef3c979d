//! Every version of every row of the dispatch table: before a login, without its rights, and with just those.

use std::io::{Read, Write};

use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::*;
use penstock::api::{APIS, Needs};
use penstock::metadata::{Operation, ResourceType};
use regex::Regex;

use super::samples::{NAME, Sample, samples};
use super::{connect_as, create_user, with_logins};
use crate::harness::requests::{Spoken, name, text};
use crate::harness::{Connection, wait_until};

type Right = (Operation, ResourceType);

impl Spoken for CreateAclsRequest {
    const VERSION: i16 = 3;
}

impl Spoken for DeleteAclsRequest {
    const VERSION: i16 = 3;
}

/// Replaces all the rights of the user `u`.
fn grant(admin: &mut Connection, rights: &[Right]) {
    let all = DeleteAclsFilter::default()
        .with_resource_type_filter(1)
        .with_pattern_type_filter(1)
        .with_operation(1);
    let all = all
        .with_permission_type(1)
        .with_resource_name_filter(None)
        .with_principal_filter(None)
        .with_host_filter(None);
    assert_eq!(
        admin.call(&DeleteAclsRequest::default().with_filters(vec![all])).filter_results[0].error_code,
        0
    );
    let creations = rights.iter().map(|&(operation, kind)| {
        AclCreation::default()
            .with_resource_type(kind as i8)
            .with_resource_name(text(if kind == ResourceType::Cluster { "kafka-cluster" } else { NAME }))
            .with_resource_pattern_type(3)
            .with_principal(text("User:u"))
            .with_host(text("127.0.0.1"))
            .with_operation(operation as i8)
            .with_permission_type(3)
    });
    let reply = admin.call(&CreateAclsRequest::default().with_creations(creations.collect()));
    assert!(reply.results.iter().all(|result| result.error_code == 0), "{reply:?}");
}

/// Every operation on that type of resource but those that give this right.
fn near_misses((needed, kind): Right) -> impl Iterator<Item = Right> {
    use Operation::*;
    let gives = move |operation| match (operation, needed) {
        (All, _) | (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs) => true,
        _ => operation == needed,
    };
    Operation::ALL
        .iter()
        .filter(move |&&operation| !gives(operation))
        .map(move |&operation| (operation, kind))
}

fn reply_to(connection: &mut Connection, sample: &Sample) -> String {
    connection.stream.write_all(&sample.frame).unwrap();
    let mut length = [0; 4];
    connection.stream.read_exact(&mut length).unwrap();
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    connection.stream.read_exact(&mut frame).unwrap();
    (sample.show)(frame.into())
}

#[test]
fn nothing_but_a_login_is_served_before_a_login() {
    let broker = with_logins(&[]);
    let mut open = Vec::new();
    for api in APIS {
        if api.needs.is_before_login() {
            open.push(api.key);
            continue;
        }
        for sample in api.versions.clone().flat_map(|version| samples(api.key, version, Default::default())) {
            let mut connection = broker.connect();
            connection.stream.write_all(&sample.frame).unwrap();
            assert!(connection.is_closed_unanswered(), "{:?}", api.key);
        }
    }
    assert_eq!(open, [ApiKey::SaslHandshake, ApiKey::ApiVersions, ApiKey::SaslAuthenticate]);
}

#[test]
fn each_request_needs_the_rights_of_its_row_and_no_more() {
    let broker = with_logins(&["auto.create.topics.enable=false"]);
    create_user(&broker, "u");
    let (mut admin, mut user) = (connect_as(&broker, "admin"), connect_as(&broker, "u"));
    let refusal = Regex::new(r"\b(partition_)?error_code: (29|30|31|53)\b").unwrap();
    let mut wrong = Vec::new();
    let mut topic = admin.create_topic(NAME, 1, &[]);
    for api in APIS {
        let Needs::Rights(rights) = api.needs else { continue };
        // These refuse nobody. They leave out what may not be seen, which `acls` tests.
        let lists =
            [ApiKey::ListGroups, ApiKey::ListTransactions, ApiKey::DescribeCluster].contains(&api.key);
        assert!(lists || !rights.is_empty(), "{:?} needs no right", api.key);
        // Where the group is missing, OffsetDelete says only that.
        let commit = &samples(ApiKey::OffsetCommit, 8, topic)[0];
        wait_until("the group exists", || reply_to(&mut admin, commit).contains("error_code: 0"));
        let mut trials = vec![(Vec::new(), !lists)];
        trials.extend(rights.iter().map(|&lacking| {
            let others = rights.iter().copied().filter(|&right| right != lacking);
            (others.chain(near_misses(lacking)).collect(), !lists)
        }));
        trials.push((rights.to_vec(), false));
        for (granted, expected) in trials {
            grant(&mut admin, &granted);
            for version in
                api.versions.clone().filter(move |&version| !samples(api.key, version, topic).is_empty())
            {
                let replies =
                    samples(api.key, version, topic).into_iter().map(|sample| reply_to(&mut user, &sample));
                let replies = replies.collect::<String>();
                if refusal.is_match(&replies) != expected {
                    wrong.push(format!("{:?} v{version} with {granted:?}: {replies}", api.key));
                }
                if api.key == ApiKey::DeleteTopics {
                    let exists = admin.metadata().topics.iter().any(|topic| topic.name == Some(name(NAME)));
                    assert_eq!(exists, expected);
                    topic = if exists { topic } else { admin.create_topic(NAME, 1, &[]) };
                }
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
}
