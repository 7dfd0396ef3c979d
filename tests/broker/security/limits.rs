//! Quotas, and what a connection may take before and after its login.

use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};

use super::*;
use crate::harness::requests::{batch, fetch, fetched, offsets, produce};

impl Spoken for AlterClientQuotasRequest {
    const VERSION: i16 = 1;
}

fn set_rate(admin: &mut Connection, user: &str, key: &str, rate: Option<f64>) {
    let entity = EntityData::default().with_entity_type(text("user")).with_entity_name(Some(text(user)));
    let change =
        OpData::default().with_key(text(key)).with_value(rate.unwrap_or(0.0)).with_remove(rate.is_none());
    let entry = EntryData::default().with_entity(vec![entity]).with_ops(vec![change]);
    assert_eq!(
        admin.call(&AlterClientQuotasRequest::default().with_entries(vec![entry])).entries[0].error_code,
        0
    );
}

#[test]
fn a_quota_is_shared_by_a_users_connections_on_all_shards() {
    let broker = with_logins(&["super.users=User:al", "quota.window.num=2"]);
    create_user(&broker, "al");
    let mut admin = connect_as(&broker, "admin");
    admin.create_topic("t", 1, &[]);
    set_rate(&mut admin, "al", "producer_byte_rate", Some(1000.0));
    set_rate(&mut admin, "al", "consumer_byte_rate", Some(1000.0));
    // Each has another shard than the one before it.
    let [mut first, mut second, mut third, mut fourth] = [(); 4].map(|()| connect_as(&broker, "al"));

    let write =
        |connection: &mut Connection, bytes| connection.call(&produce("t", 1, [(0, batch(vec![0; bytes]))]));
    assert_eq!(write(&mut first, 100).throttle_time_ms, 0);
    let over = write(&mut first, 250_000);
    assert!(offsets(&over) == [Ok(1)] && (150_000..=251_000).contains(&over.throttle_time_ms), "{over:?}");
    first.send(&MetadataRequest::default()).unwrap();
    assert!(write(&mut second, 1).throttle_time_ms > 100_000);
    assert_eq!(write(&mut admin, 250_000).throttle_time_ms, 0);

    let over = third.call(&fetch("t", [(0, 1)]));
    assert!(
        over.throttle_time_ms > 150_000
            && (250_000..251_000).contains(&fetched(over)[0].as_ref().unwrap().len())
    );
    let withheld = fourth.call(&fetch("t", [(0, 0)]));
    assert!(withheld.throttle_time_ms > 100_000 && withheld.responses.is_empty());
    assert!(first.is_silent(), "a client that does not pause is not read");

    set_rate(&mut admin, "al", "producer_byte_rate", None);
    let mut later = connect_as(&broker, "al");
    assert_eq!(write(&mut later, 250_000).throttle_time_ms, 0);
    set_rate(&mut admin, "al", "producer_byte_rate", Some(1_000_000.0));
    assert_eq!(write(&mut later, 900_000).throttle_time_ms, 0);
    wait_until("a short pause is asked for", || write(&mut later, 900_000).throttle_time_ms > 0);
    assert!(!later.is_cut_off(), "and then the client is served again");
}

#[test]
fn a_login_has_little_time_and_small_frames() {
    let broker = with_logins(&["sasl.server.max.receive.size=1024"]);
    let mut large = broker.connect();
    large.stream.write_all(&1025_u32.to_be_bytes()).unwrap();
    assert!(large.is_closed_unanswered());
    let mut admin = connect_as(&broker, "admin");
    admin.create_topic("t", 1, &[]);
    assert_eq!(admin.produce("t", 0, batch([0; 2000])), Ok(0));

    let broker = with_logins(&["connections.max.login.ms=100"]);
    assert!(broker.connect().is_closed_unanswered());
    assert_logs(&broker, "connections.max.login.ms");
}

#[test]
fn an_address_has_a_limited_number_of_connections() {
    let broker =
        Broker::with(&["max.connections.per.ip=0", "max.connections.per.ip.overrides=[::1]:9,127.0.0.1:2"]);
    let mut two = vec![broker.connect(), broker.connect()];
    assert!(two.iter_mut().all(|connection| !connection.is_cut_off()));
    assert!(broker.connect().is_cut_off());
    assert_logs(&broker, "max.connections.per.ip");
    two.pop();
    wait_until("the place is free", || !broker.connect().is_cut_off());
}

#[test]
fn changes_of_users_quotas_and_settings_are_logged_with_who_and_from_where() {
    let broker = with_logins(&[]);
    create_user(&broker, "al");
    assert_logs(&broker, r#"set the Sha512 password of the user "al""#);
    let mut admin = connect_as(&broker, "admin");
    let by = format!(r#"changed by "User:admin" at {}:"#, admin.stream.local_addr().unwrap());
    set_rate(&mut admin, "al", "producer_byte_rate", Some(1000.0));
    assert_logs(&broker, &format!("{by} set the quota"));
    admin.alter(None, "log.retention.ms=1000").unwrap();
    assert_logs(&broker, &format!(r#"{by} edited the settings of the cluster: log.retention.ms="1000""#));
    for secret in ["admin.password", "ssl.key.password", "sasl.jaas.config"] {
        assert!(!admin.alter(None, &format!("{secret}=hunter2")).unwrap_err().contains("hunter2"));
    }
    assert!(!broker.log().contains("hunter2"));
}

#[test]
fn a_flood_of_denials_is_logged_at_a_bounded_rate_and_as_text() {
    let broker = with_logins(&[]);
    create_user(&broker, "al");
    let (mut al, began) = (connect_as(&broker, "al"), std::time::Instant::now());
    let groups = (0..5000).map(|number| text(&format!("\n\x1b{number}")).into());
    al.call(&DescribeGroupsRequest::default().with_groups(groups.collect()));
    let (log, allowed) = (broker.log(), 110 + 10 * began.elapsed().as_secs() as usize);
    assert!((100..=allowed).contains(&log.matches("denied \"User:al\"").count()) && !log.contains('\x1b'));
}
