"""What is asked of every client, and what counts as right. Each check has its own topic and group."""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Sequence

from harness import Cluster, HarnessError, wait_until
from harness.security import LOGIN_SECONDS
from interop.catalog import Client
from interop.driver import PATIENCE, Driver, Member, Record
from interop.logins import LISTENERS, Logins
from interop.witness import CODECS, HEADER, Witness

PARTITIONS = range(4)
NO_LIMIT = 1_000_000
SETTING, VALUE = "retention.ms", "123456789"


class Trial(contextlib.ExitStack):
    """One check of one client. `name` is that of both its topic and its group."""

    def __init__(self, cluster: Cluster, logins: Logins, client: Client, check: str) -> None:
        super().__init__()
        self.client = client
        self.name = f"{client.name}-{check}".replace(" ", "-")
        self.witness = Witness(cluster)
        # Clients must find the other nodes by themselves.
        broker = cluster.nodes[0]
        self._command = [*client.program(), broker.address, client.mode]
        if listener := LISTENERS.get(check):
            variables = logins.variables(listener, self.name)
            self._command = ["env", *variables, *client.program(), broker.addresses[listener], client.mode]
        self._serial = itertools.count()

    @functools.cached_property
    def driver(self) -> Driver:
        return self.enter_context(Driver(self._command))

    def join(self, limit: int = NO_LIMIT) -> Member:
        member = self.enter_context(Member(self._command))
        member.tell("consume", self.name, self.name, limit)
        return member

    def create(self) -> None:
        self.witness.create(self.name, len(PARTITIONS))

    def pairs(self, count: int) -> list[str]:
        # Values repeat themselves, since some clients send a batch plain if its codec gains nothing.
        return [f"key-{n},{f'value-{n}.' * 40}" for n in itertools.islice(self._serial, count)]

    def fill(self, count: int, codec: str = "none") -> None:
        """Appends one batch to each partition."""
        for partition in PARTITIONS:
            self.witness.write(self.name, partition, self.pairs(count), codec)

    def stored(self) -> list[Record]:
        return self.witness.read(self.name)

    def has_group(self) -> bool:
        return self.witness.has_group(self.name, self.client.protocol)


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise HarnessError(f"{what}: wanted {wanted!r:.600}, found {found!r:.600}")


def eventually(what: str, look: Callable[[], object], wanted: object) -> None:
    """For metadata, which Kafka may show a moment after it has confirmed a change."""
    with contextlib.suppress(HarnessError):
        wait_until(lambda: look() == wanted, what, PATIENCE / 4, interval=0.2)
        return
    expect(what, look(), wanted)


def by_partition(records: Sequence[Record]) -> list[Record]:
    """Keeps each partition's records in the order in which they came."""
    return sorted(records, key=lambda record: record.partition)


def produce(trial: Trial, codec: str, idempotent: bool = False) -> None:
    trial.create()
    sent = [",".join([pair, *HEADER]) for pair in trial.pairs(200)]
    trial.driver.ask("produce", trial.name, codec, str(idempotent).lower(), *sent)
    stored = trial.stored()
    expect("the stored records", sorted(record.text for record in stored), sorted(sent))
    in_order_sent = sorted(stored, key=lambda record: sent.index(record.text))
    expect("the order in each partition", stored, by_partition(in_order_sent))
    batches = [batch for partition in PARTITIONS for batch in trial.witness.batches(trial.name, partition)]
    expect("the stored codec", {batch.codec for batch in batches}, {codec})
    expect("batches have a producer id", {batch.producer_id >= 0 for batch in batches}, {idempotent})


def read_to_limit(trial: Trial, limit: int) -> list[Record]:
    member = trial.join(limit)
    member.wait_for_exit()
    expect("refused commits", member.refused_commits(), [])
    expect("the number of records read", len(member.records()), limit)
    return member.records()


def group_consume(trial: Trial) -> None:
    trial.create()
    for codec in CODECS:
        if f"produce {codec}" not in trial.client.lacks:
            trial.fill(5, codec)
    stored = trial.stored()
    expect("the records read", by_partition(read_to_limit(trial, len(stored))), stored)
    # A client may fall back to the classic protocol without a word.
    expect(f"the group is of type {trial.client.protocol}", trial.has_group(), True)


def commit(trial: Trial) -> None:
    trial.create()
    trial.fill(10)
    # 17 is no multiple of a batch, so the second member has to resume inside one.
    read = read_to_limit(trial, 17) + read_to_limit(trial, 23)
    expect("the records that two members read in turn", by_partition(read), trial.stored())


