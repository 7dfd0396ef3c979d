use super::requests::*;
use super::rig::Rig;
use crate::coordination::{BadRecord, Replay, own, partition_for};
use crate::group::Loader;

/// Leaves a record of every type in the log.
pub fn busy_rig() -> Rig {
    let mut rig = Rig::new();
    rig.commit(9, commit("t", &[(1, 42)]));
    rig.commit(4, commit("t", &[(2, 43)]).with_retention_time_ms(1000));
    let old = rig.join(9, static_join("i", ""));
    rig.sync(&old, &[(&old, assignment(&[("t", &[0, 1, 2, 3])]))]);
    rig.beat(first_beat("m").with_subscribed_topic_regex(Some(own("u.*"))).with_rack_id(Some(own("r"))));
    rig
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Each line of the file is a key and a value. Kafka 4.4 skips the first, which is our own type, and reads the rest.
#[test]
fn records_are_written_in_kafka_s_formats() {
    let rig = busy_rig();
    let line = |(key, value): &(Vec<u8>, Option<Vec<u8>>)| {
        format!("{} {}\n", hex(key), value.as_deref().map_or("-".into(), hex))
    };
    let random_id = rig.coordinator.groups[0].consumer.as_ref().unwrap().members.keys().next().unwrap();
    let fixed_id = hex(b"i-9a45cd88-8d59-f0d6-0144-5b6a189663f5");
    let written = rig.log.iter().map(line).collect::<String>().replace(&hex(random_id.as_bytes()), &fixed_id);
    assert_eq!(written, include_str!("records.hex"));
}

#[test]
fn a_group_has_the_partition_that_kafka_gives_it() {
    let ids = ["", "g", "my-group", "console-consumer-12345", "grüße-😀", "polygenelubricants"];
    assert_eq!(ids.map(|id| partition_for(id, 50)), [0, 3, 12, 6, 27, 0]);
}

#[test]
fn unknown_records_are_skipped_and_unreadable_ones_stop_the_load() {
    let mut loader = Loader::default();
    assert_eq!(loader.replay(&[0, 99], Some(b"anything")), Ok(()));
    assert_eq!(loader.replay(&[], None), Err(BadRecord::Malformed));
    let (key, value) = busy_rig().log.swap_remove(1);
    assert_eq!(loader.replay(&key, Some(&value.unwrap()[..9])), Err(BadRecord::Malformed));
    assert_eq!(loader.replay(&key, Some(&[0, 9])), Err(BadRecord::UnknownVersion { kind: 1, version: 9 }));
}

#[test]
fn damaged_records_cause_no_panic() {
    let log = busy_rig().log;
    let mut loaded = 0;
    for seed in 0..1000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut log = log.clone();
        rng.shuffle(&mut log);
        let (key, value) = &mut log[0];
        let bytes = value.as_mut().filter(|_| rng.u8(..4) > 0).unwrap_or(key);
        let at = rng.usize(..bytes.len());
        bytes[at] = rng.u8(..);

        let mut loader = Loader::default();
        if log.iter().all(|(key, value)| loader.replay(key, value.as_deref()).is_ok()) {
            let mut rig = Rig::new();
            let settings = rig.settings.clone();
            rig.call(|coordinator, cx| *coordinator = loader.finish(cx, settings, seed));
            assert_eq!(rig.beat(first_beat("new")).member_id.is_some(), rig.state().starts_with("consumer"));
            rig.pass(1_000_000);
            loaded += 1;
        }
    }
    assert!((100..1000).contains(&loaded), "{loaded}");
}

#[test]
fn an_assignment_is_read_within_the_limits_of_a_request() {
    let of_nameless_topics = |count: usize| {
        let bytes = [&[0; 2][..], &(count as i32).to_be_bytes(), &vec![0; 6 * count + 4]].concat();
        crate::group::parse_assignment(bytes.into()).map(|it| it.assigned_partitions.len())
    };
    assert_eq!([of_nameless_topics(1000), of_nameless_topics(crate::wire::MAX_FIELDS)], [Some(1000), None]);
}
