"""InitProducerId, and the sequences of idempotent producers."""

from parity.batches import batch
from parity.requests import LATEST, fetch, fill, list_offset, new_producer, produce, producing, share
from parity.session import Error, Session, Topic, case

LAST_SEQUENCE = 2**31 - 1


def write(s: Session, topic: Topic, producer: int, sequence: int, count: int = 1, epoch: int = 0) -> None:
    produce(s, topic, batch(count, producer_id=producer, producer_epoch=epoch, base_sequence=sequence))


@case
def init_producer_id_in_every_version(s: Session) -> None:
    known = new_producer(s)
    for version in s.versions["InitProducerId"]:
        s.call("InitProducerId", version, transactional_id=None)
        s.call("InitProducerId", version, transactional_id=None, producer_id=known, producer_epoch=0)
        s.call("InitProducerId", version, transactional_id=None, producer_id=known)
        s.call("InitProducerId", version, transactional_id=None, producer_epoch=3)
        s.call("InitProducerId", version, transactional_id="")


@case
def the_last_five_batches_are_remembered(s: Session) -> None:
    topic, producer = s.topic(), new_producer(s)
    for is_retry in (False, True):
        for sequence in range(0, 14, 2):
            write(s, topic, producer, sequence, 2)
            if is_retry and sequence < 4:
                difference = "A retry from before the last five batches gets DUPLICATE_SEQUENCE_NUMBER."
                s.differs(difference, error_code=Error.DUPLICATE_SEQUENCE_NUMBER)
    fetch(s, topic)


@case
def sequences_must_follow_on(s: Session) -> None:
    topic, producer = s.topic(), new_producer(s)
    write(s, topic, producer, 0, 3)
    for sequence, count in [(4, 1), (0, 2), (0, 4), (1, 2), (2, 2), (3, 1)]:
        write(s, topic, producer, sequence, count)
    list_offset(s, topic, LATEST)


@case
def a_new_epoch_starts_at_0_and_fences_the_old(s: Session) -> None:
    topic, producer = s.topic(), new_producer(s)
    for epoch, sequence in [
        (1, 0),
        (2, 1),
        (2, 0),
        (1, 1),
        (1, 0),
        (0, 0),
        (2, 0),
        (2, 1),
        (32767, 0),
        (-1, 0),
    ]:
        write(s, topic, producer, sequence, epoch=epoch)


@case
def an_unknown_producer_may_start_anywhere_once_there_are_records(s: Session) -> None:
    topic, producer = s.topic(), new_producer(s)
    write(s, s.topic(), producer, 7)
    difference = "On a partition that never held a record, a producer must start at sequence 0."
    s.differs(difference, error_code=Error.OUT_OF_ORDER_SEQUENCE_NUMBER, base_offset=-1, log_start_offset=-1)
    fill(s, topic, batch())
    write(s, topic, producer, 7)
    write(s, topic, producer, 8)
    write(s, topic, new_producer(s), 3, epoch=4)


@case
def sequences_wrap(s: Session) -> None:
    topic, first, second = s.topic(), new_producer(s), new_producer(s)
    fill(s, topic, batch())
    for sequence in [LAST_SEQUENCE, 1, 0, LAST_SEQUENCE]:
        write(s, topic, first, sequence)
    for sequence in [LAST_SEQUENCE - 1, LAST_SEQUENCE - 1, 0, 2]:
        write(s, topic, second, sequence, 4)


@case
def a_retry_in_flight_gets_the_original_offset(s: Session) -> None:
    topic, producer = s.topic(2, {"message.timestamp.type": "LogAppendTime"}), new_producer(s)
    sequences = [0, 1, 1, 2, 0]
    for sequence in sequences:
        records = batch(producer_id=producer, producer_epoch=0, base_sequence=sequence)
        s.send("Produce", **producing(share(topic, (0, records), (1, records))))
    for _ in sequences:
        s.receive()