def rebalance(trial: Trial) -> None:
    trial.create()
    members = [first := trial.join()]
    turns = itertools.cycle(PARTITIONS)

    def settle(*owners: Member) -> None:
        """Keeps records flowing until the owners share the partitions. Then each must read just its own."""

        def shared() -> bool:
            shares = [owner.owned() for owner in owners]
            if all(shares) and sorted(itertools.chain(*shares)) == list(PARTITIONS):
                return True
            trial.witness.write(trial.name, next(turns), trial.pairs(1))
            time.sleep(0.2)  # Paces the flow.
            return False

        owners[-1].wait(shared, f"the partitions' move to {len(owners)} members")
        earlier = set(trial.stored())
        trial.fill(3)
        stored = set(trial.stored())
        owners[-1].wait(
            lambda: stored == {record for member in members for record in member.records()},
            "the reading of every record",
        )
        for owner in owners:
            share = sorted(record for record in stored - earlier if record.partition in owner.owned())
            fresh = [record for record in owner.records() if record not in earlier]
            expect("what a member read of the settled group's records", by_partition(fresh), share)

    settle(first)
    members.append(second := trial.join())
    settle(first, second)
    second.leave()
    settle(first)
    first.leave()


def create_topic(trial: Trial) -> None:
    trial.driver.ask("create", trial.name, 3, SETTING, VALUE)
    eventually("the topic exists", lambda: trial.name in trial.witness.topics(), True)
    described = trial.witness.describe(trial.name)
    expect("the topic", (len(described["partitions"]), described["settings"]), (3, {SETTING: VALUE}))


def describe_topic(trial: Trial) -> None:
    trial.create()
    leaders = [each["leader"] for each in trial.witness.describe(trial.name)["partitions"]]
    wanted = [[str(partition), str(leaders[partition])] for partition in PARTITIONS]
    expect("partitions and leaders", sorted(trial.driver.ask("partitions", trial.name)), wanted)


def add_partitions(trial: Trial) -> None:
    trial.create()
    trial.driver.ask("grow", trial.name, 7)
    eventually("the partitions", lambda: len(trial.witness.describe(trial.name)["partitions"]), 7)


def alter_configs(trial: Trial) -> None:
    trial.create()
    trial.driver.ask("alter", trial.name, SETTING, VALUE)
    eventually("the settings", lambda: trial.witness.describe(trial.name)["settings"], {SETTING: VALUE})


def describe_configs(trial: Trial) -> None:
    trial.witness.create(trial.name, 1, f"{SETTING}={VALUE}")
    settings = {name: value for name, *value in trial.driver.ask("settings", trial.name)}
    expect("a setting of the topic's own", settings.get(SETTING), [VALUE])
    expect("an inherited setting", settings.get("cleanup.policy"), ["delete"])


def delete_topic(trial: Trial) -> None:
    trial.create()
    trial.driver.ask("delete", trial.name)
    eventually("the topic exists", lambda: trial.name in trial.witness.topics(), False)


def leave_a_group_behind(trial: Trial) -> None:
    """Makes a group without members that has committed offset 2 of each partition."""
    trial.create()
    trial.fill(2)
    read_to_limit(trial, 2 * len(PARTITIONS))


def list_groups(trial: Trial) -> None:
    leave_a_group_behind(trial)
    expect("the group's lines in the list", trial.driver.ask("groups").count([trial.name]), 1)


def describe_group(trial: Trial) -> None:
    trial.create()
    member = trial.join()
    member.wait(lambda: member.owned() == set(PARTITIONS), "the assignment")

    def members() -> object:
        lines = trial.driver.ask("members", trial.name)
        return [(state.lower(), client, sorted(map(int, owned))) for state, client, *owned in lines]

    eventually("the members", members, [("stable", "driver", list(PARTITIONS))])
    member.leave()
    eventually("the members after the last has left", members, [])


def group_offsets(trial: Trial) -> None:
    leave_a_group_behind(trial)
    wanted = [[str(partition), "2"] for partition in PARTITIONS]
    expect("the offsets", sorted(trial.driver.ask("offsets", trial.name, trial.name)), wanted)


def delete_group(trial: Trial) -> None:
    leave_a_group_behind(trial)
    expect("the group exists", trial.has_group(), True)
    trial.driver.ask("delete-group", trial.name)
    expect("the deleted group exists", trial.has_group(), False)


def as_a_user(trial: Trial) -> None:
    """With only the rights that a producer and a consumer need. A member lasts longer than one login."""
    trial.witness.admit(trial.name)
    trial.create()
    trial.driver.ask(
        "produce", trial.name, "none", "true", *(",".join([pair, *HEADER]) for pair in trial.pairs(5))
    )
    member = trial.join()
    member.wait(lambda: len(member.records()) >= 5, "the first records")
    time.sleep(LOGIN_SECONDS)
    trial.fill(1)
    stored = trial.stored()
    member.wait(lambda: set(member.records()) == set(stored), "the records after a renewal of the login")
    member.leave()


CHECKS: dict[str, Callable[[Trial], None]] = {
    **{f"produce {codec}": functools.partial(produce, codec=codec) for codec in CODECS},
    "produce idempotent": functools.partial(produce, codec="none", idempotent=True),
    "group consume": group_consume,
    "rebalance": rebalance,
    "commit": commit,
    "create topic": create_topic,
    "describe topic": describe_topic,
    "add partitions": add_partitions,
    "describe configs": describe_configs,
    "alter configs": alter_configs,
    "delete topic": delete_topic,
    "list groups": list_groups,
    "describe group": describe_group,
    "group offsets": group_offsets,
    "delete group": delete_group,
    **dict.fromkeys(LISTENERS, as_a_user),
}
