use kafka_protocol::messages::ListTransactionsRequest;

use super::rig::{ID, Rig, TIMEOUT};
use crate::coordination::{BadRecord, Replay, own};
use crate::txn::{Answer, Denial, Filter, Loader, Settings};
use crate::types::ErrorCode::{self, *};
use crate::types::Producer;
use crate::types::TxnProtocol::{Old, V2};
use crate::types::Verdict::{Abort, Commit};

const WEEK: i32 = 7 * 24 * 3_600_000;

fn refused<T>(code: ErrorCode) -> Answer<T> {
    Err(code.into())
}

fn after(producer: Producer, epochs: i16) -> Producer {
    Producer { epoch: producer.epoch + epochs, ..producer }
}

/// A producer with the last epoch that a client gets.
fn worn_out(rig: &mut Rig) -> Producer {
    let producer = Producer { epoch: i16::MAX - 1, ..rig.init(None).unwrap() };
    rig.tell(|it, now| it.change(now, 0, |transaction| transaction.producer = producer));
    producer
}

#[test]
fn the_old_protocol_keeps_its_epoch_and_the_second_takes_one_for_each_transaction() {
    for (protocol, step) in [(Old, 0), (V2, 1)] {
        let mut rig = Rig::new();
        let mut producer = rig.init(None).unwrap();
        for (verdict, other, state) in [(Commit, Abort, "CompleteCommit"), (Abort, Commit, "CompleteAbort")] {
            let next = after(producer, step);
            rig.add(producer, protocol, 0).unwrap();
            assert_eq!(rig.end(producer, protocol, verdict), Ok(next));
            assert_eq!(rig.end(producer, protocol, verdict), Ok(next));
            assert_eq!(rig.add(next, protocol, 0), Err(Denial::Ending));
            assert_eq!(rig.mark(), (next, verdict));
            rig.restart();
            assert_eq!(rig.end(producer, protocol, verdict), Ok(next));
            assert_eq!(rig.end(producer, protocol, other), refused(InvalidTxnState));
            assert_eq!((rig.state().as_str(), rig.endings.len()), (state, 0));
            producer = next;
        }
    }
}

#[test]
fn a_restored_job_may_commit_again_under_the_old_protocol() {
    for committed_under in [V2, Old] {
        let mut rig = Rig::new();
        let producer = rig.begin(V2);
        let next = rig.end(producer, committed_under, Commit).unwrap();
        assert_eq!(rig.end(producer, Old, Commit), Ok(next));
        assert_eq!(rig.mark(), (next, Commit));
        rig.restart();
        assert_eq!(rig.end(producer, Old, Commit), Ok(next));
        assert_eq!(rig.end(producer, Old, Abort), refused(InvalidTxnState));
        assert_eq!((rig.state().as_str(), rig.endings.len()), ("CompleteCommit", 0));

        let successor = rig.begin(V2);
        assert_eq!(rig.end(producer, Old, Commit), refused(ProducerFenced));
        rig.end(successor, V2, Commit).unwrap();
        rig.mark();
        assert_eq!(rig.end(producer, Old, Commit), refused(ProducerFenced));
    }
}

#[test]
fn a_late_end_cannot_touch_the_next_transaction_of_the_second_protocol() {
    let mut rig = Rig::new();
    let first = rig.begin(V2);
    let second = rig.end(first, V2, Commit).unwrap();
    rig.mark();
    assert_eq!(rig.add(first, V2, 0), refused(ProducerFenced));
    rig.add(second, V2, 0).unwrap();
    assert_eq!(rig.end(first, V2, Commit), refused(ProducerFenced));
    assert_eq!(rig.init(Some(first)), refused(ProducerFenced));
    assert_eq!(rig.state(), "Ongoing");
}

#[test]
fn only_the_second_protocol_may_abort_what_has_not_begun() {
    let mut rig = Rig::new();
    let producer = rig.init(None).unwrap();
    for (protocol, verdict) in [(Old, Commit), (Old, Abort), (V2, Commit)] {
        assert_eq!(rig.end(producer, protocol, verdict), refused(InvalidTxnState));
    }
    assert_eq!(rig.end(producer, V2, Abort), Ok(after(producer, 1)));
    assert_eq!(rig.end(after(producer, 1), V2, Abort), Ok(after(producer, 2)));
    assert_eq!(rig.endings, []);
}

#[test]
fn a_new_producer_aborts_the_open_transaction_and_fences_the_old_one() {
    let mut rig = Rig::new();
    let old = rig.begin(Old);
    assert_eq!(rig.init(None), Err(Denial::Ending));
    assert_eq!(rig.mark(), (after(old, 1), Abort));
    assert_eq!(rig.end(old, V2, Abort), refused(ProducerFenced));
    assert_eq!(rig.init(None), Ok(after(old, 2)));
    assert_eq!(rig.add(old, Old, 0), refused(ProducerFenced));
    assert_eq!(rig.end(old, Old, Commit), refused(ProducerFenced));
    assert_eq!(rig.init(Some(old)), refused(ProducerFenced));
    assert_eq!(rig.add(Producer::new(7, 0), Old, 0), refused(InvalidProducerIdMapping));
}

