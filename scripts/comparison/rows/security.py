"""What TLS and ACLs cost."""

import functools

from comparison.arena import Arena, Round
from comparison.contender import Contender
from comparison.row import CPU_PER_RECORD, LIKE_FOR_LIKE, Figure, Result, Row, SteadyRow, cpu_per_record
from comparison.rows.produce import Produce
from comparison.venue import Venue
from harness.security import PASSWORD, Authority, protocol_map

ACL_COUNT = 10_000
SLOWDOWN = "% more CPU than with no ACLs"


class Tls(SteadyRow):
    """The load of `seed` and one consumer, with the same cipher on both brokers."""

    name = "tls"
    figures = (Figure(CPU_PER_RECORD, 2),)
    contenders = LIKE_FOR_LIKE

    @functools.cached_property
    def authority(self) -> Authority:
        return Authority()

    def settings(self, contender: Contender) -> dict[str, str]:
        cipher = {"ssl.enabled.protocols": "TLSv1.3", "ssl.cipher.suites": "TLS_AES_128_GCM_SHA256"}
        return protocol_map(SSL="SSL") | self.authority.broker_settings() | cipher

    def round(self, arena: Arena, contender: Contender) -> Round:
        flags = ["--consumers=1", f"--tls-ca={self.authority.certificate}"]
        with arena.topic(partitions=6) as topic:
            address = arena.cluster.nodes[0].addresses["SSL"]
            return cpu_per_record(*arena.write("seed", topic, flags=flags, brokers=address))


class ManyAcls(Row):
    """`single` on two Penstocks in turns. On one the producer owns all the ACLs, half of them prefixes."""

    name = "single-acls"
    figures = (Figure(SLOWDOWN, limit=5),)
    contenders = (Contender.PENSTOCK,)

    def measure(self, contender: Contender, venue: Venue) -> Result:
        single = Produce("single", partitions=16, target=1)
        settings = protocol_map(ADMIN="SASL_PLAINTEXT") | {"admin.password": PASSWORD}
        with venue.fresh(contender, 1, {}) as without, venue.fresh(contender, 1, settings) as guarded:
            self._load(guarded)
            rounds = []
            for number in range(1 + self.round_count(contender, venue)):
                without.is_warming = guarded.is_warming = number == 0
                base, cost = (single.round(arena, contender) for arena in (without, guarded))
                slowdown = 100 * (cost.figures[CPU_PER_RECORD] / base.figures[CPU_PER_RECORD] - 1)
                done = Round({SLOWDOWN: slowdown}, cost.per_second, cost.seconds, cost.cpu)
                rounds.append(self.logged(contender, "round" if number else "warm-up", done))
            return Result.of(rounds[1:], guarded.meter.peak_resident_bytes())

    def _load(self, arena: Arena) -> None:
        names = [f"--topic=team-{number}{'*' * (number % 2)}" for number in range(ACL_COUNT - 1)]
        words = ["acl", "allow", "ANONYMOUS", "all", "--topic=round-*", *names]
        login = ["--user=admin", "--password-file=/dev/stdin"]
        added = arena.penstock(
            *words, *login, brokers=arena.cluster.nodes[0].addresses["ADMIN"], stdin=PASSWORD
        )
        assert len(added) == ACL_COUNT