#[test]
fn a_repeated_request_for_a_new_epoch_gets_the_same_one_even_after_a_failover() {
    let mut rig = Rig::new();
    let producer = rig.init(None).unwrap();
    assert_eq!(rig.init(Some(producer)), Ok(after(producer, 1)));
    rig.restart();
    assert_eq!(rig.init(Some(producer)), Ok(after(producer, 1)));
}

#[test]
fn a_timeout_runs_from_the_first_partition_and_through_a_failover() {
    let mut rig = Rig::new();
    let producer = rig.begin(Old);
    rig.pass(TIMEOUT / 2);
    rig.add(producer, Old, 1).unwrap();
    rig.restart();
    rig.pass(TIMEOUT / 2 - 1);
    assert_eq!(rig.state(), "Ongoing");
    rig.pass(1);
    assert_eq!(rig.endings[0].partitions.count(), 2);
    assert_eq!(rig.mark(), (after(producer, 1), Abort));
    assert_eq!(rig.end(producer, Old, Commit), refused(ProducerFenced));
    assert_eq!(rig.end(producer, V2, Commit), refused(InvalidTxnState));
    assert_eq!(rig.init(Some(producer)), Ok(after(producer, 1)));
}

#[test]
fn each_transaction_gets_a_whole_timeout() {
    let mut rig = Rig::new();
    let producer = rig.begin(Old);
    rig.pass(TIMEOUT - 1);
    rig.end(producer, Old, Commit).unwrap();
    rig.mark();
    rig.add(producer, Old, 0).unwrap();
    rig.pass(TIMEOUT - 1);
    assert_eq!(rig.state(), "Ongoing");
    rig.pass(1);
    assert_eq!(rig.state(), "PrepareAbort");
}

#[test]
fn whoever_loads_a_prepared_transaction_finishes_it() {
    let mut rig = Rig::new();
    let producer = rig.begin(V2);
    rig.end(producer, V2, Commit).unwrap();
    let ending = rig.endings.clone();
    rig.pass(2 * WEEK);
    rig.restart();
    assert_eq!(rig.endings, ending);
    assert_eq!(rig.mark(), (after(producer, 1), Commit));
}

#[test]
fn a_producer_that_runs_out_of_epochs_gets_a_new_id() {
    let mut rig = Rig::new();
    let old = worn_out(&mut rig);
    rig.add(old, V2, 0).unwrap();
    let new = rig.end(old, V2, Commit).unwrap();
    assert!(new.id != old.id && new.epoch == 0);
    rig.restart();
    assert_eq!(rig.end(old, V2, Commit), Ok(new));
    assert_eq!(rig.mark(), (after(old, 1), Commit));
    assert_eq!(rig.end(old, V2, Commit), Ok(new));
    assert_eq!(rig.add(new, V2, 0), Ok(()));

    let mut rig = Rig::new();
    let old = worn_out(&mut rig);
    assert_eq!([rig.init(Some(old)), rig.init(Some(old))], [Ok(new); 2]);
}

#[test]
fn a_timeout_in_the_last_epoch_still_fences() {
    let comebacks: [fn(&mut Rig, Producer) -> Answer<Producer>; 3] =
        [|rig, old| rig.init(Some(old)), |rig, old| rig.end(old, V2, Abort), |rig, _| rig.init(None)];
    for come_back in comebacks {
        let mut rig = Rig::new();
        let old = worn_out(&mut rig);
        rig.add(old, V2, 0).unwrap();
        rig.pass(TIMEOUT);
        assert_eq!(rig.mark(), (after(old, 1), Abort));
        assert_eq!(rig.add(after(old, 1), V2, 0), refused(ProducerFenced));
        let new = come_back(&mut rig, old).unwrap();
        assert!(new.id != old.id && new.epoch == 0);
        assert_eq!(rig.add(new, V2, 0), Ok(()));
    }
}

#[test]
fn an_unused_id_expires() {
    let mut rig = Rig::new();
    let old = rig.init(None).unwrap();
    rig.pass(WEEK - 1);
    rig.restart();
    assert_eq!(rig.state(), "Empty");
    rig.pass(1);
    rig.restart();
    assert_eq!((rig.state().as_str(), rig.coordinator.next_deadline()), ("none", None));
    assert_eq!(rig.add(old, Old, 0), refused(InvalidProducerIdMapping));
    assert_ne!(rig.init(Some(old)).unwrap().id, old.id);
}

#[test]
fn only_added_partitions_pass_verification() {
    let mut rig = Rig::new();
    let producer = rig.begin(Old);
    let asked = [("t", 0), ("t", 1), ("u", 0)];
    assert_eq!(rig.coordinator.verify(ID, producer, &asked), Ok(vec![true, false, false]));
    assert_eq!(rig.coordinator.verify(ID, after(producer, 1), &asked), refused(ProducerFenced));
    rig.end(producer, Old, Abort).unwrap();
    assert_eq!(rig.coordinator.verify(ID, producer, &asked), Err(Denial::Ending));
    rig.mark();
    assert_eq!(rig.coordinator.verify(ID, producer, &asked), Ok(vec![false; 3]));
}

#[test]
fn limits_are_refused_at_once() {
    let mut rig = Rig::with(Settings { max_ids: 1, max_partitions: 1, ..Settings::default() });
    let producer = rig.begin(Old);
    assert_eq!(rig.add(producer, Old, 1), refused(PolicyViolation));
    let long = "x".repeat(1025);
    for (id, timeout, code) in [
        ("other", TIMEOUT, PolicyViolation),
        ("", TIMEOUT, InvalidRequest),
        (&long, TIMEOUT, InvalidRequest),
        (ID, 0, InvalidTransactionTimeout),
        (ID, 900_001, InvalidTransactionTimeout),
    ] {
        assert_eq!(rig.ask(|it, now| it.init(now, id, timeout, None)), refused(code));
    }
}

#[test]
fn lists_are_filtered_by_state_producer_age_and_pattern() {
    let mut rig = Rig::new();
    let producer = rig.begin(Old);
    rig.pass(1000);
    let all = ListTransactionsRequest::default;
    let pattern = |text: &str| all().with_transactional_id_pattern(Some(own(text)));
    for (request, count) in [
        (all(), 1),
        (all().with_state_filters(vec![own("Ongoing"), own("Dead")]), 1),
        (all().with_state_filters(vec![own("ongoing")]), 0),
        (all().with_producer_id_filters(vec![producer.id.0.into()]), 1),
        (all().with_producer_id_filters(vec![7.into()]), 0),
        (all().with_duration_filter(999), 1),
        (all().with_duration_filter(1000), 0),
        (pattern("a.*"), 1),
        (pattern("a"), 0),
    ] {
        let filter = Filter::new(&request).unwrap();
        assert_eq!(rig.coordinator.list(rig.now, &filter).len(), count, "{request:?}");
        assert_eq!(filter.unknown_states().len(), usize::from(request.state_filters.len() == 1));
    }
    assert_eq!(Filter::new(&pattern("(")).err(), Some(InvalidRegularExpression));
}

#[test]
fn damaged_records_stop_the_load_or_do_no_harm() {
    let mut rig = Rig::new();
    let producer = rig.begin(V2);
    rig.end(producer, V2, Commit).unwrap();
    assert_eq!(Loader::default().replay(&[0, 99], Some(b"anything")), Ok(()));
    let unknown = BadRecord::UnknownVersion { kind: 0, version: 9 };
    assert_eq!(Loader::default().replay(&rig.log[0].0, Some(&[0, 9])), Err(unknown));
    for seed in 0..1000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (key, value) = rng.choice(&rig.log).unwrap();
        let (mut value, mut loader, mut rig) = (value.clone().unwrap(), Loader::default(), Rig::new());
        let at = rng.usize(..value.len());
        value[at] = rng.u8(..);
        if loader.replay(key, Some(&value)).is_ok() {
            rig.tell(|it, now| *it = loader.finish(now, Settings::default()));
            rig.pass(WEEK);
            assert_eq!(rig.init(None).is_ok(), rig.endings.is_empty());
        }
    }
}

#[test]
fn a_coordinator_that_loads_a_verdict_writes_it_again_before_any_marker() {
    let mut rig = Rig::new();
    let producer = rig.begin(Old);
    rig.end(producer, Old, Commit).unwrap();
    let (written, verdict) = (rig.log.len(), rig.log.last().unwrap().clone());
    rig.restart();
    assert_eq!((&rig.log[written..], rig.endings.len()), (&[verdict][..], 1));
    rig.mark();
    rig.restart();
    assert_eq!(rig.log.len(), written + 2);
}

#[test]
fn a_record_that_gives_partitions_to_no_transaction_is_refused() {
    const PHASE_AT: usize = 16;
    let mut rig = Rig::new();
    rig.begin(Old);
    let (key, Some(mut value)) = rig.log.pop().unwrap() else { panic!("a tombstone") };
    assert_eq!(value[PHASE_AT], 1);
    for empty_or_complete in [0, 4, 5] {
        value[PHASE_AT] = empty_or_complete;
        assert_eq!(Loader::default().replay(&key, Some(&value)), Err(BadRecord::Malformed));
    }
}

#[test]
fn a_repeat_under_the_old_protocol_is_answered_only_by_a_coordinator_that_can_write() {
    for (protocol, records) in [(Old, 1), (V2, 0)] {
        let mut rig = Rig::new();
        let producer = rig.begin(protocol);
        let written = rig.log.len();
        rig.add(producer, protocol, 0).unwrap();
        assert_eq!(rig.log.len(), written + records);

        rig.end(producer, protocol, Commit).unwrap();
        let written = rig.log.len();
        rig.end(producer, protocol, Commit).unwrap();
        assert_eq!((rig.log.len(), rig.endings.len()), (written + records, 1));
    }
}
